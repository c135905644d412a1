"""Ask: the `cpu` preset with three seeds, its controls, other uses of its time, and the level with two hops."""

import argparse
import gzip
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from training_runs import RESULTS, SEEDS, trained

from collabtrain import aggregate, evaluate, load_game, load_player, read_episodes
from collabtrain.episode import episode_lines
from collabtrain.files import read_json, read_prompts, write_json
from collabtrain.processes import prepare_process

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ONE_THREAD = ("--threads", 1)  # so that two parts can run side by side
ARMS = {
    "answer_step_only": ("--listener_message_weight", 0),
    "outcome_only": ("--credit", "episode"),
}


def direct(runs: Path, seed: int) -> Path:
    return trained(runs / f"ask-cpu-{seed}", "grpo_ask", "--seed", seed, *ONE_THREAD)


def keep(name: str, run: Path) -> None:
    """A run's summary, and its episodes, from which the figures can be worked out anew."""
    shutil.copy(run / "summary.json", RESULTS / f"ask_{name}.json")
    played = [replace(episode, players=()) for episode in read_episodes(run / "episodes.jsonl")]
    (RESULTS / f"ask_{name}.jsonl.gz").write_bytes(gzip.compress(episode_lines(played).encode(), mtime=0))


def seeds(runs: Path) -> None:
    folders = [direct(runs, seed) for seed in SEEDS]
    for seed, run in zip(SEEDS, folders, strict=True):
        keep(f"seed_{seed}", run)
    write_json(RESULTS / "ask_seeds.json", aggregate(folders))


def controls(runs: Path) -> None:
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
    for name, (level, player, options) in plans.items():
        evaluate(level, player, output_dir=runs / f"ask-{name}", report=False, **options)
    write_json(
        RESULTS / "ask_controls.json", {name: read_json(runs / f"ask-{name}" / "results.json") for name in plans}
    )


def arms(runs: Path) -> None:
    for name, flags in ARMS.items():
        keep(name, trained(runs / f"ask-{name}", "grpo_ask", *flags, *ONE_THREAD))


def hops(runs: Path) -> None:
    start = direct(runs, SEEDS[0])
    keep("hops", trained(runs / "ask-hops", "grpo_ask", "--level", "hops", "--init_adapter", start, *ONE_THREAD))


PARTS: dict[str, Callable[[Path], None]] = {"seeds": seeds, "controls": controls, "arms": arms, "hops": hops}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished runs found here are not repeated")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    flags = parser.parse_args()
    prepare_process(threads=1)
    for part in flags.parts:
        PARTS[part](flags.runs)


if __name__ == "__main__":
    main()
