"""Answers for rows that have none: what a teacher says when it sees every view."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collabenvs.dataset import asking, scoring
from collabenvs.dataset.choices import choice_of
from collabenvs.dataset.columns import Row
from collabtrain import Request, UsageError
from collabtrain.players.loading import PlayerLike
from collabtrain.records import answers
from collabtrain.terminal import say

if TYPE_CHECKING:  # `datasets` is slow to import
    from collabenvs.dataset.stock import Stock

MOST_WORDS = 24  # of an answer "in a few words"
_SENTENCE_END = re.compile(  # but not after an initial or a title
    r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|Mt|vs))(?<!\bMrs)(?<!\bProf)(?<!\.[a-z])[.!?]\s+(?=[A-Z])|\n"
)
_REFUSAL = re.compile(
    r"""^(?:sorry,|unfortunately,|as\ an\ ai\b|i\ apologi[sz]e)
    | ^i(?:'m|\ am)\ (?:sorry,|sorry\ but|unable|not\ (?:able|sure))
    | \bi\ (?:cannot|can't|won't|do\ not|don't)\ (?:know|have|answer|help|assist|provide|determine|find|say|tell)\b
    | ^(?:it\ is\ )?not\ (?:\w+ly\ )?(?:mentioned|provided|stated|specified|given)\b
    | ^(?:it\ )?cannot\ be\ (?:determined|answered)
    | \b(?:context|text|passage)(?:\ provided)?\ (?:does\ not|doesn't)\ (?:say|mention|provide|state|specify|contain)
    | \b(?:not\ enough|insufficient)\ information\b""",
    re.VERBOSE | re.IGNORECASE,
)


class Labelled(NamedTuple):
    name: str  # the hash that it is stored under
    teacher: str
    answers: dict[int, str]  # by the row's key
    dropped: dict[str, int]  # how many rows have none, by cause


@dataclass(frozen=True, eq=False)
class Labelling:
    """Nobody is asked before an answer is needed, and nobody but a `teacher` whom the user has named."""

    stock: "Stock"
    limits: Mapping[str, int]  # the most rows of each split
    teacher: PlayerLike | None
    recorded_teacher: str | None
    recorded_name: str | None
    request_for: Callable[[int], Request]
    lead_in: str
    keep_markup: bool

    def chosen(self, split: str) -> np.ndarray:
        """The numbers of the rows that the teacher is given. Rows are in the order of a hash, so these are a sample."""
        if split == "all":
            return np.sort(np.concatenate([self.chosen(name) for name in self.limits]))
        return self.stock.by_split[split][: self.limits[split]]

    @cached_property
    def done(self) -> Labelled:
        name = self.recorded_name or ""
        if self.teacher is not None and name and asking.name_of(self.teacher) != self.recorded_teacher:
            raise UsageError(
                f"This job's rows were labelled by {self.recorded_teacher}, not {asking.name_of(self.teacher)}. "
                "Leave out --teacher, or start a new job."
            )
        record = answers.load(name)
        if record is None or record["rows"] != self._rows_named():
            record = self._label(self._named_teacher(is_stored=record is not None))
            name = answers.save(record)
            if self.recorded_name not in (None, name):
                raise UsageError(
                    f"The teacher's answers are not those that this job began with. Restore its {answers.FILE} "
                    "and its teacher_rows, or start a new job."
                )
        by_key = {int(key, 16): answer for key, answer in record["answers"].items()}
        return Labelled(name, record["teacher"], by_key, record["dropped"])

    @property
    def note(self) -> str:
        done = self.done
        note = f"The answers are model-labelled, by {done.teacher}, so scores are agreement with it and not accuracy."
        return f"{note} {_tally(len(done.answers), done.dropped)}"

    def _rows_named(self) -> dict[str, Any]:
        return {"data_hash": self.stock.hash} | {split: len(self.chosen(split)) for split in self.limits}

    def _named_teacher(self, is_stored: bool) -> PlayerLike:
        if self.teacher is not None:
            return self.teacher
        fix = "Name a teacher with --teacher, or the column of true answers with --answer."
        if not self.recorded_teacher:
            raise UsageError(f"With --answer none, the rows need a teacher's answers. {fix}")
        cause = "are for other rows" if is_stored else f"are not on this machine (a run keeps them in {answers.FILE})"
        raise UsageError(f"The answers that {self.recorded_teacher} gave {cause}. {fix}")

    def _label(self, teacher: PlayerLike) -> dict[str, Any]:
        keys = self.stock.keys[self.chosen("all")].tolist()
        if len(keys) < len(self.stock.keys):
            say(f"The teacher gets {len(keys)} of {len(self.stock.keys)} rows, as teacher_rows allows.")
        replies = asking.replies_of(teacher, list(map(self.request_for, keys)), self.lead_in)
        found: dict[str, str] = {}
        dropped: Counter[str] = Counter()
        for key, reply in zip(keys, replies, strict=True):
            answer, fault = answer_in(reply, self.stock.row(key), self.lead_in, self.keep_markup)
            if fault:
                dropped[fault] += 1
            else:
                found[f"{key:016x}"] = answer
        name, tally = asking.name_of(teacher), _tally(len(found), dropped)
        if not found:
            raise UsageError(f"The teacher, {name}, gave no usable answer. {tally} Name another --teacher.")
        say(tally)
        return {"teacher": name, "rows": self._rows_named(), "answers": found, "dropped": dict(dropped)}


def answer_in(reply: asking.Reply, row: Row, lead_in: str, keep_markup: bool = False) -> tuple[str, str]:
    """The answer in a teacher's reply, or else why there is none."""
    if reply.fault:
        return "", reply.fault
    stated = scoring.read_answer(reply.text, row, lead_in, keep_markup)
    answer, *rest = _SENTENCE_END.split(stated.strip(), maxsplit=1)
    if answer not in row.choices and _REFUSAL.search(answer.replace("’", "'")):
        return "", "refused"
    if not answer.strip(" ."):
        return "", "empty"
    if row.choices:
        choice = choice_of(stated, row) or choice_of(answer, row)
        return (choice, "") if choice else ("", "naming no one choice")
    # An explanation may follow a stated answer. Where none was stated, any sentence might hold it.
    is_stated = scoring.stated_answer(reply.text, lead_in) != reply.text.strip()
    if (rest and not is_stated) or len(answer.split()) > MOST_WORDS:
        return "", "rambling"
    if rest:
        answer = scoring.read_answer(answer, row, lead_in, keep_markup)  # its own wrapping
    return answer.strip().removesuffix("."), ""


def _tally(kept: int, dropped: Mapping[str, int]) -> str:
    causes = ", ".join(f"{count} {cause}" for cause, count in sorted(dropped.items()))
    return f"Rows labelled: {kept}." + (f" Left out for their replies: {causes}." if dropped else "")
