"""The paper's mazes after a general solo lesson: what RL finds alone, and what it adds to a few team episodes.

    python eval/walk.py lesson
    python eval/walk.py team --shown 4 --seed 42
    python eval/walk.py others --shown 4
    python eval/walk.py frames

It needs a GPU, or days. The parts after `lesson` can run side by side.
"""

import argparse
import json
import math
from dataclasses import replace
from pathlib import Path

from stages import Record, imitated, reinforced, tested, trainer_for
from training_runs import SEEDS

from collabenvs.maze import WalkMaze

GAME = WalkMaze(**WalkMaze.presets["walk"]["game_args"])
OTHERS = {"anywhere": replace(GAME, anywhere=True), "8x8": replace(GAME, size=8)}
TWINS = list(GAME.twins)
HINDERED = ["muted_0", "muted_1", "swapped_0", "swapped_1"]
EPISODES, TOKENS = 100, 400
REINFORCING = ("--tasks_per_step", 12, "--learning_rate", 1.5e-4, "--max_completion_length", 300)
SMALL_PASSES = ("--tokens_per_batch", 4096, "--cache_tokens", 180_000, "--save_strategy", "no")


def lesson_adapter(runs: Path) -> Path:
    return runs / "walk-lesson" / "warm_start" / "adapter"


def showing(steps: int, **stage: object) -> tuple[object, ...]:
    """The flags of a second warm start, which mixes team play into solo play."""
    sizes = ("--warm_start_steps", steps, "--warm_start_batch_size", 12, "--warm_start_learning_rate", 4e-4)
    return *sizes, "--warm_start_curriculum", json.dumps({"twins": TWINS, **stage})


def lesson(flags: argparse.Namespace) -> None:
    imitated(trainer_for("maze", "walk", flags.runs / "walk-lesson"))


def alone(flags: argparse.Namespace) -> None:
    record = Record("walk_lesson")
    for name, game in ({"6x6": GAME} | OTHERS).items():
        record.add(tested(name, game, lesson_adapter(flags.runs), ["solo_halves", "silent"], EPISODES, _tokens(game)))


def team(flags: argparse.Namespace) -> None:
    record, start = Record(f"walk_{flags.shown}_seed_{flags.seed}"), lesson_adapter(flags.runs)
    shown = showing(30, solo_share=2 / 3, team_episodes=flags.shown) if flags.shown else ()
    given = ("--init_adapter", start, "--seed", flags.seed, *shown, *REINFORCING, *SMALL_PASSES)
    trainer = trainer_for("maze", "walk", flags.runs / f"walk-{flags.shown}-{flags.seed}", *given)
    record.add(tested("imitation", GAME, imitated(trainer) if shown else start, ["team"], EPISODES, TOKENS))
    if flags.seconds:
        adapter = reinforced(trainer, flags.seconds)
        record.add([], trainer)
        record.add(tested("final", GAME, adapter, ["team", *HINDERED * flags.controls], EPISODES, TOKENS))
        record.add(tested("final", GAME, adapter, ["solo"], EPISODES, TOKENS))


def others(flags: argparse.Namespace) -> None:
    record, adapter = Record(f"walk_{flags.shown}_others"), flags.runs / f"walk-{flags.shown}-{flags.seed}" / "adapter"
    for name, game in OTHERS.items():
        record.add(tested(name, game, adapter, ["team"], EPISODES, _tokens(game)))


def frames(flags: argparse.Namespace) -> None:
    """Imitation alone, of as many team episodes as it has room for."""
    given = ("--init_adapter", lesson_adapter(flags.runs), *showing(150, solo_share=0.3), *SMALL_PASSES)
    trainer = trainer_for("maze", "walk", flags.runs / "walk-frames", *given, "--game_args", '{"frames": true}')
    settings = ["team", "silent", "solo_halves"]
    Record("walk_frames").add(tested("imitation", trainer.game, imitated(trainer), settings, EPISODES, TOKENS))


def _tokens(game: WalkMaze) -> int:
    return TOKENS * game.size // GAME.size


def main() -> None:
    parts = {part.__name__: part for part in (lesson, alone, team, others, frames)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--shown", type=int, default=0, help="team episodes to imitate")
    parser.add_argument("--seed", type=int, default=SEEDS[0])
    parser.add_argument("--seconds", type=float, default=math.inf, help="ends RL early; 0 leaves it out")
    parser.add_argument("--controls", action="store_true", help="also plays muted and swapped")
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    flags = parser.parse_args()
    parts[flags.part](flags)


if __name__ == "__main__":
    main()
