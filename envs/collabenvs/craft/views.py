"""What each seat is told, as plain data and as text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from collabenvs.craft.board import ADJACENT, CLARIFY, NO_CELL, PLACE, REMOVE, WALLS, Blocks, Move, is_large
from collabenvs.craft.instructions import LAYERS, PLACES, Instruction
from collabenvs.craft.notation import CODES, cell_name, code_of, colour_of

Wall = list[list[int]]  # codes by layer, bottom first, and by place
Stacks = list[list[int]]  # codes by cell, bottom first


class Event(NamedTuple):
    move: Move
    verdict: int
    stacks: Stacks  # afterwards


class Sight(NamedTuple):
    """A director's view. Only the `paper` level fills in the last three."""

    wanted: Wall
    built: Wall
    all_built: Sequence[Wall] = ()
    archetype: str = ""
    events: Sequence[Event] = ()


class Yard(NamedTuple):
    """The builder's view."""

    layers: int
    stacks: Stacks
    partners: Stacks | None  # None where it is not told which halves belong together
    candidates: Sequence[Move] = ()
    sights: Sequence[Sight] = ()  # the solo twin's

    def placement(self, director: int, instruction: Instruction) -> Move:
        cell, *other = WALLS[director - 1, list(instruction.places)].tolist()
        layer = min(len(self.stacks[cell]), self.layers - 1) if instruction.layer is None else instruction.layer
        return Move(PLACE, code_of(str(instruction.colour), bool(other)), cell, layer, *other)

    def removal(self, cell: int) -> Move:
        """Of the cell's top block. Without spans, its other half is guessed from the neighbours' codes."""
        layer, top = max(0, len(self.stacks[cell]) - 1), self.stacks[cell][-1:]
        if not top or not is_large(top[0]):
            return Move(REMOVE, 0, cell, layer)
        if self.partners:
            return Move(REMOVE, 0, cell, layer, self.partners[cell][layer])
        neighbours = np.flatnonzero(ADJACENT[cell]).tolist()
        alike = [other for other in neighbours if self.stacks[other][layer : layer + 1] == top]
        return Move(REMOVE, 0, cell, layer, alike[0])

    def move(self, director: int, instruction: Instruction) -> Move:
        """A director's instruction in the builder's frame."""
        if instruction.colour is None:
            return self.removal(int(WALLS[director - 1, instruction.places[0]]))
        return self.placement(director, instruction)


def stacks_of(codes: Any) -> Stacks:
    return [[code for code in stack if code] for stack in np.asarray(codes).tolist()]


def yard_of(board: Blocks, candidates: Any) -> Yard:
    moves = [Move(*row) for row in candidates.tolist() if row[0] != CLARIFY]
    return Yard(board.codes.shape[1], stacks_of(board.codes), board.partners.tolist(), moves)


def layer_text(codes: Sequence[int]) -> str:
    def face(code: int) -> str:
        return f"{'large' if is_large(code) else 'small'} {colour_of(code)}" if code else "empty"

    return ", ".join(map(face, codes))


def wall_text(wall: Wall) -> str:
    if len(wall) == 1:
        return ", ".join(f"{place} {colour_of(code)}" for place, code in zip(PLACES, wall[0], strict=True))
    return "\n".join(f"{name} layer: {layer_text(row)}" for name, row in zip(LAYERS, wall, strict=True))


def walls_text(walls: Sequence[Wall]) -> str:
    space = " " if len(walls[0]) == 1 else "\n"
    return "\n".join(f"D{number}:{space}{wall_text(wall)}" for number, wall in enumerate(walls, start=1))


def stacks_text(stacks: Stacks, partners: Stacks | None = None) -> str:
    def block(cell: int, layer: int) -> str:
        other = partners[cell][layer] if partners else NO_CELL
        return CODES[stacks[cell][layer]] + ("" if other == NO_CELL else f" with {cell_name(other)}")

    return " ".join(
        f"{cell_name(cell)}=[{', '.join(block(cell, layer) for layer in range(len(stack)))}]"
        for cell, stack in enumerate(stacks)
    )
