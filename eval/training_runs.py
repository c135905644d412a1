"""What the scripts that need trained adapters share. Run them from the repository's root."""

import argparse
import gzip
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from collabtrain import Game, aggregate, evaluate, read_episodes
from collabtrain.episode import episode_lines
from collabtrain.players import Player
from collabtrain.processes import prepare_process
from collabtrain.records.files import write_json

RESULTS = Path("eval/results")
SEEDS = (42, 43, 44)  # the first is the recipes' default
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ONE_THREAD = ("--threads", 1)  # so that two parts can run side by side
QUOTING = ("unread_examples",)


def _parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished runs found here are not repeated")
    return parser


def runs_folder(description: str) -> Path:
    return _parser(description).parse_args().runs


def trained(folder: Path, recipe: str, *flags: object, preset: str = "cpu") -> Path:
    """A finished run of a preset. One that was stopped goes on."""
    if not (folder / "summary.json").exists():
        resume = ["--resume_from_checkpoint", "auto"]
        launch = [sys.executable, "-m", "accelerate.commands.launch", f"recipes/{recipe}.py", "--preset", preset]
        subprocess.run([*launch, "--output_dir", str(folder), *map(str, flags), *resume], check=True)
    return folder


def induced(runs: Path, seed: int) -> Path:
    return trained(runs / f"maze-induced-{seed}", "grpo_maze", "--seed", seed, preset="induced")


def solo_taught(runs: Path, game: str) -> Path:
    return trained(runs / f"{game}-solo-taught", f"grpo_{game}", *ONE_THREAD, preset="solo-taught")


def keep(name: str, run: Path) -> None:
    """A run's summary, and its episodes, from which the figures can be worked out anew."""
    shutil.copy(run / "summary.json", RESULTS / f"{name}.json")
    keep_episodes(name, run)


def keep_episodes(name: str, folder: Path) -> None:
    played = [replace(episode, players=()) for episode in read_episodes(folder / "episodes.jsonl")]
    (RESULTS / f"{name}.jsonl.gz").write_bytes(gzip.compress(episode_lines(played).encode(), mtime=0))


def without_data(record: Any, rows: Path) -> Any:
    """Results with neither the messages that quote a dataset, nor the folder that it lay in."""
    if isinstance(record, dict):
        return {key: without_data(value, rows) for key, value in record.items() if key not in QUOTING}
    if isinstance(record, list):
        return [without_data(value, rows) for value in record]
    return rows.name if record == str(rows) else record


def run_parts(
    description: str, parts: Mapping[str, Callable[[Path, Sequence[int]], None]], seeds: Sequence[int] = SEEDS
) -> None:
    """The main of a script whose parts each take the folder of runs and the seeds."""
    parser = _parser(description)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", nargs="+", type=int, choices=seeds, default=seeds)
    flags = parser.parse_args()
    prepare_process(threads=1)
    for part in flags.parts:
        parts[part](flags.runs, flags.seeds)


def keep_seeds(name: str, runs: Mapping[int, Path]) -> None:
    for seed, run in runs.items():
        keep(f"{name}_seed_{seed}", run)
    if set(runs) == set(SEEDS):
        write_json(RESULTS / f"{name}_seeds.json", aggregate(list(runs.values())))


def keep_evaluations(name: str, folder: Path, plans: Mapping[str, tuple[Game, Player | str, dict]]) -> None:
    """Evaluates each game, player and options, and writes all the results to one file."""
    results = {
        label: evaluate(game, player, output_dir=folder / f"{name}-{label}", report=False, **options)
        for label, (game, player, options) in plans.items()
    }
    write_json(RESULTS / f"{name}.json", results)
