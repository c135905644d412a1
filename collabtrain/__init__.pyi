from .conversation import converse
from .environment import Environment, choose
from .episode import Episode, Finding, Message, Turn, read_episodes
from .errors import UsageError
from .evaluation.checkpoints import evaluate_checkpoints
from .evaluation.comparing import aggregate, compare
from .evaluation.evaluate import evaluate
from .evaluation.regrading import regrade
from .files import read_keys
from .game import Chat, Game, Script, View, as_chat
from .hub.publish import publish
from .models.decoding import ModelSampler
from .models.sampler import Continuation, Sampler
from .models.scorer import Scorer
from .pettingzoo_game import PettingZooGame
from .players.loading import load_player
from .presets import make_presets
from .python_game import PythonGame
from .reading.mentions import Mention, find_mentions, read_choice
from .reading.wrapping import unwrap
from .registry import load_game
from .report.page import write_report
from .rl.credit import Credit, GroupCredit
from .rl.listener import ListenerCredit
from .rl.refill import RefillStarts
from .rl.rewards import Reward
from .rl.starts import RandomStarts, Starts
from .rl.types import Group, ScoredTurns, Start
from .rl.values import Value
from .runs.arguments import parse_arguments
from .runs.callback import GapCallback
from .runs.settings import load_settings
from .runs.stages import run
from .runs.trainer import CollabTrainer
from .terminal import clear_errors
from .training.config import CollabConfig

__version__: str
from .simulators import Simulator

__all__ = [
    "Chat",
    "CollabConfig",
    "CollabTrainer",
    "Continuation",
    "Credit",
    "Environment",
    "Episode",
    "Finding",
    "Game",
    "GapCallback",
    "Group",
    "GroupCredit",
    "ListenerCredit",
    "Mention",
    "Message",
    "ModelSampler",
    "PettingZooGame",
    "PythonGame",
    "RandomStarts",
    "RefillStarts",
    "Reward",
    "Sampler",
    "ScoredTurns",
    "Scorer",
    "Script",
    "Simulator",
    "Start",
    "Starts",
    "Turn",
    "UsageError",
    "Value",
    "View",
    "aggregate",
    "as_chat",
    "choose",
    "clear_errors",
    "compare",
    "converse",
    "evaluate",
    "evaluate_checkpoints",
    "find_mentions",
    "load_game",
    "load_player",
    "load_settings",
    "make_presets",
    "parse_arguments",
    "publish",
    "read_choice",
    "read_episodes",
    "read_keys",
    "regrade",
    "run",
    "unwrap",
    "write_report",
]
