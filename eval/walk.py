"""The paper's mazes after a general solo lesson: how much team play must be shown, and what RL adds to it.

    python eval/walk.py

The parts after `lesson` take one thread each, and can run side by side with `--parts`, except two that train or test
the same adapter. `walk_tables.py` prints the results.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml
from stages import Record, imitated, reinforced, tested, trainer_for
from training_runs import run_parts

from collabenvs.maze import WalkMaze

GAME = WalkMaze(**WalkMaze.presets["walk"]["game_args"])
OTHERS = {  # and their numbers of episodes
    "anywhere": (replace(GAME, anywhere=True), 50),
    "8x8": (replace(GAME, size=8), 30),
    "frames": (replace(GAME, frames=True), 20),
}
CONFIG = Path(__file__).parents[1] / "recipes" / "maze_shown.yaml"
(SHOWN,) = yaml.safe_load(CONFIG.read_text())["warm_start_curriculum"]
ORIENTED = CONFIG.with_name("maze_oriented.yaml")
FRAMED = replace(GAME, **yaml.safe_load(ORIENTED.read_text())["game_args"])
HINDERED = ["muted_0", "muted_1", "swapped_0", "swapped_1"]
SEEDS = (42, 43)
EPISODES, FEW = 100, 20
TOKENS = 300  # at the paper's size
RL_STEPS = 6


def _taught(runs: Path) -> Path:
    adapter = runs / "walk-lesson" / "warm_start" / "adapter"
    return adapter if adapter.exists() else imitated(trainer_for("maze", "walk", adapter.parents[1], "--threads", 2))


def shown(runs: Path, seed: int, name: str = "4", **changes: object) -> Path:
    adapter = runs / f"walk-shown-{name}-{seed}" / "warm_start" / "adapter"
    stage = json.dumps(SHOWN | changes)
    flags = ("--config", CONFIG, "--warm_start_curriculum", stage, "--init_adapter", _taught(runs), "--seed", seed)
    return adapter if adapter.exists() else imitated(trainer_for("maze", "walk", adapter.parents[1], *flags))


def _before_and_after_rl(runs: Path, name: str, start: Path, size: int, tokens: int, episodes: int) -> None:
    """RL plays smaller mazes than the test does."""
    mazes = json.dumps({"size": size, "anywhere": True})
    flags = ("--init_adapter", start, "--game_args", mazes, "--max_completion_length", tokens, "--max_steps", RL_STEPS)
    trainer = trainer_for("maze", "walk", runs / f"walk-{name}-rl", *flags)
    adapter = reinforced(trainer)
    record = Record(f"walk_{name}")
    record.add([], trainer)
    record.add(tested("before", GAME, start, ["team", "silent"], episodes, TOKENS))
    record.add(tested("after", GAME, adapter, ["team", "silent"], episodes, TOKENS))


def lesson(runs: Path, seeds: Sequence[int]) -> None:
    _taught(runs)


def none_shown(runs: Path, seeds: Sequence[int]) -> None:
    _before_and_after_rl(runs, "none_shown", _taught(runs), size=4, tokens=128, episodes=FEW)


def one_shown(runs: Path, seeds: Sequence[int]) -> None:
    start = shown(runs, SEEDS[0], "1", team_episodes=1)
    _before_and_after_rl(runs, "one_shown", start, size=5, tokens=200, episodes=50)


def team(runs: Path, seeds: Sequence[int]) -> None:
    for seed in seeds:
        Record(f"walk_seed_{seed}").add(tested("6x6", GAME, shown(runs, seed), ["team", "silent"], EPISODES, TOKENS))


def controls(runs: Path, seeds: Sequence[int]) -> None:
    for seed in seeds:
        Record(f"walk_seed_{seed}").add(tested("6x6", GAME, shown(runs, seed), HINDERED, FEW, TOKENS))


def solo(runs: Path, seeds: Sequence[int]) -> None:
    for seed in seeds:
        Record(f"walk_seed_{seed}").add(tested("6x6", GAME, shown(runs, seed), ["solo"], FEW, TOKENS))


def others(runs: Path, seeds: Sequence[int]) -> None:
    for name, (game, episodes) in OTHERS.items():
        tokens = TOKENS * game.size // GAME.size
        Record("walk_others").add(tested(name, game, shown(runs, SEEDS[0]), ["team", "silent"], episodes, tokens))


def larger_shown(runs: Path, seeds: Sequence[int]) -> None:
    adapter = shown(runs, SEEDS[0], "larger", game_args={"size": 7, "anywhere": True})
    game, episodes = OTHERS["8x8"]
    tokens = TOKENS * game.size // GAME.size
    Record("walk_larger_shown").add(tested("8x8", game, adapter, ["team", "silent"], episodes, tokens))


def oriented(runs: Path) -> Path:
    adapter = runs / "walk-oriented" / "warm_start" / "adapter"
    flags = ("--config", ORIENTED, "--init_adapter", shown(runs, SEEDS[0]))
    return adapter if adapter.exists() else imitated(trainer_for("maze", "walk", adapter.parents[1], *flags))


def frames_shown(runs: Path, seeds: Sequence[int]) -> None:
    Record("walk_frames_shown").add(tested("frames", FRAMED, oriented(runs), ["team", "silent"], 60, TOKENS))


if __name__ == "__main__":
    parts = (lesson, team, controls, solo, others, larger_shown, frames_shown, none_shown, one_shown)
    run_parts(__doc__, {part.__name__: part for part in parts}, SEEDS)
