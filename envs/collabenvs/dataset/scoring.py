"""Scoring a final answer: by its words, by the option that it names, or by the user's function."""

import inspect
import numbers
import pkgutil
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from collabenvs.dataset.columns import Row
from collabtrain import UsageError, read_choice, unwrap

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)\s+(?![a-z])|\n")  # but not after an initial


class Scoring(NamedTuple):
    names: tuple[str, ...]  # the first is the metric
    score: Callable[[str, Row], tuple[float, ...]]


def stated_answer(reply: str, lead_in: str) -> str:
    """What follows the last "answer is", "Answer:" or `lead_in`, without a full stop. Otherwise the whole reply."""
    markers = r"\banswer\**(?: is\b\**:?|:)\**" + (rf"|^\s*{re.escape(lead_in)}" if lead_in else "")
    *before, stated = re.split(markers, reply, flags=re.IGNORECASE)
    return stated.strip().removesuffix(".") if before else reply.strip()


def sentence_with(answer: str, text: str) -> str | None:
    """The first sentence of a text that holds the answer."""
    if not (found := re.search(_phrase(answer), text, re.IGNORECASE)):
        return None
    breaks = list(_SENTENCE_BREAK.finditer(text))
    start = max((gap.end() for gap in breaks if gap.end() <= found.start()), default=0)
    end = min((gap.start() for gap in breaks if gap.start() >= found.end()), default=len(text))
    return text[start:end]


def _words(text: str) -> list[str]:
    """As SQuAD counts them: in lower case, with no punctuation or articles. A text of those alone keeps them."""
    text = unicodedata.normalize("NFC", text).lower()
    bare = text.translate(_NO_PUNCTUATION)
    return re.sub(r"\b(a|an|the)\b", " ", bare).split() or bare.split() or text.split()


def _by_words(reply: str, row: Row) -> tuple[float, float, float]:
    said = _words(reply)
    accepted = list(map(_words, row.answers))
    f1 = max(2 * (Counter(said) & Counter(words)).total() / (len(said) + len(words)) for words in accepted)
    contains = any(f" {' '.join(words)} " in f" {' '.join(said)} " for words in accepted)
    return f1, float(said in accepted), float(contains)


def chosen(reply: str, choices: Sequence[str]) -> str | None:
    """The one option that a reply names: in full, or else by a part that only that option has."""
    if reply in choices:  # options may differ in nothing but their case
        return reply
    for text in map(_plain, (reply.partition("\n")[0], reply)):
        for spell in (_whole, _parts):
            options = _by_spelling({choice: spell(choice) for choice in choices})
            # The longest comes first, so that "Mr. X's son" does not also name "Mr. X".
            pattern = "|".join(map(_phrase, sorted(options, key=len, reverse=True)))
            if options and re.search(pattern, text):
                return read_choice(text, pattern, lambda found, options=options: options[found[0]])  # type: ignore[misc]
    fragment = _plain(reply)  # such as a reply that the token limit cut off
    holders = [choice for choice in choices if len(fragment) > 2 and re.search(_phrase(fragment), _plain(choice))]
    return holders[0] if len(holders) == 1 else None


def _plain(text: str) -> str:
    text = unwrap(unicodedata.normalize("NFC", text)).casefold()
    return " ".join(text.split()).rstrip(".") or text


def _whole(choice: str) -> set[str]:
    return {_plain(choice)}


def _parts(choice: str) -> set[str]:
    """ "Route C (Old Road)" is also "Route C" and "Old Road"."""
    parts = (_plain(part).removeprefix("the ") for part in re.split(r"[()]|: ", choice))
    return {part for part in parts if len(part.strip()) > 2}


def _by_spelling(spellings: dict[str, set[str]]) -> dict[str, str]:
    """The option of each spelling that only one has."""
    owners = Counter(spelling for known in spellings.values() for spelling in known)
    return {spelling: choice for choice, known in spellings.items() for spelling in known if owners[spelling] == 1}


def _phrase(text: str) -> str:
    """Neither inside a word nor inside a number: "5" is not in "-5", "1.5" or "5,000"."""
    sign = "(?<!-)" if text[0].isdigit() else ""
    return rf"(?<!\w)(?<!\d[.,]){sign}{re.escape(text)}(?!\w|[.,]\d)"


def _by_choice(reply: str, row: Row) -> tuple[float, float]:
    choice = chosen(reply, row.choices)
    return float(choice in row.answers), float(choice is not None)


BY_WORDS = Scoring(("f1", "exact_match", "contains_answer"), _by_words)
BY_CHOICE = Scoring(("correct", "named_one_choice"), _by_choice)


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
        value = function(reply=reply, answers=list(row.answers))
        if not isinstance(value, numbers.Real | np.bool_) or not 0 <= float(value) <= 1:
            raise UsageError(f"The scorer {address} must return a number from 0 to 1, not {value!r:.60}.")
        return (float(value),)

    return Scoring(("score",), score)
