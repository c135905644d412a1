"""CRAFT and the drills with no team play shown: their `solo-taught` presets, the controls, and the answer step alone."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from training_runs import ONE_THREAD, keep, keep_evaluations, run_parts, solo_taught, trained

from collabtrain import load_game

GAMES = ("craft", "drills")
CONTROL_EPISODES = 30


def preset(game: str, runs: Path, seeds: Sequence[int]) -> None:
    keep(f"{game}_solo_taught", solo_taught(runs, game))


def controls(game: str, runs: Path, seeds: Sequence[int]) -> None:
    options = {"settings": ["muted", "swapped"], "episodes": CONTROL_EPISODES}
    keep_evaluations(f"{game}_controls", runs, {"talk": (load_game(game), str(solo_taught(runs, game)), options)})


def answer_step(game: str, runs: Path, seeds: Sequence[int]) -> None:
    """The same steps from the same warm start, with no reward for any message."""
    start = ("--init_adapter", solo_taught(runs, game) / "warm_start" / "adapter")
    flags = (*start, "--listener_message_weight", 0, *ONE_THREAD)
    keep(f"{game}_answer_step", trained(runs / f"{game}-answer-step", f"grpo_{game}", *flags, preset="solo-taught"))


PARTS = {f"{game}_{part.__name__}": partial(part, game) for game in GAMES for part in (preset, controls, answer_step)}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
