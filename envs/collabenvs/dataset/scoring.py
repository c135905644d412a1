"""Scoring a final answer: by its words, by the option that it names, or by the user's function."""

import inspect
import numbers
import pkgutil
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from collabenvs.dataset.cells import BadRow
from collabenvs.dataset.choices import choice_of
from collabenvs.dataset.columns import Row
from collabenvs.dataset.words import respelt, words_of
from collabtrain import UsageError, unwrap
from collabtrain.records.fingerprint import source_digest

_MARKER = r"\banswer\**(?: is\b\**:?|:)\**"
_BOX = re.compile(r"\\boxed ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")


class Scoring(NamedTuple):
    names: tuple[str, ...]  # the first is the metric
    score: Callable[[str, Row], tuple[float, ...]]
    digest: str | None = None  # of a user's source


def read_answer(reply: str, row: Row, lead_in: str, keep_markup: bool = False) -> str:
    """What a final message gives as its answer."""
    whole = reply.strip()
    rest = whole.removeprefix(lead_in).strip()
    stated = stated_answer(whole, lead_in)
    # A key or an option may itself look like markup, a greeting or a lead-in.
    for text in (whole, rest.removesuffix("."), rest, stated):
        if text in row.answers or text in row.choices:
            return text
    if keep_markup:
        return stated
    alike = [key for key in row.answers if _loosely(key) == _loosely(stated)]
    if alike and not row.choices:  # options may differ in nothing but their case
        return alike[0]
    return _bare_answer(reply, lead_in)


def _loosely(text: str) -> str:
    return text.casefold().rstrip(".!") or text


def stated_answer(reply: str, lead_in: str) -> str:
    """What follows the last "answer is", "Answer:" or `lead_in`, without a full stop. Otherwise the whole reply."""
    markers = _MARKER + (rf"|^\s*{re.escape(lead_in)}" if lead_in else "")
    *before, stated = re.split(markers, reply, flags=re.IGNORECASE)
    return stated.strip().removesuffix(".") if before else reply.strip()


def _bare_answer(reply: str, lead_in: str) -> str:
    """The last box or stated answer, without its wrapping."""
    if not re.search(_MARKER, reply.rpartition("\\boxed")[2], re.IGNORECASE):
        reply = _BOX.sub(r"<answer>\1</answer>", reply)  # `unwrap` keeps the last of these outside any reasoning
    return stated_answer(unwrap(respelt(reply)), lead_in)


def _by_words(reply: str, row: Row) -> tuple[float, float, float]:
    # A key that is a whole message, such as "The answer is 42.", is read as a reply is.
    messages = [key for key in row.answers if _BOX.search(key) or re.search(_MARKER, key, re.IGNORECASE)]
    keys = [*row.answers, *(_bare_answer(message, "") for message in messages)]
    words = words_of(reply)
    said = words.tokens
    accepted = [key.tokens for key in map(words_of, keys) if key.tokens and not key.contradicts(words)]
    f1s = [2 * (Counter(said) & Counter(key)).total() / (len(said) + len(key)) for key in accepted]
    contains = any(f" {' '.join(key)} " in f" {' '.join(said)} " for key in accepted)
    return max(f1s, default=0.0), float(said in accepted), float(contains)


def _by_choice(reply: str, row: Row) -> tuple[float, float]:
    choice = choice_of(reply, row)
    return float(choice in row.answers), float(choice is not None)


BY_WORDS = Scoring(("f1", "exact_match", "contains_answer"), _by_words)
BY_CHOICE = Scoring(("correct", "named_one_choice"), _by_choice)


def as_agreement(scoring: Scoring) -> Scoring:
    """Against a teacher's answers, no score may pass for accuracy."""
    others = {"exact_match": "exact_agreement", "contains_answer": "contains_teacher_answer"}
    return scoring._replace(names=("agreement", *(others.get(name, name) for name in scoring.names[1:])))


def by_function(address: str) -> Scoring:
    """The function is called by keywords, so that a downloaded adapter's settings cannot run just any function."""
    try:
        function = pkgutil.resolve_name(address)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"Cannot load the scorer {address}: {error}. Name it as module:function, on PYTHONPATH."
        ) from error
    try:
        inspect.signature(function).bind(reply="", answers=[])
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"The scorer {address} must be a function of `reply` and `answers`, by those names."
        ) from error

    def score(reply: str, row: Row) -> tuple[float]:
        return (checked_score(function, address, reply=reply, answers=list(row.answers)),)

    return Scoring(("score",), score, source_digest(function))


def checked_score(function: Callable[..., object], address: str, **keywords: object) -> float:
    try:
        value = function(**keywords)
    except Exception as error:
        for_reply = f" for the reply {keywords['reply']!r:.60}" if "reply" in keywords else ""
        raise BadRow(f"the scorer {address} raised {error!r:.200}{for_reply}") from error
    if not isinstance(value, numbers.Real | np.bool_) or not 0 <= float(value) <= 1:
        raise BadRow(f"the scorer {address} must return a number from 0 to 1, not {value!r:.60}")
    return float(value)
