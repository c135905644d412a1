"""A trained team at work on a caller's own rows."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

from collabtrain.episode import Episode, Message, Turn
from collabtrain.errors import UsageError, unknown
from collabtrain.evaluation.playing import Retrying
from collabtrain.games.game import message_tokens_of
from collabtrain.games.intake import Intake
from collabtrain.players import BySeat, Player
from collabtrain.rollout import OVERFLOW, Match, begin, rollout, views

BATCH = 200  # rows that are played at once, as in an evaluation
_SHORTEN = "Shorten it, or split it over several calls."


@dataclass(frozen=True)
class TeamResult:
    """What a team made of one row.

    Attributes:
        answer: As the game reads the last message: without its lead-in, or as the option that it names. Or
            what a program returned.
        messages: The whole dialogue, in order.
        turns: The same, with each reply's `agent` and `tool_calls` if a program made them.

    Example:
        ```python
        for message in result.messages:
            print(message.seat, message.text)
        ```
    """

    answer: str
    messages: list[Message]
    turns: Sequence[Turn] = field(default=(), repr=False, compare=False)

    @property
    def valid(self) -> bool:
        """False if the last message is blank, was cut off by the token limit, or names none of the choices."""
        return not self.messages or self.messages[-1].valid


class Team:
    """Trained agents that answer rows. `load_team` makes one. Calls from several threads take turns.

    Example:
        ```python
        result = team(question="Where is the parcel going?", context="It is going to Lyon.")
        results = team([{"question": "Who sent it?", "context": "Ada sent it."}])
        ```
    """

    def __init__(self, intake: Intake, players: Sequence[Player]) -> None:
        self._intake = intake
        self._players = players
        self._lock = threading.Lock()

    @overload
    def __call__(self, rows: Mapping[str, Any] | None = None, /, **columns: Any) -> TeamResult: ...
    @overload
    def __call__(self, rows: Iterable[Mapping[str, Any]], /, **columns: Any) -> list[TeamResult]: ...
    def __call__(self, rows: Any = None, /, **columns: Any) -> TeamResult | list[TeamResult]:
        """Lets the agents talk over a row, or over several side by side.

        Args:
            rows: A mapping from columns to cells, or a list of those. Columns that no agent reads are ignored.
            **columns: Cells by keyword, which every row gets.

        Returns:
            A result for a row, or a list of them for a list.

        Raises:
            UsageError: If a column is missing, empty or not text, or a row is too long for the model's context.
        """
        for column in columns:
            if not self._intake.reads(column):
                raise unknown("column", column, self._intake.example)
        is_one = rows is None or isinstance(rows, Mapping)
        named = {"The row": rows or {}} if is_one else _by_name(rows)
        filled = {name: {str(key): cell for key, cell in row.items()} | columns for name, row in named.items()}
        with self._lock:
            results = self._play(filled)
        return results[0] if is_one else results

    def _play(self, rows: Mapping[str, Mapping[str, Any]]) -> list[TeamResult]:
        game = self._intake.game
        starts = begin(game, self._intake.tasks(rows))
        for name, start in zip(rows, starts, strict=True):
            if not game.is_program:  # whose prompts are not known before it runs
                self._check_length(name, start)
        seated = {player: Retrying(player) for player in self._players}  # as in an evaluation
        matches = [Match(start, [seated[player] for player in self._players], seed=0) for start in starts]
        names = list(rows)
        results: list[TeamResult] = []
        for first in range(0, len(matches), BATCH):
            episodes = rollout(game, matches[first : first + BATCH], rewindable=False)
            results += map(self._result, names[first:], episodes)
        return results

    def _check_length(self, name: str, start: Episode) -> None:
        """So that one long row is refused before the others are played."""
        from collabtrain.players.local import LocalModel

        game = self._intake.game
        for seat, view in enumerate(views(game, [(start, seat) for seat in range(game.seats)])):
            player = self._players[seat]
            if isinstance(player, BySeat):
                player = player.players[seat % len(player.players)]
            if isinstance(player, LocalModel):
                prompt = player.encoder.prompt(game.prompt(view, seat, ()))
                length = len(prompt) + (player.sampling.max_new_tokens or message_tokens_of(game))
                if length > player.context:
                    raise UsageError(
                        f"{name} is too long: agent {seat} needs {length} tokens, "
                        f"but its model's context holds {player.context}. {_SHORTEN}"
                    )

    def _result(self, name: str, episode: Episode) -> TeamResult:
        if episode.ending == OVERFLOW:
            raise UsageError(f"{name} is too long: with the agents' messages, it fills a model's context. {_SHORTEN}")
        if episode.error:
            raise UsageError(episode.error.partition("\n")[0])
        if not episode.actions or episode.world is None:
            raise UsageError(f"{name} got no answer: {episode.ending}. Check the players in fixed_seats.")
        messages = [Message(turn.seat, turn.text, turn.valid) for turn in episode.turns]
        last = episode.actions[0] if episode.ran_program else messages[-1].text
        return TeamResult(self._intake.answer(episode.world.state, last), messages, episode.stored(tokens=False).turns)


def _by_name(rows: Any) -> dict[str, Mapping[str, Any]]:
    listed = list(rows) if isinstance(rows, Iterable) and not isinstance(rows, str) else [rows]
    for row in listed:
        if not isinstance(row, Mapping):
            raise UsageError(
                f"A team takes columns as keywords, as a dict, or as a list of dicts, not {type(rows).__name__}"
                + ("." if row is rows else f" of {type(row).__name__}.")
            )
    return {f"Row {number}": row for number, row in enumerate(listed, start=1)}
