"""Letting players talk over given views, with no game to write."""

import random
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from collabtrain.episode import Message
from collabtrain.errors import UsageError
from collabtrain.games.game import Chat, as_chat
from collabtrain.games.python_game import PythonGame
from collabtrain.players.loading import PlayerLike, load_player
from collabtrain.rollout import Match, begin, rollout

INSTRUCTIONS = "Each of you knows something that the others do not. Talk to find the answer."
NOBODY = -1  # the seat of all that a player is told


class Setting(NamedTuple):
    """The arguments of `converse` that decide its prompts."""

    views: Sequence[str]
    instructions: Sequence[str]
    turns: Sequence[tuple[int, str]]
    label: str

    def prompt(self, seat: int, dialogue: Sequence[Message]) -> Chat:
        told = []
        for place, (speaker, cue) in enumerate(self.turns[: len(dialogue) + 1]):
            if speaker == seat and cue:
                told.append(Message(NOBODY, cue))
            if place < len(dialogue):
                text = " ".join(dialogue[place].text.split())  # so that no message can pass for another seat's
                label = string.Template(self.label).safe_substitute(seat=speaker)
                told.append(Message(seat, text) if speaker == seat else Message(NOBODY, label + text))
        return as_chat(self.instructions[seat], self.views[seat], seat, told, label="")


def converse(
    players: PlayerLike | Sequence[PlayerLike],
    views: Sequence[str],
    instructions: str | Sequence[str] = INSTRUCTIONS,
    turns: Sequence[int | tuple[int, str]] | None = None,
    label: str | None = None,
    seed: int = 0,
) -> list[Message]:
    """Seats two or more players, tells each its view, and lets them write in turn.

    An adapter plays best on the prompts that it was trained on. Its model card has this call with those.

    Args:
        players: One for all seats, or one for each. Each is loaded by `load_player`, with greedy decoding.
        views: What each seat alone is told.
        instructions: The system prompt of all seats, or one for each.
        turns: The seat that writes each message, alone or with a cue that it reads just before, as in
            `[0, 1, (0, "Now give the answer.")]`. By default each seat in order, and then seat 0 again.
        label: Goes before another seat's message. `$seat` is that seat's number.
        seed: Seeds the players that sample.

    Returns:
        The messages, in order. One that the token limit cut off is not `valid`.

    Raises:
        UsageError: If the arguments disagree on the number of seats, or a player cannot reply.

    Example:
        ```python
        from collabtrain import converse

        views = ["Question: Where is the key?", "Notes: The key is in the shed."]
        *talk, answer = converse("HuggingFaceTB/SmolLM2-135M-Instruct", views)
        ```
    """
    if isinstance(views, str) or len(views) < 2 or not all(isinstance(view, str) for view in views):
        raise UsageError("views takes a text for each of two seats or more.")
    seats = len(views)
    if isinstance(players, str) or not isinstance(players, Sequence):
        players = [players] * seats
    instructions = [instructions] * seats if isinstance(instructions, str) else instructions
    if not len(players) == len(instructions) == seats:
        raise UsageError(f"There are {seats} views. Give one player and one instruction for all, or one for each.")
    order = [*range(seats), 0] if turns is None else turns
    cued = [(turn, "") if isinstance(turn, int) else (turn[0], turn[1]) for turn in order]
    if not cued or not all(seat in range(seats) for seat, _ in cued):
        raise UsageError(f"turns takes at least one seat, each from 0 to {seats - 1}.")
    if label is None:
        label = "Partner: " if seats == 2 else "Partner $seat: "

    keys = [player if isinstance(player, str) else id(player) for player in players]
    loaded = {key: load_player(player) for key, player in dict(zip(keys, players, strict=True)).items()}
    game = _Conversation(Setting(views, instructions, cued, label))
    (start,) = begin(game, [game.task_of(0)])
    (episode,) = rollout(game, [Match(start, [loaded[key] for key in keys], seed)])
    if len(episode.turns) < len(cued):
        seat = cued[len(episode.turns)][0]
        cause = "its context is full. Shorten the views" if episode.ending == "truncated" else episode.ending
        raise UsageError(f"Seat {seat} could not write message {len(episode.turns) + 1}: {cause}.")
    return [Message(turn.seat, turn.text, turn.valid) for turn in episode.turns]


@dataclass(frozen=True)
class _Conversation(PythonGame):
    """It has no rules, and ends by its message limit."""

    name = "conversation"
    message_tokens = 256

    setting: Setting

    @property
    def team_size(self) -> int:  # type: ignore[override]
        return len(self.setting.views)

    @property
    def message_limit(self) -> int:  # type: ignore[override]
        return len(self.setting.turns)

    def setup(self, rng: random.Random) -> None:
        return None

    def observe(self, state: None, seat: int) -> str:
        return self.setting.views[seat]

    def speakers(self, state: None, dialogue: Sequence[Message]) -> list[int]:
        return [self.setting.turns[len(dialogue)][0]]

    def prompt(self, view: str, seat: int, dialogue: Sequence[Message]) -> Chat:
        return self.setting.prompt(seat, dialogue)

    def referee(self, state: None, messages: Sequence[Message]) -> list[None]:
        return []

    def step(self, state: None, action: None) -> None:
        pass

    def ended(self, state: None) -> bool:
        return False

    def score(self, state: None) -> float:
        return 0.0
