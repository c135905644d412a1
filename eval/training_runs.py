"""What the scripts that need trained adapters share. Run them from the repository's root."""

import argparse
import subprocess
import sys
from pathlib import Path

RESULTS = Path("eval/results")
SEEDS = (42, 43, 44)  # the first is the recipes' default


def runs_folder(description: str) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished runs found here are not repeated")
    return parser.parse_args().runs


def trained(folder: Path, recipe: str, *flags: object, preset: str = "cpu") -> Path:
    """A finished run of a preset. One that was stopped goes on."""
    if not (folder / "summary.json").exists():
        resume = ["--resume_from_checkpoint", "auto"]
        launch = [sys.executable, "-m", "accelerate.commands.launch", f"recipes/{recipe}.py", "--preset", preset]
        subprocess.run([*launch, "--output_dir", str(folder), *map(str, flags), *resume], check=True)
    return folder


def self_play(runs: Path, seed: int) -> Path:
    return trained(runs / ("maze-cpu" if seed == SEEDS[0] else f"maze-cpu-{seed}"), "grpo_maze", "--seed", seed)
