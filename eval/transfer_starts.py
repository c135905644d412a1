"""The adapters whose transfer `transfer.py` tests."""

from pathlib import Path

import walk
from ask import direct
from stages import reinforced, trainer_for
from training_runs import MODEL, ONE_THREAD, SEEDS

from collabtrain import parse_arguments
from collabtrain.training.components import steps_for

MIXED_PRESETS = {
    "ask": ("cpu",),
    "craft": ("solo-taught",),
    "drills": ("solo-taught",),
    "maze": ("cpu", "--hard_share", "0.4", "--num_generations", "16", "--max_forks", "3"),
}
# The maze's rows and starts are the cheapest, and its own preset needs the most of them.
MIX = (
    *("--mix", "craft/mini", "drills", "maze/local=3", "--credit", "message", "--tasks_per_step", 24),
    *("--warm_start_steps", 240, "--warm_start_solo_share", 1, "--warm_start_hard_share", 0),
    *("--max_steps", 30, "--save_steps", 5, "--max_completion_length", 16),
)


def last_step(runs: Path, game: str) -> Path:
    """Of the `solo-taught` preset, without the recipe's tests or its choice of a checkpoint."""
    adapter = runs / f"transfer-start-{game}" / "adapter"
    return adapter if adapter.exists() else reinforced(trainer_for(game, "solo-taught", adapter.parent, *ONE_THREAD))


def mixed(runs: Path) -> Path:
    """Each game keeps its preset's credit and starts, which flags cannot say: the maze has no key, ask no lead-in."""
    adapter = runs / "transfer-start-mix" / "adapter"
    if adapter.exists():
        return adapter
    trainer = trainer_for("ask", "cpu", adapter.parent, *MIX, *ONE_THREAD)
    for entry in trainer.mix:
        own, _ = parse_arguments(entry.game.name, ["--preset", *MIXED_PRESETS[entry.game.name], "--threads", "1"])
        trainer.steps |= steps_for([entry], own, trainer.rewards, credit=None, starts=None)
    trainer.teaching.answer_step = True
    return reinforced(trainer)


STARTS = {
    "pretrained": lambda runs: MODEL,
    "ask": lambda runs: direct(runs, SEEDS[0]) / "adapter",
    "maze": lambda runs: walk.shown(runs, SEEDS[0]),
    "craft": lambda runs: last_step(runs, "craft"),
    "drills": lambda runs: last_step(runs, "drills"),
    "mix": mixed,
}
# `walk.py` tests the maze's adapter.
OWN_GAMES = {"ask": ["ask"], "craft": ["craft"], "drills": ["drills"], "mix": list(MIXED_PRESETS)}
