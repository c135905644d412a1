"""The maze with nothing planted: the `cpu` preset with three seeds, its controls, and other uses of its time."""

import time
from collections.abc import Sequence
from pathlib import Path

from equal_time import step_seconds, train_and_test
from overlap import overlap
from training_runs import MODEL, ONE_THREAD, RESULTS, SEEDS, keep_evaluations, keep_seeds, run_parts, trained

from collabtrain import load_game, load_player
from collabtrain.records.files import read_prompts, write_json

# Whole episodes from their first move, paid by their score: GRPO with nothing of ours.
OUTCOME_ONLY = ("--credit", "episode", "--lead_in", "none", "--hard_share", 0, "--num_generations", 8)


def solo_taught(runs: Path, seed: int) -> Path:
    """The first seed is the command as a user gives it, on every core. Nothing else should be running then."""
    folder, flags = runs / f"maze-cpu-{seed}", ("--seed", seed, "--log_completions")
    if seed != SEEDS[0]:
        return trained(folder, "grpo_maze", *flags, *ONE_THREAD)
    unbroken, began = not folder.exists(), time.monotonic()
    trained(folder, "grpo_maze", *flags)
    if unbroken:
        write_json(RESULTS / "maze_timing.json", {"seed": seed, "command_s": time.monotonic() - began})
    return folder


def preset(runs: Path, seeds: Sequence[int]) -> None:
    keep_seeds("maze", {seed: solo_taught(runs, seed) for seed in seeds})


def controls(runs: Path, seeds: Sequence[int]) -> None:
    ours, other = (solo_taught(runs, seed) for seed in SEEDS[:2])
    game = load_game("maze")
    coached = load_game("maze", prompts=read_prompts("recipes/prompts/maze_coached.yaml"))
    plans = {
        "talk": (game, str(ours), {"settings": ["muted", "swapped"]}),
        "sampled": (game, load_player(str(ours), temperature=1.0), {}),
        "other_seed": (game, str(ours), {"partner": str(other)}),
        "coached": (coached, str(ours / "warm_start" / "adapter"), {}),
    }
    keep_evaluations("maze_controls", runs, plans)


def seen(runs: Path, seeds: Sequence[int]) -> None:
    write_json(RESULTS / "maze_overlap.json", {str(seed): overlap(solo_taught(runs, seed), MODEL) for seed in seeds})


def arms(runs: Path, seeds: Sequence[int]) -> None:
    run = solo_taught(runs, SEEDS[0])
    flags = ("--init_adapter", run / "warm_start" / "adapter", *OUTCOME_ONLY, "--tasks_per_step", 6)
    seconds = step_seconds(solo_taught(runs, SEEDS[1]))  # that seed had one thread, as the arm has
    result = train_and_test("maze", runs / "maze-outcome_only", seconds, *flags)
    write_json(RESULTS / "maze_arms.json", {"outcome_only": result})


if __name__ == "__main__":
    run_parts(__doc__, {"seeds": preset, "controls": controls, "overlap": seen, "arms": arms})
