"""The settings of the dataset game: checking them, and loading the rows that they name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from collabenvs.dataset.cells import label
from collabenvs.dataset.columns import NONE, Columns
from collabenvs.dataset.splits import SPLITS, Division
from collabtrain import Game, UsageError

if TYPE_CHECKING:
    from collabenvs.dataset.stock import Stock

MAX_SEATS = 16
MAX_MESSAGES = 200
TEACHER_ROWS = {"train": 2000, "validation": 200, "test": 500}
BY_CONTEXT = "auto"  # in place of a column, as the setting `group`
ANSWERS = ("answer", "answers", "answerkey", "answer key")

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class DatasetSettings(Game):
    """docs/your-task.md describes each."""

    dataset_name: str = ""
    dataset_config: str | None = None
    views: Names = ("question", "context")
    answer: Names = None  # "none" for a teacher's answers
    shared: Names = None
    choices: Names = None
    group: str | None = BY_CONTEXT
    delimiter: str | None = None
    seats: int = None  # type: ignore[assignment]  # once built, how many play, as in every game
    messages: int | None = None
    first_choice: int | str | None = None
    scorer: str | None = None
    validation_share: float | None = None
    test_share: float = 0.2
    max_bytes: int | None = None
    skip_bad_rows: bool = False
    data_hash: str | None = None
    dataset_revision: str | None = None
    field: str | None = None
    splits: Mapping[str, Names] | None = None
    scorer_digest: str | None = None  # only recorded, so that a folder's job is told from one with an edited scorer
    teacher: Any = None  # any player. It is never recorded, so that no stored file can have one called.
    teacher_rows: Mapping[str, int] | None = None
    # A job with no labels records these three. It then gets the same answers again, and true ones the same splits.
    labelled_by: str | None = None
    teacher_answers: str | None = None
    splits_ignore_answers: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.dataset_name, os.PathLike):
            object.__setattr__(self, "dataset_name", os.fspath(self.dataset_name))
        for setting in fields(self):
            value = getattr(self, setting.name) if setting.name in DatasetSettings.__annotations__ else None
            if setting.type in (str, str | None) and not isinstance(value, str | None):
                raise UsageError(f"The setting {setting.name} of dataset must be text, not {value!r:.60}.")
        if not self.dataset_name:
            raise UsageError("Name the rows with --dataset_name: a file of them, a folder or a Hub id.")
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise UsageError(
                f'The delimiter must be one ASCII character, such as ";" or "\\t", not {self.delimiter!r}.'
            )
        if self.first_choice is not None and (repr(self.first_choice) not in ("0", "1", "'A'") or not self.choices):
            raise UsageError('first_choice goes with choices, and says what answers call the first: 0, 1 or "A".')
        if not self._is_unlabelled and (self.teacher is not None or self.teacher_rows is not None):
            raise UsageError("A teacher labels rows that have no answers. Add --answer none, or leave out --teacher.")
        if self.validation_share is not None:
            self.check_range("validation_share", 0.0, 0.5)
        self.check_range("test_share", 0.0, 0.5)
        for name, low, high in (("seats", 2, MAX_SEATS), ("messages", 2, MAX_MESSAGES), ("max_bytes", 1, 1 << 40)):
            if getattr(self, name) is not None:
                self.check_range(name, low, high)

    @property
    def _is_unlabelled(self) -> bool:
        return isinstance(self.answer, str) and label(self.answer) == NONE

    def _teacher_limits(self) -> dict[str, int]:
        given = {} if self.teacher_rows is None else self.teacher_rows
        is_by_split = isinstance(given, Mapping) and given.keys() <= TEACHER_ROWS.keys()
        if not is_by_split or not all(type(count) is int and count >= 0 for count in given.values()):
            raise UsageError("""teacher_rows gives the most rows of each split to label, as in {"train": 5000}.""")
        return {**TEACHER_ROWS, **given}

    @cached_property
    def _columns(self) -> Columns:
        views, shared, choices = (self._labels(name) for name in ("views", "shared", "choices"))
        if len(self._labels("answer")) > 1:
            raise UsageError("The setting answer of dataset names one column.")
        answer = () if self._is_unlabelled else self._labels("answer") or ANSWERS
        if not 1 <= len(views) <= MAX_SEATS:
            raise UsageError(f"views takes a column for each of 2 to {MAX_SEATS} seats, or one column of lists.")
        told = [*views, *shared, *answer[:1]]
        if twice := [name for name in told if told.count(name) > 1]:
            raise UsageError(f"The column {twice[0]!r} is named twice among views, shared and answer. Name it once.")
        for name in (*views, *shared):
            if answer and answer[0].startswith(f"{name}."):
                raise UsageError(f'A seat would read the answer within {name!r}. Name its part, as in "{name}.KEY".')
        group = () if self.group == BY_CONTEXT else self._labels("group")
        return Columns(views, answer, shared, choices, group, self.first_choice)

    def _chosen_splits(self) -> tuple[tuple[str, int], ...]:
        fault = UsageError(
            """The setting splits gives the data's names for train, validation or test, each name once, as in """
            """{"train": "train_sft", "test": ["test_matched", "test_mismatched"]}."""
        )
        if not isinstance(self.splits, Mapping | None):
            raise fault
        chosen: dict[str, int] = {}
        for split, value in (self.splits or {}).items():
            for name in value if isinstance(value, list | tuple) else [value]:
                if split not in SPLITS or not isinstance(name, str | int) or str(name) in chosen:
                    raise fault
                chosen[str(name)] = SPLITS.index(split)
        return tuple(chosen.items())

    def _labels(self, setting: str) -> tuple[str, ...]:
        value = getattr(self, setting)
        names = [value] if isinstance(value, str) else [] if value is None else value
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) and label(name) for name in names):
            raise UsageError(f"The setting {setting} of dataset must be a column's name or a list of them.")
        return tuple(map(label, names))

    def _table_size(self, most_views: int) -> int:
        if len(self._columns.views) > 1 and self.seats not in (None, most_views):
            raise UsageError(f"views names a column for each of {most_views} seats. Leave out the setting seats.")
        seats = self.seats or most_views
        if seats > most_views:
            raise UsageError(f"No row has more than {most_views} items to deal. Set seats to that or fewer.")
        if seats > MAX_SEATS:
            raise UsageError(f"A row has {most_views} items. Set seats, from 2 to {MAX_SEATS}, to deal them among.")
        if (self.messages or seats) < seats:
            raise UsageError(f"messages must be at least {seats}, so that every seat speaks, not {self.messages}.")
        return seats

    def _load_stock(self) -> "Stock":
        # `datasets` is slow to import.
        from collabenvs.dataset.sources import Source
        from collabenvs.dataset.stock import load_stock

        origin = (self.dataset_name, self.dataset_config, self.dataset_revision)
        shares = (self.validation_share, self.test_share)
        division = Division(self._chosen_splits(), *shares, self.group == BY_CONTEXT, self.splits_ignore_answers)
        layout = (self.delimiter, self.field, self._columns)
        stock = load_stock(Source(*origin, *layout, division, self.max_bytes, self.skip_bad_rows))
        if self.data_hash not in (None, stock.hash):
            raise UsageError(
                f"{self.dataset_name} is not the data that was recorded: its rows or splits differ (data_hash "
                f"{stock.hash}, not {self.data_hash}). Restore the data, its settings and the release of "
                "collabtrain that read it, or start a new job."
            )
        return stock
