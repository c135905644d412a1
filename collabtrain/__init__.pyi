from .engine.decoding import ModelSampler
from .engine.sampler import Continuation, Sampler
from .engine.scorer import Scorer
from .episode import Episode, Finding, Message, Turn, read_episodes
from .errors import UsageError
from .evaluation.conversation import converse
from .evaluation.team import Team, TeamResult
from .evaluation.team_loading import load_team
from .games.environment import Environment, choose
from .games.game import Chat, Game, Script, View, as_chat
from .games.pettingzoo_game import PettingZooGame
from .games.presets import make_presets
from .games.python_game import PythonGame
from .games.reading.mentions import Mention, find_mentions, read_choice
from .games.reading.wrapping import unwrap
from .games.registry import load_game
from .hub.publish import publish
from .players import Failure, Player, Request
from .players.loading import load_player
from .records.files import read_keys
from .report.comparing import aggregate, compare, compare_groups
from .report.figure import plot
from .report.overview import table
from .report.page import write_report
from .rl.credit import Credit, GroupCredit
from .rl.listener import ListenerCredit
from .rl.refill import RefillStarts
from .rl.rewards import Reward
from .rl.starts import RandomStarts, Starts
from .rl.twin_credit import TwinCredit
from .rl.types import Group, ScoredTurns, Start
from .rl.values import Value
from .runs.arguments import parse_arguments
from .runs.callback import GapCallback
from .runs.curve import evaluate_checkpoints
from .runs.evaluate import evaluate
from .runs.regrading import regrade
from .runs.settings import load_settings
from .runs.stages import run
from .terminal import clear_errors
from .training.config import CollabConfig
from .training.trainer import CollabTrainer

__version__: str
from .games.simulators import Simulator

__all__ = [
    "Chat",
    "CollabConfig",
    "CollabTrainer",
    "Continuation",
    "Credit",
    "Environment",
    "Episode",
    "Failure",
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
    "Player",
    "PythonGame",
    "RandomStarts",
    "RefillStarts",
    "Request",
    "Reward",
    "Sampler",
    "ScoredTurns",
    "Scorer",
    "Script",
    "Simulator",
    "Start",
    "Starts",
    "Team",
    "TeamResult",
    "Turn",
    "TwinCredit",
    "UsageError",
    "Value",
    "View",
    "aggregate",
    "as_chat",
    "choose",
    "clear_errors",
    "compare",
    "compare_groups",
    "converse",
    "evaluate",
    "evaluate_checkpoints",
    "find_mentions",
    "load_game",
    "load_player",
    "load_settings",
    "load_team",
    "make_presets",
    "parse_arguments",
    "plot",
    "publish",
    "read_choice",
    "read_episodes",
    "read_keys",
    "regrade",
    "run",
    "table",
    "unwrap",
    "write_report",
]
