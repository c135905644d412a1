"""Players answer batches of conversations, and know no particular game."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from collabtrain.episode import Call, Message, Tokens, Turn
from collabtrain.errors import UsageError, unknown
from collabtrain.games.faults import GameError
from collabtrain.games.game import Chat, Game, Script, View, has_assent, message_tokens_of
from collabtrain.records import PlayerDescription
from collabtrain.records.fingerprint import source_digest


@dataclass(frozen=True)
class Request:
    """A seat's turn to speak, as a `Player` gets it.

    Attributes:
        game: The level that is played.
        seat: Who is to speak.
        view: What that seat sees, in the game's own form.
        dialogue: The messages that it has heard and written.
        seed: For sampling. It is the same whenever this turn is played.

    Example:
        ```python
        last_heard = request.chat[-1]["content"]
        ```
    """

    game: Game
    seat: int
    view: View
    dialogue: tuple[Message, ...]
    seed: int
    turn: int = 0  # how many turns the episode has had
    previous: Tokens | None = None  # of this seat's last turn, for a model to continue from
    evaluated: bool = field(default=False, kw_only=True)  # in an evaluation, an untrained model may write more

    @cached_property
    def chat(self) -> Chat:
        """The prompt, as messages with a `role` and a `content`. Leave it as it is."""
        return self.game.prompt(self.view, self.seat, self.dialogue)

    @property
    def call(self) -> Call | None:
        """What a program asked for, with its `agent` and `tools`. None in any other game."""
        return self.view if isinstance(self.view, Call) else None

    @property
    def message_tokens(self) -> int:
        """The level's limit on the reply."""
        return message_tokens_of(self.game)

    @property
    def is_turn(self) -> bool:
        """Whether an agent of the game is asked, and not a grader, a judge or a referee."""
        return type(self) is Request and self.seat < self.game.seats


class PlayerError(GameError):
    """A user's player raised an error, or gave no message."""


@dataclass(frozen=True)
class Failure:
    """What a `Player` gives in place of a reply. The episode ends where it stands.

    Attributes:
        ending: The episode's ending.
        lost: Whether it was no fault of the player. An evaluation then asks again, and else leaves it unscored.
        final: Whether it is not worth asking again.

    Example:
        ```python
        reply = Failure("time-out", lost=True)
        ```
    """

    ending: str
    lost: bool = False
    final: bool = False
    error: PlayerError | None = None  # raised once the other episodes of the batch have been played


CONTEXT_FULL = Failure("truncated")  # the prompt and a message do not fit. No other failure has this ending.


@dataclass(frozen=True)
class Sampling:
    """How a model replies."""

    temperature: float = 0.0
    max_new_tokens: int | None = None  # for the message alone; None takes the game's default
    thinking_tokens: tuple[int, ...] = (0,)  # a budget for each seat, or one for all; 0 turns thinking off

    def message_budget(self, request: Request) -> int:
        limits = [self.max_new_tokens, request.call.max_tokens if request.call else None]
        return min(filter(None, limits), default=request.message_tokens)

    def thinking_budget(self, request: Request) -> int:
        return self.thinking_tokens[min(request.seat, len(self.thinking_tokens) - 1)]


class Player(ABC):
    """Whoever answers in a seat: a model, an endpoint, a script, a person, or code of your own.

    Any function from a chat to a text is a player already. Subclass this to answer a whole batch at once, or to
    see more than the chat. Only `reply` is required.

    Example:
        ```python
        from collabtrain import Player, Turn, evaluate, load_game

        class Echo(Player):
            name = "echo"

            def reply(self, requests):
                return [Turn(request.chat[-1]["content"].splitlines()[-1]) for request in requests]

        results = evaluate(load_game("ask"), Echo(), episodes=10)
        ```
    """

    @cached_property
    def name(self) -> str:
        """What results and episodes call it. Set it on the class or the object."""
        return type(self).__name__

    @abstractmethod
    def reply(self, requests: Sequence[Request]) -> Sequence[Turn | Failure]:
        """A `Turn` or a `Failure` for each request, in order. The requests come from many episodes and seats."""

    @property
    def cache_tokens(self) -> int | None:
        """How many tokens of its dialogues it keeps computed, if it keeps any. No more dialogues are played at once."""
        return None

    @property
    def concurrent(self) -> bool:
        """Whether many threads may call `reply` at once, each for one episode, at no more cost than one batch."""
        return False

    def describe(self) -> Mapping[str, Any]:
        """Its entry in `results.json`. Add your settings to it: an evaluation resumes only if this is unchanged."""
        return {"name": self.name, "player_digest": source_digest(type(self))}

    def describe_in(self, game: Game) -> Mapping[str, Any]:
        """The same, for a player whose settings depend on the level."""
        return self.describe()

    def needs_rules(self, game: Game) -> bool:
        """Whether an evaluation gives it a level's full wording, in place of the terse one."""
        return "terse" not in self.learnt(game)

    def learnt(self, game: Game) -> set[str]:
        """The wordings, of "terse" and "full", in which its weights were trained on this level."""
        return set()

    def drift(self, turns: Sequence[Turn]) -> list[float]:
        """For each token of its own turns, an adapter's KL from its base model."""
        return []


class Wrapper(Player):
    """Changes another player's requests or replies, and keeps its name and its cache."""

    def __init__(self, player: Player) -> None:
        self.player = player
        self.name = player.name

    @property
    def cache_tokens(self) -> int | None:
        return self.player.cache_tokens

    @property
    def concurrent(self) -> bool:
        return self.player.concurrent


class Scripted(Player):
    """One of the game's scripts. "assent" is its muted seat."""

    def __init__(self, script: str) -> None:
        self.script = script
        self.name = f"scripted:{script}"

    def reply(self, requests: Sequence[Request]) -> list[Turn]:
        return [self._reply(request) for request in requests]

    def script_of(self, game: Game) -> Script:
        scripts = {**game.scripts, "assent": game.assent} if has_assent(game) else game.scripts
        if not scripts:
            raise UsageError(
                f"{game.name} has no scripts, so {self.name} cannot play. Name another player, or give the game one."
            )
        if self.script not in scripts:
            raise unknown("script", self.script, scripts)
        return scripts[self.script]

    def describe(self) -> Mapping[str, Any]:
        return {"name": self.name}

    def needs_rules(self, game: Game) -> bool:
        return False  # it reads no prompt

    def _reply(self, request: Request) -> Turn:
        script = self.script_of(request.game)
        return Turn(script(request.view, request.seat, request.dialogue, random.Random(request.seed)))


class Relay(Player):
    """`first` holds the seat for the episode's opening `turns` messages, counting every seat's; `then` takes over."""

    def __init__(self, first: Player, then: Player, turns: int) -> None:
        self.first = first
        self.then = then
        self.turns = turns
        self.name = f"{first.name} for {turns} messages, then {then.name}"

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        return ask([(self.first if request.turn < self.turns else self.then, request) for request in requests])


class BySeat(Player):
    """A player for each seat, under one name. A solo twin gets the first."""

    def __init__(self, players: Sequence[Player]) -> None:
        self.players = players
        self.name = players[0].name

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        return ask([(self.players[request.seat % len(self.players)], request) for request in requests])

    @property
    def cache_tokens(self) -> int | None:
        return self.players[0].cache_tokens

    @property
    def concurrent(self) -> bool:
        return all(player.concurrent for player in self.players)

    def describe(self) -> PlayerDescription:
        return self._description([player.describe() for player in self.players])

    def describe_in(self, game: Game) -> PlayerDescription:
        return self._description([player.describe_in(game) for player in self.players])

    def _description(self, described: Sequence[Mapping[str, Any]]) -> PlayerDescription:
        seats = cast(list[PlayerDescription], described)
        description: PlayerDescription = {"name": self.name, "warm_start": seats[0].get("warm_start"), "seats": seats}
        if gap_origin := seats[0].get("gap_origin"):
            description["gap_origin"] = gap_origin
        return description

    def learnt(self, game: Game) -> set[str]:
        return self.players[0].learnt(game)

    def drift(self, turns: Sequence[Turn]) -> list[float]:
        by_seat = ([turn for turn in turns if turn.seat == seat] for seat in range(len(self.players)))
        return [kl for player, spoken in zip(self.players, by_seat, strict=True) for kl in player.drift(spoken)]


def ask(questions: Sequence[tuple[Player, Request]]) -> list[Turn | Failure]:
    """The replies in order, from one batched call to each player."""
    replies: dict[int, Turn | Failure] = {}
    for player in dict.fromkeys(player for player, _ in questions):
        indices = [index for index, (asked, _) in enumerate(questions) if asked is player]
        answers = player.reply([questions[index][1] for index in indices])
        if len(answers) != len(indices) or not all(isinstance(answer, Turn | Failure) for answer in answers):
            raise UsageError(f"The player {player.name} must reply with a list of one Turn(text) for each request.")
        replies.update(zip(indices, answers, strict=True))
    return [replies[index] for index in range(len(questions))]
