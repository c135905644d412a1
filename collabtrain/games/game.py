"""A game: an environment's language."""

import hashlib
import json
import math
import random
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

from collabtrain.abilities import Judging, Pictures, Reporting, Talk, TaskFiles, Training, Use
from collabtrain.episode import Message
from collabtrain.errors import UsageError, unknown
from collabtrain.games.environment import Environment, Observation, State

Chat = list[dict[str, str]]
"""A conversation: a "role" and a "content" for each message."""
View = Any
"""A game's own structured observation. It holds exactly what the seat's text holds."""
Script = Callable[[View, int, Sequence[Message], random.Random], str]
"""A scripted player: view, seat, dialogue and randomness in, a message out."""


@dataclass(frozen=True)
class Game(Talk, Training, Judging, Reporting, Pictures, TaskFiles, Use, ABC):
    """One level of a game. Subclass as a frozen dataclass; its fields are what `--game_args` sets.

    Play goes in rounds: the `speakers` each answer their `prompt` at once, then the `referee` rules. A ruling with
    actions steps the environment and ends a decision.

    A game needs `name`, `level`, `metric`, `env`, `view`, `prompt` and `referee`. All else is optional: its scripts,
    and the groups of `collabtrain.abilities`. docs/tutorial/lockpick.py is a whole game.

    Example:
        ```python
        from dataclasses import dataclass

        from collabenvs.maze import LocalMaze


        @dataclass(frozen=True)
        class TerseMaze(LocalMaze):
            level = "terse"
            message_tokens = 8
        ```
    """

    name: ClassVar[str]
    """What `load_game` and the commands call the game."""
    level: ClassVar[str]
    """What they call this level of it."""
    metric: ClassVar[str]
    """The headline among the environment's scores, and the return of a whole episode."""

    @property
    @abstractmethod
    def env(self) -> Environment:
        """The rules."""

    @abstractmethod
    def view(self, observations: Sequence[Observation], seat: int) -> View:
        """What a seat is told, from the observations of all the environment's seats. A solo twin uses them all."""

    @abstractmethod
    def prompt(self, view: View, seat: int, dialogue: Sequence[Message]) -> Chat:
        """The conversation that a seat answers."""

    @abstractmethod
    def referee(self, state: State, messages: Sequence[Message]) -> Sequence[Any]:
        """The actions that this decision's messages amount to, or none if the talk goes on."""

    # Scripts, all of them optional.

    scripts: ClassVar[Mapping[str, Script]] = {}
    """Players by name. `expert` plays well, `careless` tells only sometimes, and `random` guesses. `silent` is the best
    play with nothing told. Without it, the floor is the players themselves with every message withheld."""

    def assent(self, view: View, seat: int, dialogue: Sequence[Message], rng: random.Random, /) -> str:
        """The script of a muted seat: it goes along, and says nothing of what it sees.

        Without it, a muted seat keeps its player, whose messages are withheld from the other seats.
        """
        raise NotImplementedError

    # Settings and wording, which every game has as they are.

    wording: ClassVar[Mapping[str, str]] = {}
    """Texts for `say`, by name, which `--prompts` can replace."""
    full_wording: ClassVar[Mapping[str, str]] = {}
    """If `wording` is too terse to play from without a warm start: replacements that give the rules and the format."""
    full_message_tokens: ClassVar[int] = 256
    """The default length limit of a message under `full_wording`."""
    untrained_tokens: ClassVar[int] = 1024
    """A message's limit in the evaluation of a model that was not trained on this level. A subclass that sets
    `message_tokens` and not this keeps that limit for every model."""
    twin: str = field(default="", kw_only=True)
    """One of `twins`, or "" for the team."""
    prompts: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    """What replaces parts of the `wording`."""

    def __post_init__(self) -> None:
        if not isinstance(self.prompts, Mapping):
            raise UsageError("prompts must map the names of a game's wording to texts.")
        for setting in fields(self):
            if type(setting.default) is bool and type(value := getattr(self, setting.name)) is not bool:
                raise UsageError(f"The setting {setting.name} of {self.name} must be true or false, not {value!r}.")
        for name, text in self.prompts.items():
            if name not in self.wording:
                raise unknown(f"prompt of {self.name}/{self.level}", name, self.wording)
            _check_prompt(name, text, string.Template(self.wording[name]).get_identifiers())

    @property
    def seats(self) -> int:
        """How many play: one, for a solo twin."""
        return 1 if self.twin else self.env.seats

    @property
    def args(self) -> dict[str, Any]:
        """What `load_game` needs to build this game again."""
        return {setting.name: getattr(self, setting.name) for setting in fields(self) if setting.name != "twin"}

    @property
    def prompts_hash(self) -> str:
        """Tells results of one wording from those of another."""
        return hashlib.sha256(json.dumps({**self.wording, **self.prompts}, sort_keys=True).encode()).hexdigest()[:16]

    def alone(self, twin: str = "solo") -> Self:
        """The same tasks, played by one seat that gets all the information."""
        return replace(self, twin=twin)

    def explained(self) -> Self:
        """With the prompts and the room that a model needs if it was never trained on this level."""
        return replace(self, prompts={**self.full_wording, **self.prompts}) if self.wording_name else self

    @property
    def wording_name(self) -> str | None:
        """Which of its two wordings is in use, "full" or "terse". None for a level that has only one."""
        # A subclass that words the game anew does not inherit the other wording.
        author = next(kind for kind in type(self).__mro__ if {"wording", "full_wording"} & vars(kind).keys())
        if not vars(author).get("full_wording"):
            return None
        return "full" if any(self.prompts.get(name) == text for name, text in self.full_wording.items()) else "terse"

    def limit_is_rule(self, view: View, seat: int, dialogue: Sequence[Message]) -> bool:
        """Whether this message's length is a rule of the game, so that `untrained_tokens` does not apply to it."""
        return False

    def check_range(self, name: str, low: float, high: float) -> None:
        """For `__post_init__`: refuses a setting outside these bounds. If they are ints, it must be one too."""
        value = getattr(self, name)
        whole = isinstance(low, int)
        if type(value) not in ((int,) if whole else (int, float)) or not low <= value <= high:
            kind = "a whole number" if whole else "a number"
            raise UsageError(f"The setting {name} of {self.name} must be {kind} from {low} to {high}, not {value!r}.")

    def say(self, name: str, /, **values: object) -> str:
        """A piece of the wording, with its `$placeholders` filled in."""
        return string.Template(self.prompts.get(name, self.wording[name])).safe_substitute(values).strip()


def message_tokens_of(game: Game) -> int:
    return game.full_message_tokens if game.wording_name == "full" else game.message_tokens


def checked_range(game: Game) -> tuple[float, float]:
    """Its `score_range`, unless no interval could use that."""
    try:
        worst, best = game.score_range
        if -math.inf < worst < best < math.inf:
            return float(worst), float(best)
    except (TypeError, ValueError):
        pass
    raise UsageError(
        f"The score_range of {game.name} is {game.score_range!r}. "
        "Give its worst and its best score as two finite numbers, such as (0, 100)."
    )


def has_twin_prompt(level: type[Game]) -> bool:
    """Whether twin credit can read it. A subclass with views of its own does not inherit that.

    Nor does one whose views repeat messages: each message is then a decision, and none is talk.
    """
    author = next(kind for kind in level.__mro__ if {"view", "unheard", "twin_prompt"} & vars(kind).keys())
    return "solo" in level.twins and "twin_prompt" in vars(author)


def has_assent(game: Game) -> bool:
    return type(game).assent is not Game.assent


def _check_prompt(name: str, text: object, placeholders: Sequence[str]) -> None:
    if not isinstance(text, str):
        raise UsageError(f"The prompt {name!r} must be text.")
    for placeholder in string.Template(text).get_identifiers():
        if placeholder not in placeholders:
            raise UsageError(f"The prompt {name!r} has no ${placeholder}. It may use: {placeholders or 'none'}.")
    for placeholder in placeholders:
        # As `str.format`, Jinja and `%` spell it.
        if found := re.search(rf"(?<![${{])\{{+\s*{placeholder}\s*\}}+|%\({placeholder}\)s", text, re.IGNORECASE):
            raise UsageError(
                f"The prompt {name!r} has {found[0]}, which the model would see as it stands. Write ${placeholder}."
            )


def as_chat(rules: str, opening: str, seat: int, dialogue: Sequence[Message], label: str = "Partner: ") -> Chat:
    """A dialogue from one seat's side, with the strictly alternating roles that many chat templates demand.

    Args:
        rules: The system prompt, or "" for none.
        opening: The first user message, such as the seat's view.
        seat: Whose messages are the assistant's.
        dialogue: The messages so far.
        label: Goes before each message of another seat.

    Returns:
        What `Game.prompt` returns.
    """
    chat = [{"role": "system", "content": rules}] if rules else []
    chat.append({"role": "user", "content": opening})
    for message in dialogue:
        role, text = ("assistant", message.text) if message.seat == seat else ("user", label + message.text)
        if chat[-1]["role"] == role:
            chat[-1]["content"] += "\n" + text
        else:
            chat.append({"role": role, "content": text})
    return chat
