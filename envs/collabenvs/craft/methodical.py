"""A script for `build` that decides one thing at a time, aloud, as demonstrations for a small model."""

import random
import re
from collections.abc import Mapping, Sequence

from collabenvs.craft.board import WALLS, is_large
from collabenvs.craft.instructions import LAYERS, PLACES, Instruction
from collabenvs.craft.notation import COLOUR, cell_name, code_of, colour_of, long_form
from collabenvs.craft.scripts import STUCK, this_turn
from collabenvs.craft.views import Sight, Wall, Yard, layer_text
from collabtrain import Message

# Directors and their places. Every large block covers a middle, so the corners that are then left hold small ones.
ORDER = ((1, 1), (2, 1), (3, 1), (1, 0), (1, 2), (3, 0), (3, 2))

_FACE = f"(small|large) {COLOUR}"
_REPORT = re.compile(rf"({'|'.join(LAYERS)}) layer: {_FACE}, {_FACE}, {_FACE}")

Layers = Mapping[tuple[int, int], Sequence[int]]  # codes by place, for a director and a layer


def command(yard: Yard, known: Layers) -> str:
    """Counts the stacks up to the lowest, repeats its wall's layer, and fills the slot. It never mends a mistake."""
    cells = [int(WALLS[director - 1, place]) for director, place in ORDER]
    heights = [len(yard.stacks[cell]) for cell in cells]
    layer = min(heights)
    lowest = heights.index(layer)
    director, place = ORDER[lowest]
    if not (codes := known.get((director, layer))):
        return STUCK
    large = is_large(codes[place])
    halves = [other for other in range(3) if other != place and large and is_large(codes[other])]
    move = yard.placement(director, Instruction((place, *halves[:1]), colour_of(codes[place]), large, layer))
    counted = cells[: lowest + 1] if lowest else cells  # a new layer is due only once all the stacks are counted
    counts = " ".join(f"{cell_name(cell)}={len(yard.stacks[cell])}" for cell in counted)
    slot = f"{LAYERS[layer]} layer, D{director} {PLACES[place]}"
    return f"{counts}\n{slot}: {layer_text(codes)}\n{long_form(move)}:CONFIRM"


def layers_of(walls: Sequence[Wall]) -> Layers:
    return {(number, layer): codes for number, wall in enumerate(walls, start=1) for layer, codes in enumerate(wall)}


def _report(sight: Sight) -> str:
    layer = next((layer for layer, codes in enumerate(sight.built) if not all(codes)), len(LAYERS) - 1)
    return f"{LAYERS[layer]} layer: {layer_text(sight.wanted[layer])}"


def _reported(dialogue: Sequence[Message]) -> Layers:
    known = {}
    for message in this_turn(dialogue):
        for name, *faces in _REPORT.findall(message.text.lower()):
            codes = [code_of(colour, size == "large") for size, colour in zip(faces[::2], faces[1::2], strict=True)]
            known[message.seat, LAYERS.index(name)] = codes
    return known


def play(view: Sight | Yard, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    if isinstance(view, Sight):
        return _report(view)
    walls = [sight.wanted for sight in view.sights]  # which only the solo twin has
    return command(view, layers_of(walls) or _reported(dialogue))
