"""The paper's mazes after a general solo lesson: a pair that was shown no team play, and one shown four episodes.

    python eval/walk.py --parts lesson team controls unshown solo others --seeds 42 43

The parts after `lesson` can run side by side, one seed each. None of them has RL.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stages import Record, imitated, tested, trainer_for
from training_runs import run_parts

from collabenvs.maze import WalkMaze

GAME = WalkMaze(**WalkMaze.presets["walk"]["game_args"])
OTHERS = {"anywhere": replace(GAME, anywhere=True), "8x8": replace(GAME, size=8), "frames": replace(GAME, frames=True)}
HINDERED = ["muted_0", "muted_1", "swapped_0", "swapped_1"]
EPISODES, FEW = 50, 20
TOKENS = 300  # at the paper's size


def _taught(runs: Path) -> Path:
    adapter = runs / "walk-lesson" / "warm_start" / "adapter"
    return adapter if adapter.exists() else imitated(trainer_for("maze", "walk", adapter.parents[1], "--threads", 2))


def _shown(runs: Path, seed: int) -> Path:
    adapter = runs / f"walk-shown-{seed}" / "warm_start" / "adapter"
    flags = ("--config", "recipes/maze_shown.yaml", "--init_adapter", _taught(runs), "--seed", seed)
    return adapter if adapter.exists() else imitated(trainer_for("maze", "walk", adapter.parents[1], *flags))


def lesson(runs: Path, seeds: Sequence[int]) -> None:
    _taught(runs)


def unshown(runs: Path, seeds: Sequence[int]) -> None:
    Record("walk_lesson").add(tested("6x6", GAME, _taught(runs), ["team", "silent"], FEW, TOKENS))


def team(runs: Path, seeds: Sequence[int]) -> None:
    for seed in seeds:
        Record(f"walk_seed_{seed}").add(tested("6x6", GAME, _shown(runs, seed), ["team", "silent"], EPISODES, TOKENS))


def controls(runs: Path, seeds: Sequence[int]) -> None:
    for seed in seeds:
        Record(f"walk_seed_{seed}").add(tested("6x6", GAME, _shown(runs, seed), HINDERED, FEW, TOKENS))


def solo(runs: Path, seeds: Sequence[int]) -> None:
    for seed in seeds:
        Record(f"walk_seed_{seed}").add(tested("6x6", GAME, _shown(runs, seed), ["solo"], FEW, TOKENS))


def others(runs: Path, seeds: Sequence[int]) -> None:
    for name, game in OTHERS.items():
        tokens = TOKENS * game.size // GAME.size
        Record("walk_others").add(tested(name, game, _shown(runs, seeds[0]), ["team", "silent"], FEW, tokens))


if __name__ == "__main__":
    run_parts(__doc__, {part.__name__: part for part in (lesson, team, controls, unshown, solo, others)})
