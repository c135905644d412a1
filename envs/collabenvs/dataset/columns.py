"""Which columns a game reads, and the row that they make."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from collabenvs.dataset.cells import BadRow, answers_of, cell_of, label, options_of, passages_of, text_of, view_of
from collabtrain import UsageError

SPLIT = "split"  # a column of this name assigns rows to splits
NONE = "none"  # in place of the answer column
_DECORATED_MARK = re.compile(r"\(?([A-Za-z]|\d+)(?:[.)]|\.0)")  # "(B)", "B.", and the 1.0 that pandas writes for 1
_REFERS_TO_OTHERS = re.compile(
    r"""\b(?:the|listed|options?|choices?|answers?|all|none|both)\ (?:of\ )?
        (?:above|below|preceding|previous|foregoing|following|former|latter)\b
    | \b(?:all|none|both|neither|either|any)\ of\ (?:these|those|them)\b
    | \b(?:options?|choices?|answers?)\ \(?[a-h1-9]\b
    | \b(?:first|second|last)\ (?:two|three|options?|choices?|answers?)\b
    | (?:^|\b(?:both|neither|either|only)\ )\(?[a-h]\)?(?:,\ ?|\ ?[&+/]\ ?|\ (?:and|n?or|but\ not)\ )\(?[a-h]\b
    | \b(?:both|neither|either)\ \(?[1-9]\)?\ (?:and|n?or)\ \(?[1-9]\b
    | ^\(?[1-9]\)?(?:,\ [1-9])*\ (?:and|&)\ \(?[1-9]\b
    | ^(?:only\ \(?[a-h]\)?|\(?[a-h]\)?\ only)\.?$
    | 以上""",
    re.VERBOSE | re.IGNORECASE,
)


class Row(NamedTuple):
    views: tuple[str, ...]  # one for each column, or the items of the one column
    shared: tuple[str, ...]
    choices: tuple[str, ...]
    answers: tuple[str, ...]  # with choices, the options that are right
    group: str
    labels: tuple[str, ...] = ()  # of choices that refer to each other, and so keep their order


@dataclass(frozen=True)
class Columns:
    """The labels of the columns that are read."""

    views: tuple[str, ...]
    answer: tuple[str, ...]  # the first of these that exists; none for rows with no answers
    shared: tuple[str, ...]
    choices: tuple[str, ...]
    group: tuple[str, ...]  # one, or none
    first_choice: int | str | None
    for_program: bool = False  # it gets cells as they are. If no column is named for it, all are `shared`.
    needs_answer: bool = True

    @property
    def used(self) -> tuple[str, ...]:
        return (*self.views, *self.answer[:1], *self.shared, *self.choices, *self.group)

    @property
    def aliases(self) -> str:
        """The column of other accepted answers, which need not exist."""
        return f"{self.answer[0]} aliases"

    def reads(self, column: str) -> bool:
        optional = (self.aliases, SPLIT) if self.answer else (SPLIT,)
        return any(_is_in(name, [column]) for name in (*self.used, *optional))

    def hides(self, column: str) -> bool:
        """Whether it may hold the answer."""
        return any(_is_in(name, [column]) or _is_in(f"{name} aliases", [column]) for name in self.answer)

    def among(self, header: Sequence[str]) -> Self:
        """With the answer column that this header has."""
        present = tuple(name for name in self.answer if _is_in(name, header))
        return replace(self, answer=(present or self.answer if self.needs_answer else present)[:1])

    def missing_from(self, header: Sequence[str]) -> list[str]:
        return [name for name in dict.fromkeys(self.among(header).used) if not _is_in(name, header)]

    def require(self, header: Sequence[str], source: str) -> Self:
        """As `among`, but refuses a header that lacks a column, or has it twice."""
        if missing := self.missing_from(header):
            shown = [repr(name[:40]) for name in header[:30]] + (["..."] if len(header) > 30 else [])
            unlabelled = " For rows with no answers, give --answer none." if set(missing) & set(self.answer) else ""
            if unlabelled and self.for_program:
                unlabelled = " For rows with no answers, give --scorer, or --judge and --rubric."
            raise UsageError(
                f"{source} has no column {' or '.join(map(repr, missing))}. Its columns are {', '.join(shown)}. Name "
                f"yours with --views and --answer, or in --game_args.{unlabelled}"
            )
        if not self.answer and _is_in(NONE, header) and NONE not in self.used:
            raise UsageError(
                f"{source} has a column called none, so --answer none is ambiguous. If that has the answers, give "
                """--game_args '{"answer": ["none"]}' instead. Otherwise rename it."""
            )
        found = self.among(header)
        if self.for_program and not (self.views or self.shared):
            told = {label(column) for column in header if not self.hides(column)} - {"", SPLIT}
            found = replace(found, shared=tuple(sorted(told)))
        for name in found.used:
            if len(alike := [column for column in header if label(column) == name]) > 1:
                raise UsageError(f"{source} has the columns {alike[0]!r} and {alike[1]!r}. Rename one.")
        return found

    def read(self, record: Mapping[str, Any]) -> Row:
        """`record` has labels for keys."""
        views = self._views(record)
        shared = tuple([self._shared(cell_of(record, name), name) for name in self.shared])
        answers = answers_of(cell_of(record, self.answer[0]), self.answer[0]) if self.answer else []
        if self.answer and not answers:
            raise BadRow(f"its {self.answer[0]!r} is empty")
        group = _filled(record, self.group[0]) if self.group else ""
        if not self.choices:
            if self.answer and record.get(self.aliases) not in (None, "[]"):
                answers += [alias for alias in answers_of(record[self.aliases], self.aliases) if alias not in answers]
            return Row(views, shared, (), tuple(answers), group)

        options, labels = self._options(record)
        right = tuple(self._right_option(answer, options, labels) for answer in answers)
        choices = tuple(dict.fromkeys(filter(None, options)))
        shown = _labels_to_show(options, labels)
        kept_labels = tuple(shown[options.index(choice)] for choice in choices) if shown else ()
        return Row(views, shared, choices, right, group, kept_labels)

    def _shared(self, cell: object, column: str) -> str:
        if self.for_program and not self.views and not isinstance(cell, str | None):
            return json.dumps(cell, default=repr, sort_keys=True)  # it only tells the row from others
        return view_of(cell, column)

    def _views(self, record: Mapping[str, Any]) -> tuple[str, ...]:
        if len(self.views) != 1:
            return tuple([_filled(record, name) for name in self.views])
        items = passages_of(cell_of(record, self.views[0]), self.views[0])
        if len(items) < 2:
            raise BadRow(f"its {self.views[0]!r} is the only view, so it must be a list of two items or more")
        if "" in items:
            raise BadRow(f"item {items.index('') + 1} of its {self.views[0]!r} is empty")
        return tuple(items)

    def _options(self, record: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        labels: list[str] = []
        if len(self.choices) > 1:
            options = [text_of(cell_of(record, name), name) for name in self.choices]
        else:
            options, labels = options_of(cell_of(record, self.choices[0]), self.choices[0])
        if len(set(options) - {""}) < 2:
            raise BadRow("""it needs two choices or more, in a list like ["yes", "no"] or in a column each""")
        return options, labels

    def _right_option(self, answer: str, options: Sequence[str], labels: Sequence[str]) -> str:
        first = self.first_choice
        by_label = dict(zip(map(str.upper, labels), options, strict=False))
        if option := by_label.get(answer.upper()):
            return option
        if first is None:
            if answer in options:
                return answer
            if alike := [option for option in options if option.casefold() == answer.casefold()]:
                return alike[0]
        if isinstance(first, int) or not labels:
            by_mark = dict(zip(_marks(first, len(options)), options, strict=True))
            if option := by_mark.get(answer.upper()):
                return option
        if marked := _DECORATED_MARK.fullmatch(answer):
            return self._right_option(marked[1], options, labels)
        hint = " (for answers that number them, set first_choice to 0 or 1)" if answer.isdigit() else ""
        raise BadRow(f"its answer {answer[:40]!r} is none of its choices{hint}")


def _is_in(name: str, header: Sequence[str]) -> bool:
    return any(name == column or name.startswith(f"{column}.") for column in map(label, header))


def _filled(record: Mapping[str, Any], column: str) -> str:
    if text := view_of(cell_of(record, column), column):
        return text
    raise BadRow(f"its {column!r} is empty")


def _marks(first: int | str | None, count: int) -> list[str]:
    if isinstance(first, int):
        return [str(first + place) for place in range(count)]
    return [chr(ord("A") + place) for place in range(count)]


def _labels_to_show(options: Sequence[str], labels: Sequence[str]) -> Sequence[str]:
    """None, unless an option such as "Both A and B" refers to others."""
    references = [found[0] for option in options if (found := _REFERS_TO_OTHERS.search(option))]
    if not references:
        return ()
    by_number = any(reference[-1].isdigit() for reference in references)
    return labels or _marks(1 if by_number else "A", len(options))
