"""CRAFT and the drills with no team play shown: their `solo-taught` presets, and where the gain comes from."""

from collections.abc import Sequence
from pathlib import Path

from training_runs import ONE_THREAD, keep, keep_evaluations, run_parts, solo_taught, trained

from collabtrain import load_game

CONTROLS = {"settings": ["muted", "swapped"], "episodes": 30}


def craft(runs: Path, seeds: Sequence[int]) -> None:
    keep("craft_solo_taught", solo_taught(runs, "craft"))


def craft_answer_step(runs: Path, seeds: Sequence[int]) -> None:
    """The same steps from the same warm start, with no reward for any message."""
    start = ("--init_adapter", solo_taught(runs, "craft") / "warm_start" / "adapter")
    flags = (*start, "--listener_message_weight", 0, *ONE_THREAD)
    keep("craft_answer_step", trained(runs / "craft-answer-step", "grpo_craft", *flags, preset="solo-taught"))


def drills(runs: Path, seeds: Sequence[int]) -> None:
    keep("drills_solo_taught", solo_taught(runs, "drills"))


def drills_answer_step(runs: Path, seeds: Sequence[int]) -> None:
    """The same preset and seed, and so the same warm start, with no reward for any message."""
    flags = ("--listener_message_weight", 0, *ONE_THREAD)
    keep("drills_answer_step", trained(runs / "drills-answer-step", "grpo_drills", *flags, preset="solo-taught"))


def controls(runs: Path, seeds: Sequence[int]) -> None:
    for name in ("craft", "drills"):
        keep_evaluations(f"{name}_controls", runs, {"talk": (load_game(name), str(solo_taught(runs, name)), CONTROLS)})


PARTS = {part.__name__: part for part in (craft, craft_answer_step, drills, drills_answer_step, controls)}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
