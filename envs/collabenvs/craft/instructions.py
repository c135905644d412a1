"""What a director asks for, in its own frame: read from plain English, and written in it."""

import re
from typing import NamedTuple

from collabenvs.craft.notation import COLOUR
from collabtrain import Mention, find_mentions

PLACES = ("left", "middle", "right")
LAYERS = ("bottom", "second", "top")
DONE = "My wall is done"
MAX_READ = 2000  # characters, from a message's end

_CHANGE = "(?<!no )change|replace|swap|paint"
_VERB = re.compile(
    r"\b(?:(remov(?:e|ing)|take (?:off|away|down|out)|take(?= the [\w ]{1,40} (?:off|away|out)\b)|get rid of)"
    r"|(?<!\bthe )(?<!\bin )(?<!\bmy )(?<!\bthat )"
    rf"(?:put(?:ting)?|plac(?:e|ing)|add(?:ing)?|build(?= an? )|lay|stack|set|start with|{_CHANGE})"
    r"|needs?(?! to (?!be\b|have\b)))\b"
)
_NEW_COLOUR = re.compile(rf"\b(?:to|with|for|into) (?:be )?(?:an? )?(?:small |large )?(?:{COLOUR}|none)\b")
_SPAN = re.compile(r"\b(?:and|to|through)\b|[-/&+,]|^ $")
_REASON = re.compile(
    r"\b(?:so|because|since|which|to (?:match|complete|finish|fix|make|start|continue|keep|get|build)|(?:and )?then"
    r"|instead of|rather than|let me know|if (?:you can|possible))\b"
)
_OTHER_BLOCK = (
    rf"(?:the|that|my|this)(?: (?:existing|current|small|large|big|first))* (?:{COLOUR}(?: block| one)?|block|one)\b"
)
_LANDMARK = re.compile(
    r"\b(?:(?:right|directly|just|immediately) )?(?:on top of|above|atop|next to|beside|adjacent to"
    rf"|(?:to|on) the (?:left|right) of) {_OTHER_BLOCK}"
)
_IDIOM = re.compile(
    r"\bon top\b(?! layer| of)|(?:(?<=block )|(?<=one )|(?<=, ))right (?:in|at|on)\b|\bright (?:now|away|there|here)\b"
    r"|\bfirst[,.!?]*$"
)
_LAYER = re.compile(
    r"\b(?:(bottom|ground|first|base|lowest)|(second|middle(?=[ -](?:layer|row|level|left|right)))"
    r"|(top|third|topmost))\b"
)
_PLACE = re.compile(r"\b(?:(left(?:most)?)|(middle|cent(?:er|re))|(right(?:most)?))\b")
_UNSURE = re.compile(
    r"\b(?:not|never|no|or|if|next to|beside"
    r"|(?:left|right) of(?! (?:my|your|the) (?:wall|view|side|\w+ (?:layer|row))))\b|n't"
)
_THERE = re.compile(r"\b(?:there|it|that (?:spot|gap|space|position|slot))\b")
_DONE = re.compile(
    r"\b(?:my|your|the|our) (?:wall|side) (?:is|looks)(?: already| now)? (?:done|complete|finished|correct(?:ly)?)\b"
    r"|\bnothing (?:wrong|differs|(?:more |else |left )?to (?:do|change))\b"
    r"|\bdo nothing\b|\bleave (?:it|\w+ wall) as(?: it)? is\b"
)


class Instruction(NamedTuple):
    places: tuple[int, ...]  # two for a large block, and none to say that the wall is done
    colour: str | None = None  # None asks for the top block to be removed
    large: bool | None = None  # None where it was not said
    layer: int | None = None


def public_part(text: str) -> str:
    """The inside of `<message>` tags if there are any, and else all of it."""
    return re.split("</message>", re.split("<message>", text, flags=re.I)[-1], flags=re.I)[0].strip()


def read_instruction(text: str) -> Instruction | None:
    """The last request in a message. None unless it is plain: choices, conditions and negations are not read."""
    text = public_part(text)[-MAX_READ:]
    mentions = find_mentions(text, _VERB)
    requests = [mention for mention in mentions if mention.stance in ("meant", "concluded")]
    requests = requests or [mention for mention in mentions if mention.stance == "later"][:1]
    if not requests:
        done = not mentions and any(mention.stance != "denied" for mention in find_mentions(text, _DONE))
        return Instruction(()) if done else None
    *others, last = requests
    instruction = _requested(last)
    if instruction is None:
        return None
    for other in others:  # two in one sentence, for different places, are more than one move
        if other.after.endswith(last.after):
            places = _places(other.after.removesuffix(last.after))
            if places and places != instruction.places:
                return None
    return instruction


def _requested(request: Mention) -> Instruction | None:
    subject = re.split("[,:]", request.before)[-1] if request.match[0].startswith("need") else ""
    words = _IDIOM.sub("", _LANDMARK.sub(lambda found: f"|{found[0]}|", f"{subject} {_REASON.split(request.after)[0]}"))
    block, *landmarks = words.split("|")
    if _UNSURE.search(block) or _VERB.search(block):
        return None
    places, layers = _where(block)
    if landmarks:
        places, layers = _beside(places, layers, landmarks)
    elif not places and _THERE.search(block):  # it is where the message has just said
        said = re.split(r"[.!?;] ", request.match.string[: request.match.start()].rstrip(" .!?;"))[-1]
        places, said_layers = _where(_IDIOM.sub("", said))
        layers = layers or said_layers
    if len(layers) > 1 or places not in [(0,), (1,), (2,), (0, 1), (1, 2)]:
        return None
    if request.match[1]:
        return Instruction(places)
    if re.fullmatch(_CHANGE, request.match[0]):
        if new := _NEW_COLOUR.search(block):
            return Instruction(places, new[1])
        if request.match[0] != "paint":  # the colour that is named is the old one
            return None
    colours, sizes = set(re.findall(rf"\b{COLOUR}\b", block)), set(re.findall(r"\b(small|large|big|long)\b", block))
    large = sizes != {"small"} if sizes else None
    if len(colours) != 1 or len(sizes) > 1 or (large is not None and large != (len(places) == 2)):
        return None
    return Instruction(places, colours.pop(), large, layers[0] if layers else None)


def _where(words: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The places and the layers that are named."""
    return _places(words), _named(_LAYER, words)


def _places(words: str) -> tuple[int, ...]:
    """Two that are not joined, as in "the right block from the middle", name none."""
    words = _LAYER.sub("", words)
    places, found = _named(_PLACE, words), list(_PLACE.finditer(words))
    return places if len(places) < 2 or _SPAN.search(words[found[0].end() : found[-1].start()]) else ()


def _beside(
    places: tuple[int, ...], layers: tuple[int, ...], parts: list[str]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Fills in what is given only by another block. `parts` are the words for that block, and those after them."""
    relation, after = parts[0].strip(), parts[1]
    if len(parts) > 2 or _UNSURE.search(after):
        return (), ()
    # Up to a comma the words place that block, and after it ours.
    of_landmark, _, of_ours = after.partition(",")
    our_places, our_layers = _where(of_ours)
    places, layers = places or our_places, layers or our_layers
    near, level = _where(of_landmark)
    if re.search(r"top of|above|atop", relation):
        return places or near, layers or tuple(layer + 1 if layer == 0 else layer for layer in level if layer != 1)
    side = re.search(r"the (left|right) of", relation)
    if not places and side and near:
        places = (near[0] - 1,) if side[1] == "left" else (near[-1] + 1,)
    return places, layers or level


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
