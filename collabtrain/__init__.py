"""Train small language models to collaborate, and measure whether it worked."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# JAX would otherwise reserve three quarters of the GPU, which the language model needs.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

__version__ = "0.1.0"

if TYPE_CHECKING:
    from collabtrain.episode import Episode, Finding, Message, Turn, read_episodes
    from collabtrain.errors import UsageError
    from collabtrain.evaluation.checkpoints import evaluate_checkpoints
    from collabtrain.evaluation.comparing import aggregate, compare
    from collabtrain.evaluation.evaluate import evaluate
    from collabtrain.evaluation.regrading import regrade
    from collabtrain.files import read_keys
    from collabtrain.game import Chat, Environment, Game, Script, View, as_chat, choose
    from collabtrain.hub.publish import publish
    from collabtrain.players.loading import load_player
    from collabtrain.presets import make_presets
    from collabtrain.registry import load_game
    from collabtrain.report.page import write_report
    from collabtrain.terminal import clear_errors
    from collabtrain.training.arguments import parse_arguments
    from collabtrain.training.callback import GapCallback
    from collabtrain.training.config import CollabConfig
    from collabtrain.training.run import run
    from collabtrain.training.trainer import CollabTrainer

__all__ = [
    "Chat",
    "CollabConfig",
    "CollabTrainer",
    "Environment",
    "Episode",
    "Finding",
    "Game",
    "GapCallback",
    "Message",
    "Script",
    "Turn",
    "UsageError",
    "View",
    "aggregate",
    "as_chat",
    "choose",
    "clear_errors",
    "compare",
    "evaluate",
    "evaluate_checkpoints",
    "load_game",
    "load_player",
    "make_presets",
    "parse_arguments",
    "publish",
    "read_episodes",
    "read_keys",
    "regrade",
    "run",
    "write_report",
]

# Names load on first use, so that `--help` imports neither torch nor JAX, and a game imports no torch.
_MODULES = {
    "episode": ["Episode", "Finding", "Message", "Turn", "read_episodes"],
    "errors": ["UsageError"],
    "evaluation.checkpoints": ["evaluate_checkpoints"],
    "evaluation.regrading": ["regrade"],
    "evaluation.comparing": ["aggregate", "compare"],
    "report.page": ["write_report"],
    "evaluation.evaluate": ["evaluate"],
    "files": ["read_keys"],
    "game": ["Chat", "Environment", "Game", "Script", "View", "as_chat", "choose"],
    "hub.publish": ["publish"],
    "presets": ["make_presets"],
    "players.loading": ["load_player"],
    "registry": ["load_game"],
    "terminal": ["clear_errors"],
    "training.arguments": ["parse_arguments"],
    "training.callback": ["GapCallback"],
    "training.config": ["CollabConfig"],
    "training.run": ["run"],
    "training.trainer": ["CollabTrainer"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"collabtrain.{module}"), name)
    raise AttributeError(f"module 'collabtrain' has no attribute {name!r}")
