"""Which option a reply names."""

import re
from collections import Counter
from collections.abc import Sequence

from collabenvs.dataset.columns import Row
from collabenvs.dataset.words import respelt, with_plain_numbers
from collabtrain import read_choice, unwrap

# These options are also the small words of any sentence. They count where no word follows, or one of these does.
_VERDICTS = "is|seems|because|since|as|and|or|nor|but"
_SMALL_WORDS = dict.fromkeys(["a", "i", "an", "it", "in", "on", "so", "me", "us", "am", "one", "all"], _VERDICTS)
_SMALL_WORDS["a"] = f"{_VERDICTS}|here"
_SMALL_WORDS["maybe"] = _VERDICTS
_SMALL_WORDS["no"] = f"{_VERDICTS}|it|he|she|they|there|that|this|the|i|we|you"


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
    holders = [choice for choice in choices if len(fragment) > 2 and re.search(phrase(fragment), _plain(choice))]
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


def phrase(text: str) -> str:
    """Neither inside a word nor inside a number: "5" is not in "-5", "1.5" or "5/8", nor "C" in "C++"."""
    start, end = r"(?<!\w)(?<!\w')", ""
    if len(text) == 1:  # as in "e.g.", "I'm" and "N/A"
        start, end = rf"{start}(?<!\w[./&])", r"(?!['./&]\w)"
    if text[0].isdigit():
        start = r"(?<![\w<>≤≥-])(?<!\d[^\w\s])(?<!\d\^-)"
    if text[-1].isdigit():
        end = r"(?![^\w\s]{1,2}\d)"
    return rf"{start}{re.escape(text)}(?![\w+#]){end}"


def _mention(option: str) -> str:
    """ "I have no idea" does not say "no", and "I need a hint" names neither "I" nor "A"."""
    if option not in _SMALL_WORDS:
        return phrase(option)
    return rf"{phrase(option)}(?!-\w| \(\w+\) \w| (?!(?:{_SMALL_WORDS[option]})\b)\w)"
