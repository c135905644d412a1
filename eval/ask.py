"""Ask: the `cpu` preset with three seeds, its controls, other uses of its time, and the level with two hops."""

import time
from collections.abc import Sequence
from pathlib import Path

from equal_time import step_seconds, train_and_test
from training_runs import MODEL, ONE_THREAD, RESULTS, SEEDS, keep, keep_evaluations, keep_seeds, run_parts, trained

from collabtrain import aggregate, load_game, load_player
from collabtrain.records.files import read_json, read_prompts, write_json

ARMS = {
    "answer_step_only": ("--listener_message_weight", 0),
    "outcome_only": ("--credit", "episode"),
}
HOP_STAGES = ("ask_hops", "ask_hops_outcome")  # files in recipes/


def direct(runs: Path, seed: int) -> Path:
    return trained(runs / f"ask-cpu-{seed}", "grpo_ask", "--seed", seed, *ONE_THREAD)


def first_level(runs: Path, seeds: Sequence[int]) -> None:
    keep_seeds("ask", {seed: direct(runs, seed) for seed in seeds})


def timing(runs: Path, seeds: Sequence[int]) -> None:
    """The command as a user gives it, on every core. Nothing else should be running."""
    if not (runs / "ask-timed").exists():
        began = time.monotonic()
        summary = read_json(trained(runs / "ask-timed", "grpo_ask") / "summary.json")
        write_json(RESULTS / "ask_timing.json", summary | {"command_s": time.monotonic() - began})


def controls(runs: Path, seeds: Sequence[int]) -> None:
    ours, other = (str(direct(runs, seed)) for seed in SEEDS[:2])
    game = load_game("ask")
    coached = load_game("ask", prompts=read_prompts("recipes/prompts/ask_coached.yaml"))
    plans = {
        "talk": (game, ours, {"settings": ["muted", "swapped"]}),
        "sampled": (game, load_player(ours, temperature=1.0), {}),
        "other_seed": (game, ours, {"partner": other}),
        "untrained_partner": (game, ours, {"partner": MODEL}),
        "coached": (coached, MODEL, {}),
    }
    keep_evaluations("ask_controls", runs, plans)


def swapped(runs: Path, seeds: Sequence[int]) -> None:
    """The seeds that `controls` leaves out."""
    plans = {str(seed): (load_game("ask"), str(direct(runs, seed)), {"settings": ["swapped"]}) for seed in SEEDS[1:]}
    keep_evaluations("ask_swapped", runs, plans)


def arms(runs: Path, seeds: Sequence[int]) -> None:
    """Each gets the time that listener credit's steps took on this machine."""
    run = direct(runs, SEEDS[0])
    seconds = step_seconds(run)
    results = {name: train_and_test("ask", runs / f"ask-{name}", seconds, *flags) for name, flags in ARMS.items()}
    summary = read_json(run / "summary.json")
    results["listener"] = {
        "cpu_seconds": seconds,
        "steps": summary["curve"][-1]["step"],
        "results": summary["stages"]["final"],
    }
    write_json(RESULTS / "ask_arms.json", results)


def hop_stages(runs: Path, seed: int, label: object, *flags: object) -> list[Path]:
    """Each stage goes on from the one before."""
    stages = [direct(runs, seed)]
    for name in HOP_STAGES:
        own = ("--config", f"recipes/{name}.yaml", "--seed", seed, "--init_adapter", stages[-1])
        stages.append(trained(runs / f"{name.replace('_', '-')}-{label}", "grpo_ask", *own, *flags))
    return stages[1:]


def hops(runs: Path, seeds: Sequence[int]) -> None:
    finished = []
    for seed in seeds:
        stages = hop_stages(runs, seed, seed, "--log_completions", *ONE_THREAD)
        for name, run in zip(HOP_STAGES, stages, strict=True):
            keep(f"{name}_seed_{seed}", run)
        finished.append(stages[-1])
    if set(seeds) == set(SEEDS):
        write_json(RESULTS / "ask_hops_seeds.json", aggregate(finished))


def hops_timing(runs: Path, seeds: Sequence[int]) -> None:
    """The two commands as a user gives them, on every core that this process may use."""
    if not (runs / "ask-hops-timed").exists():
        direct(runs, SEEDS[0])
        began = time.monotonic()
        summary = read_json(hop_stages(runs, SEEDS[0], "timed")[-1] / "summary.json")
        write_json(RESULTS / "ask_hops_timing.json", summary | {"command_s": time.monotonic() - began})


PARTS = {
    "seeds": first_level,
    "timing": timing,
    "controls": controls,
    "swapped": swapped,
    "arms": arms,
    "hops": hops,
    "hops_timing": hops_timing,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
