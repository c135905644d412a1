"""The dataset game on rows that a caller gives, for `load_team`. No data, scorer or teacher is loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from collabenvs.dataset import scoring
from collabenvs.dataset.cells import BadRow, label
from collabenvs.dataset.choices import choice_of
from collabenvs.dataset.columns import NONE, Columns, Row
from collabenvs.dataset.rules import Rules, State, Task, key_of, task_of
from collabenvs.dataset.settings import MAX_SEATS, DatasetSettings, Names
from collabtrain import UsageError
from collabtrain.errors import misspelt
from collabtrain.games.registry import WITHHELD

if TYPE_CHECKING:
    from collabenvs.dataset.game import DatasetGame
    from collabenvs.dataset.stock import Stock

# The settings that shape a prompt or the reading of an answer. The others say where the data and its keys come from.
_OF_PLAY = {"views", "shared", "choices", "seats", "messages", "prompts", "scorer"}
_OF_DATA = {setting.name for setting in fields(DatasetSettings)} - _OF_PLAY


class GivenRows:
    """Stands in for a `Stock`. A row's key is its place in the call."""

    hash = revision = None
    keys = np.zeros(1, np.uint64)  # JAX traces a draw from these for its shapes

    def __init__(self) -> None:
        self.rows: list[Row] = []

    def row(self, key: int) -> Row:
        return self.rows[key]


class RowIntake:
    """A `collabtrain.games.intake.Intake`."""

    def __init__(self, level: type["DatasetGame"], settings: Mapping[str, Any], seats: int | None) -> None:
        defaults = {name: getattr(level, name) for name in ("views", "shared", "choices")}
        self._settings = defaults | {name: value for name, value in settings.items() if name not in _OF_DATA}
        self.withheld = [name for name, value in self._settings.items() if value == WITHHELD and name != "scorer"]
        self._level = level
        self._stock = GivenRows()
        self._views, self._shared, self._choices = (_names(self._settings[name]) for name in defaults)
        # A column of lists has a seat for each item, unless training had fewer.
        most = len(self._views) if len(self._views) > 1 else min(settings.get("messages") or MAX_SEATS, MAX_SEATS)
        self._seats = seats or settings.get("seats") or most

    @property
    def example(self) -> dict[str, str | list[str]]:
        row: dict[str, str | list[str]] = {name: f"<{name}>" for name in [*self._views, *self._shared, *self._choices]}
        for names in (self._views, self._choices):
            if len(names) == 1:
                row[names[0]] = [f"<{names[0]} {number}>" for number in (1, 2)]
        return row

    @cached_property
    def game(self) -> "DatasetGame":
        metric = self._level.metric if isinstance(self._level.metric, str) else "unscored"  # a subclass may name one
        rules = Rules(cast("Stock", self._stock), self._seats, (metric,), metric)
        # It must be of the very class that was trained, whose constructor loads these two unless they are there.
        game = object.__new__(self._level)
        vars(game).update(env=rules, _scoring=scoring.Scoring((metric,), lambda answer, row: (0.0,)))
        self._level.__init__(game, dataset_name="the caller's rows", answer=NONE, **self._settings)
        return game

    def reads(self, column: str) -> bool:
        return any(_is_within(label(name), label(column)) for name in self.example)

    def tasks(self, rows: Mapping[str, Mapping[str, Any]]) -> list[Task]:
        columns = replace(self.game._columns, group=())
        self._stock.rows = [self._read(columns, name, row) for name, row in rows.items()]
        return [task_of(key) for key in range(len(rows))]

    def answer(self, state: State, reply: str) -> str:
        row = self._stock.row(key_of(state.task.row))
        lead_in = self.game.say("lead_in")
        # With no key to compare with, the row's own text tells whether what looks like markup is part of the answer.
        stated = scoring.stated_answer(reply, lead_in)
        is_quoted = any(stated in text for text in (*row.views, *row.shared))
        answer = scoring.read_answer(reply, row, lead_in, keep_markup=is_quoted or bool(self.game.scorer))
        if self.game.scorer or answer in row.choices:
            return answer
        return (choice_of(answer, row) if row.choices else None) or answer.removesuffix(".")

    def _read(self, columns: Columns, name: str, row: Mapping[str, Any]) -> Row:
        given: dict[str, str] = {}  # the caller's name for each label
        for column in filter(self.reads, row):
            if (other := given.setdefault(label(column), column)) != column:
                raise UsageError(f"{name} has the columns {other!r} and {column!r}. Give only one.")
        for column in self.example:
            if not any(_is_within(label(column), known) for known in given):
                hint = misspelt(column, [key for key in row if not self.reads(key)])
                needed = ", ".join(map(repr, self.example))
                raise UsageError(f"{name} has no column {column!r}.{hint} This team reads {needed}.")
        try:
            read = columns.read({known: _as_json(row[column]) for known, column in given.items()})
            "".join([*read.views, *read.shared, *read.choices]).encode()
        except BadRow as fault:
            raise UsageError(f"{name}: {fault}.") from fault
        except UnicodeEncodeError as error:
            raise UsageError(f"{name} holds a lone surrogate, which is no text. Decode it as UTF-8.") from error
        return read


def _names(columns: Names) -> Sequence[str]:
    return [columns] if isinstance(columns, str) else list(columns or [])


def _is_within(name: str, column: str) -> bool:
    return name == column or name.startswith(f"{column}.")


def _as_json(value: Any) -> object:
    """A cell as a file would hold it: with lists for tuples and arrays, and Python's numbers for NumPy's."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    return list(map(_as_json, value)) if isinstance(value, list | tuple) else value
