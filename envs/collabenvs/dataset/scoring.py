"""Scoring a final answer: by its words, by the option that it names, or by the user's function."""

import inspect
import numbers
import pkgutil
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from collabenvs.dataset.cells import BadRow
from collabenvs.dataset.columns import Row
from collabenvs.dataset.words import respelt, with_plain_numbers, words_of
from collabtrain import UsageError, read_choice, unwrap
from collabtrain.records.fingerprint import source_digest

_MARKER = r"\banswer\**(?: is\b\**:?|:)\**"
_BOX = re.compile(r"\\boxed ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
# These options are also the small words of any sentence. They count where no word follows, or one of these does.
_VERDICTS = "is|seems|because|since|as|and|or|nor|but"
_SMALL_WORDS = dict.fromkeys(["a", "i", "an", "it", "in", "on", "so", "me", "us", "am", "one", "all"], _VERDICTS)
_SMALL_WORDS["no"] = f"{_VERDICTS}|it|he|she|they|there|that|this|the|i|we|you"
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)\s+(?![a-z])|\n")  # but not after an initial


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
    return stated if keep_markup else _bare_answer(reply, lead_in)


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


def sentence_with(answer: str, text: str) -> str | None:
    """The first sentence of a text that holds the answer."""
    if not (found := re.search(_phrase(answer), text, re.IGNORECASE)):
        return None
    breaks = list(_SENTENCE_BREAK.finditer(text))
    start = max((gap.end() for gap in breaks if gap.end() <= found.start()), default=0)
    end = min((gap.start() for gap in breaks if gap.start() >= found.end()), default=len(text))
    return text[start:end]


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


def choice_of(reply: str, row: Row) -> str | None:
    """The option that a reply names, by its text or by the label that it was shown with."""
    if (choice := chosen(reply, row.choices)) or not row.labels:
        return choice
    return dict(zip(row.labels, row.choices, strict=True)).get(chosen(reply, row.labels) or "")


def chosen(reply: str, choices: Sequence[str]) -> str | None:
    """The one option that a reply names: in full, or else by a part that only that option has."""
    if reply in choices:  # options may differ in nothing but their case
        return reply
    for text in map(_plain, (reply.partition("\n")[0], reply)):
        for spell in (_whole, _parts):
            options = _by_spelling({choice: spell(choice) for choice in choices})
            # The longest comes first, so that "Mr. X's son" does not also name "Mr. X".
            pattern = "|".join(map(_mention, sorted(options, key=len, reverse=True)))
            if options and re.search(pattern, text):
                return read_choice(text, pattern, lambda found, options=options: options[found[0]])  # type: ignore[misc]
    fragment = _plain(reply)  # such as a reply that the token limit cut off
    holders = [choice for choice in choices if len(fragment) > 2 and re.search(_phrase(fragment), _plain(choice))]
    return holders[0] if len(holders) == 1 else None


def _plain(text: str) -> str:
    text = with_plain_numbers(unwrap(respelt(text)).casefold())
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
    """Neither inside a word nor inside a number: "5" is not in "-5", "1.5" or "5/8", nor "C" in "C++"."""
    if text[0].isdigit():
        start = r"(?<![\w<>≤≥-])(?<!\d[^\w\s])(?<!\d\^-)"
    else:
        start = r"(?<!\w)(?<!\w')" + (r"(?<!\w\.)" if len(text) == 1 else "")
    end = r"(?![^\w\s]{1,2}\d)" if text[-1].isdigit() else r"(?!['.]\w)" if len(text) == 1 else ""
    return rf"{start}{re.escape(text)}(?![\w+#]){end}"


def _mention(option: str) -> str:
    """ "I have no idea" does not say "no", and "I need a hint" names neither "I" nor "A"."""
    if option not in _SMALL_WORDS:
        return _phrase(option)
    return rf"{_phrase(option)}(?!-\w| (?!(?:{_SMALL_WORDS[option]})\b)\w)"


def _by_choice(reply: str, row: Row) -> tuple[float, float]:
    choice = choice_of(reply, row)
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
        try:
            value = function(reply=reply, answers=list(row.answers))
        except Exception as error:
            raise BadRow(f"the scorer {address} raised {error!r:.200} for the reply {reply!r:.60}") from error
        if not isinstance(value, numbers.Real | np.bool_) or not 0 <= float(value) <= 1:
            raise BadRow(f"the scorer {address} must return a number from 0 to 1, not {value!r:.60}")
        return (float(value),)

    return Scoring(("score",), score, source_digest(function))
