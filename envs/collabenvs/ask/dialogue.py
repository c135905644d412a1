"""Notes as sentences, and reading the words that a message names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from collabenvs.ask.words import LOOKS, PEOPLE, PLACES, THINGS, Vocabulary
from collabtrain import find_mentions


class Hop(NamedTuple):
    """A kind of note."""

    source: Vocabulary
    target: Vocabulary
    sentence: str
    question: str  # how the scripts ask for it

    def claims(self, text: str) -> list[tuple[str, str]]:
        """The source and target, in lower case, of each such sentence about one of the game's words."""
        sources = "|".join(self.source.words)
        pattern = self.sentence.rstrip(".").format(source=f"(?P<source>{sources})", target=r"(?P<target>\w+)")
        found = re.finditer(rf"\b(?!who\b){pattern}\b(?!\s*\?)", text, re.IGNORECASE)  # a question claims nothing
        return [(claim["source"].lower(), claim["target"].lower()) for claim in found]


THING_IN_PLACE = Hop(THINGS, PLACES, "The {source} is in the {target}.", "Where is the {source}?")
THING_WITH_PERSON = Hop(THINGS, PEOPLE, "{target} has the {source}.", "Who has the {source}?")
PERSON_IN_PLACE = Hop(PEOPLE, PLACES, "{source} is in the {target}.", "Where is {source}?")
THING_FOR_PERSON = Hop(THINGS, PEOPLE, "The {source} is for {target}.", "Where is the {source}?")
PERSON_WANTS_LOOK = Hop(PEOPLE, LOOKS, "{source} wants the {target} one.", "Which one does {source} want?")
LOOK_IN_PLACE = Hop(LOOKS, PLACES, "The {source} one is in the {target}.", "Where is the {source} one?")


class Note(NamedTuple):
    hop: int
    source: str
    target: str


class Briefing(NamedTuple):
    """What a seat is told."""

    thing: str | None  # the one asked for
    notes: tuple[Note, ...]
    hops: tuple[Hop, ...]
    messages: int  # in the whole episode

    def sentence(self, note: Note) -> str:
        return self.hops[note.hop].sentence.format(source=note.source, target=note.target)


def chain(thing: str, notes: Sequence[Note]) -> list[Note]:
    """The notes that lead on from a thing, as far as they go. Notes come in the order of their hops."""
    found: list[Note] = []
    for note in notes:
        if note.source == (found[-1].target if found else thing):
            found.append(note)
    return found


def named(vocabulary: Vocabulary, text: str) -> list[str]:
    """The distinct words of a kind in a text."""
    said = set(re.findall(r"[^\W\d_]+", text.casefold()))
    return [word for word in vocabulary.words if word.casefold() in said]


def asserted(vocabulary: Vocabulary, text: str) -> list[str]:
    """Those of them that the text does not deny or take back."""
    mentions = find_mentions(text, rf"\b(?:{'|'.join(vocabulary.words).lower()})\b")
    return named(vocabulary, " ".join(mention.match[0] for mention in mentions if mention.stance != "denied"))


def answer(thing: str, place: str) -> str:
    return THING_IN_PLACE.sentence.format(source=thing, target=place)
