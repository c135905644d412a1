"""Players answer batches of conversations, and know no particular game."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from collabtrain.episode import Message, Tokens, Turn
from collabtrain.errors import UsageError, unknown
from collabtrain.games.game import Chat, Game, Script, View, has_assent, message_tokens_of
from collabtrain.models.reasoning import split_thinking as split_thinking
from collabtrain.records import PlayerDescription


@dataclass(frozen=True)
class Request:
    """A seat's turn to speak."""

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
        return self.game.prompt(self.view, self.seat, self.dialogue)

    @property
    def message_tokens(self) -> int:
        return message_tokens_of(self.game)


@dataclass(frozen=True)
class Failure:
    """No reply. The episode ends where it stands, and goes unscored if it is `lost` through no fault of the player."""

    ending: str
    lost: bool = False
    final: bool = False  # it is not worth asking again


CONTEXT_FULL = Failure("truncated")  # the prompt and a message do not fit. No other failure has this ending.


@dataclass(frozen=True)
class Sampling:
    """How a model replies."""

    temperature: float = 0.0
    max_new_tokens: int | None = None  # for the message alone; None takes the game's default
    thinking_tokens: tuple[int, ...] = (0,)  # a budget for each seat, or one for all; 0 turns thinking off

    def message_budget(self, request: Request) -> int:
        return self.max_new_tokens or request.message_tokens

    def thinking_budget(self, request: Request) -> int:
        return self.thinking_tokens[min(request.seat, len(self.thinking_tokens) - 1)]


class Player(ABC):
    name: str

    @abstractmethod
    def reply(self, requests: Sequence[Request]) -> Sequence[Turn | Failure]: ...

    @property
    def cache_tokens(self) -> int | None:
        """How many tokens of its dialogues it keeps computed, if it keeps any. No more dialogues are played at once."""
        return None

    def describe(self) -> Mapping[str, Any]:
        """A `PlayerDescription` for `results.json`, with any further keys. If it changes, no evaluation resumes."""
        return {"name": self.name}

    def learnt(self, game: Game) -> set[str]:
        """The wordings, of "terse" and "full", in which its weights were trained on this level."""
        return set()

    def drift(self, turns: Sequence[Turn]) -> list[float]:
        """For each token of its own turns, an adapter's KL from its base model."""
        return []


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

    def describe(self) -> PlayerDescription:
        seats = [cast(PlayerDescription, player.describe()) for player in self.players]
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
        replies.update(zip(indices, player.reply([questions[index][1] for index in indices]), strict=True))
    return [replies[index] for index in range(len(questions))]
