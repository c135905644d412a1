"""Which columns a game reads, and what one record's cells mean."""

import ast
import contextlib
import datetime
import decimal
import functools
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from collabtrain import UsageError

SPLIT = "split"  # a column of this name assigns rows to splits
_LISTED = re.compile(r"""\[\s*["'].*\]|\{\s*["'](text|answer_start|label)["'].*\}""", re.DOTALL)


class BadRow(Exception):
    """What is wrong with one row, as a sentence that goes on from the row's number."""


class Row(NamedTuple):
    views: tuple[str, ...]  # one for each column, or the items of the one column
    shared: tuple[str, ...]
    choices: tuple[str, ...]
    answers: tuple[str, ...]  # with choices, the options that are right
    group: str


@functools.lru_cache(maxsize=4096)
def label(column: str) -> str:
    """What a column is matched by, and called in prompts."""
    return re.sub(r"[\s_-]+", " ", column).strip().casefold()


@dataclass(frozen=True)
class Columns:
    """The labels of the columns that are read."""

    views: tuple[str, ...]
    answer: tuple[str, ...]  # the first of these that exists
    shared: tuple[str, ...]
    choices: tuple[str, ...]
    group: tuple[str, ...]  # one, or none
    first_choice: int | str | None

    @property
    def used(self) -> tuple[str, ...]:
        return (*self.views, self.answer[0], *self.shared, *self.choices, *self.group)

    def among(self, header: Sequence[str]) -> Self:
        """With the answer column that this header has."""
        labels = set(map(label, header))
        return replace(self, answer=(next((name for name in self.answer if name in labels), self.answer[0]),))

    def missing_from(self, header: Sequence[str]) -> list[str]:
        labels = set(map(label, header))
        return [name for name in dict.fromkeys(self.among(header).used) if name not in labels]

    def require(self, header: Sequence[str], source: str) -> Self:
        """As `among`, but refuses a header that lacks a column, or has it twice."""
        if missing := self.missing_from(header):
            shown = [repr(name[:40]) for name in header[:30]] + (["..."] if len(header) > 30 else [])
            raise UsageError(
                f"{source} has no column {' or '.join(map(repr, missing))}. Its columns are {', '.join(shown)}. Name "
                """yours in --game_args, as in '{"views": ["question", "context"], "answer": "answer"}'."""
            )
        found = self.among(header)
        for name in found.used:
            if len(alike := [column for column in header if label(column) == name]) > 1:
                raise UsageError(f"{source} has the columns {alike[0]!r} and {alike[1]!r}. Rename one.")
        return found

    def read(self, record: Mapping[str, Any]) -> Row:
        """`record` has labels for keys."""
        views = self._views(record)
        answers = tuple(filter(None, _items(record.get(self.answer[0]), self.answer[0])))
        if not answers:
            raise BadRow(f"its {self.answer[0]!r} is empty")
        choices: tuple[str, ...] = ()
        if self.choices:
            options = self._options(record)
            answers = tuple(self._right_option(answer, options) for answer in answers)
            choices = tuple(dict.fromkeys(filter(None, options)))
        group = _filled(record, self.group[0]) if self.group else ""
        return Row(views, tuple([_text(record.get(name), name) for name in self.shared]), choices, answers, group)

    def _views(self, record: Mapping[str, Any]) -> tuple[str, ...]:
        if len(self.views) > 1:
            return tuple([_filled(record, name) for name in self.views])
        items = _items(record.get(self.views[0]), self.views[0], always_list=True)
        if len(items) < 2:
            raise BadRow(f"its {self.views[0]!r} is the only view, so it must be a list of two items or more")
        if "" in items:
            raise BadRow(f"item {items.index('') + 1} of its {self.views[0]!r} is empty")
        return tuple(items)

    def _options(self, record: Mapping[str, Any]) -> list[str]:
        if len(self.choices) > 1:
            options = [_text(record.get(name), name) for name in self.choices]
        else:
            options = _items(record.get(self.choices[0]), self.choices[0], always_list=True)
        if len(set(options) - {""}) < 2:
            raise BadRow("""it needs two choices or more, in a list like ["yes", "no"] or in a column each""")
        return options

    def _right_option(self, answer: str, options: Sequence[str]) -> str:
        first = self.first_choice
        if first is None:
            if answer in options:
                return answer
            if alike := [option for option in options if option.casefold() == answer.casefold()]:
                return alike[0]
        if isinstance(first, int):
            marks = [str(first + place) for place in range(len(options))]
        else:
            marks = [chr(ord("A") + place) for place in range(len(options))]
        if option := dict(zip(marks, options, strict=True)).get(answer.upper()):
            return option
        hint = " (for answers that number them, set first_choice to 0 or 1)" if answer.isdigit() else ""
        raise BadRow(f"its answer {answer[:40]!r} is none of its choices{hint}")


def _filled(record: Mapping[str, Any], column: str) -> str:
    if text := _text(record.get(column), column):
        return text
    raise BadRow(f"its {column!r} is empty")


def _text(value: object, column: str) -> str:
    if isinstance(value, str):  # what looks the same must hash and tokenise the same
        text = value if value.isascii() else unicodedata.normalize("NFC", value).replace("\xa0", " ")
        return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).strip()
    if value is None or value != value:  # NaN is how tables leave a number out
        return ""
    if isinstance(value, list):
        return "\n".join(filter(None, (_text(item, column) for item in value)))
    if isinstance(value, dict):
        return "\n".join(f"{key}: {text}" for key, item in value.items() if (text := _text(item, column)))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, int | decimal.Decimal | datetime.date | datetime.time):
        return str(value).removesuffix(" 00:00:00")
    raise BadRow(f"its {column!r} holds {type(value).__name__}, and not text")


def _items(value: object, column: str, always_list: bool = False) -> list[str]:
    """The texts of a cell that may be one text, a list of them, or SQuAD's {"text": [...]}."""
    if isinstance(value, str):
        text = _text(value, column)
        if not (_LISTED.fullmatch(text) or (always_list and text.startswith("["))):
            return [text]
        value = _parsed(text, column)
    if isinstance(value, dict):
        parts = {label(str(key)): part for key, part in value.items()}
        if "text" not in parts:
            raise BadRow(f'its {column!r} is an object with no "text"')
        value = parts["text"]
    items = value if isinstance(value, list) else [value]
    return [_text(item.get("text", item) if isinstance(item, dict) else item, column) for item in items]


def _parsed(text: str, column: str) -> object:
    """A list in a CSV cell, as JSON or as Python prints it."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=str, parse_float=str)
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(text)
        if repr(value).replace(" ", "") == text.replace(" ", ""):  # NumPy's ['a' 'b'] would be read as ['ab']
            return value
    raise BadRow(f"""its {column!r} looks like a list, but is not valid JSON, such as ["a", "b"]""")
