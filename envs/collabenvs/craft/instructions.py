"""What a director asks for, in its own frame: read from plain English, and written in it."""

import re
from typing import NamedTuple

from collabenvs.craft.notation import COLOUR

PLACES = ("left", "middle", "right")
LAYERS = ("bottom", "second", "top")
DONE = "My wall is done"
MAX_READ = 2000  # characters, from a message's end

_VERB = re.compile(r"\b(?:(remove|take (?:off|away|down|out))|put|place|add|lay|stack|needs?)\b")
_SUPPORT = re.compile(rf"\b(?:on top of|above|next to|beside) (?:the|that|my) (?:small |large )?{COLOUR}\b|\bon top\b")
_LAYER = re.compile(r"\b(?:(bottom|ground|first)|(second|middle(?= (?:layer|row|level)))|(top|third))\b")
_PLACE = re.compile(r"\b(?:(left(?:most)?)|(middle|cent(?:er|re))|(right(?:most)?))\b")
_UNSURE = re.compile(
    r"\b(?:not|never|no|or|if|instead|(?:left|right) of (?!my (?:wall|view))|right (?:now|away))\b|n['\u2019]t"
)
_DONE = re.compile(r"\bmy (?:wall|side) (?:is|looks) (?:done|complete|finished|correct)\b")


class Instruction(NamedTuple):
    places: tuple[int, ...]  # two for a large block, and none to say that the wall is done
    colour: str | None = None  # None asks for the top block to be removed
    large: bool | None = None  # None where it was not said
    layer: int | None = None


def public_part(text: str) -> str:
    """The inside of `<message>` tags if there are any, and else all of it."""
    return re.split("</message>", re.split("<message>", text, flags=re.I)[-1], flags=re.I)[0].strip()


def read_instruction(text: str) -> Instruction | None:
    """The last request in a message. None unless it is plain: relative places, choices and negations are not read."""
    text = " ".join(public_part(text)[-MAX_READ:].lower().split())
    requests = [sentence for sentence in re.split(r"[.!?;]", text) if _VERB.search(sentence)]
    if not requests:
        return Instruction(()) if _DONE.search(text) else None
    if _UNSURE.search(requests[-1]):
        return None
    words = _SUPPORT.sub("", requests[-1])
    removing = {bool(verb) for verb in _VERB.findall(words)}
    colours, sizes = set(re.findall(rf"\b{COLOUR}\b", words)), set(re.findall(r"\b(small|large|big|long)\b", words))
    layers, places = _named(_LAYER, words), _named(_PLACE, _LAYER.sub("", words))
    if len(removing) > 1 or max(len(sizes), len(layers)) > 1 or places not in [(0,), (1,), (2,), (0, 1), (1, 2)]:
        return None
    if removing == {True}:
        return Instruction(places)
    large = sizes != {"small"} if sizes else None
    if len(colours) != 1 or (large is not None and large != (len(places) == 2)):
        return None
    return Instruction(places, colours.pop(), large, layers[0] if layers else None)


def _named(choices: re.Pattern[str], words: str) -> tuple[int, ...]:
    """Which of a pattern's groups occur."""
    return tuple(sorted({(found.lastindex or 1) - 1 for found in choices.finditer(words)}))


def sentence(instruction: Instruction) -> str:
    where = " and ".join(PLACES[place] for place in instruction.places)
    if not where:
        return DONE
    if instruction.colour is None:
        return f"Remove the highest block on my {where}"
    if instruction.layer is None:
        return f"My {where} needs {instruction.colour}"
    size = "large" if instruction.large else "small"
    return f"Put a {size} {instruction.colour} block on my {where}, in the {LAYERS[instruction.layer]} layer"
