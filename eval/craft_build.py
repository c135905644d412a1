"""CRAFT's `build` with no team play shown: `train` runs the preset `solo-taught-build`, and `before` tests its start.

It needs a GPU, or many hours.
"""

import argparse
import math
from pathlib import Path

from stages import Record, imitated, reinforced, tested, trainer_for

from collabtrain import load_game

PRESET = load_game("craft").presets["solo-taught-build"]
GAME = load_game("craft", PRESET["level"], **PRESET["game_args"])
SIZES = PRESET["test_episodes"], PRESET["max_completion_length"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["train", "before"])
    parser.add_argument("--seconds", type=float, default=math.inf, help="ends RL early")
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    flags = parser.parse_args()
    folder, record = flags.runs / "craft-build", Record(f"craft_build_{flags.part}")
    if flags.part == "before":
        record.add(tested("warm_start", GAME, folder / "warm_start" / "adapter", ["solo", "team", "silent"], *SIZES))
        return
    trainer = trainer_for("craft", "solo-taught-build", folder, "--tokens_per_batch", 8192, "--save_strategy", "no")
    imitated(trainer)
    adapter = reinforced(trainer, flags.seconds)
    record.add([], trainer)
    record.add(tested("final", GAME, adapter, ["team"], *SIZES))
    record.add(tested("final", GAME, adapter, ["solo"], *SIZES))


if __name__ == "__main__":
    main()
