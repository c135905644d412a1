"""Quotes: pieces of what a speaker knows, which it could send as they are."""

import re
from collections.abc import Callable, Iterator, Sequence

MOST = 6  # each costs the twin a pass, so a long view offers only its likeliest

# After an initial, or before a small letter, a full stop ends no sentence.
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)\s+(?![a-z])|(?<=[。！？।؟])|\n")
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")  # some scripts have no spaces

Length = Callable[[str], int]  # of a message, in tokens


def one_line(text: str) -> str:
    return " ".join(text.split())


def sentences(text: str) -> list[str]:
    return [sentence for sentence in map(one_line, _SENTENCE_BREAK.split(text)) if sentence]


def words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def likeliest(known: Sequence[str], clues: str, limit: int, length: Length) -> list[str]:
    """Of these sentences, in windows where they are over `limit`, those that share the rarest words with `clues`."""
    pieces = list(dict.fromkeys(piece for sentence in known for piece in _windows(sentence, limit, length)))
    wanted = words(clues)
    shared = {piece: words(piece) & wanted for piece in pieces}
    rarity = {word: 1 / sum(word in found for found in shared.values()) for word in set().union(*shared.values())}
    return sorted(pieces, key=lambda piece: -sum(sorted(rarity[word] for word in shared[piece])))[:MOST]


def _windows(sentence: str, limit: int, length: Length) -> Iterator[str]:
    """The sentence if it fits, and otherwise windows that overlap by half."""
    if length(sentence) <= limit:
        yield sentence
        return
    separator = " " if " " in sentence else ""
    parts = sentence.split() if separator else list(sentence)
    if len(parts) == 1:
        return
    size = max(1, min(len(parts) - 1, len(parts) * limit // length(sentence) - 1))
    for start in (*range(0, len(parts) - size, max(1, size // 2)), len(parts) - size):
        yield from _windows(separator.join(parts[start : start + size]), limit, length)
