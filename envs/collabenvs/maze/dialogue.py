"""The words that the maze's levels share: move lines, agreement and maps."""

import functools
import random
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from collabenvs.maze.generator import STEPS
from collabenvs.maze.offers import DIRECTIONS, Offer, agreed_move, in_reply, last_agreed, read_offer
from collabenvs.maze.rules import Cell
from collabtrain import Message, View

PASS = "Pass"
MOVE_FORMS = (
    'A message that proposes or accepts one move is "Move up", "Move down", "Move left" or "Move right". '
    f'One that does neither is "{PASS}".'
)

Grid = tuple[str, ...]  # rows of @ * . # ?


class Maps(NamedTuple):
    """A seat's view on the levels that show whole maps."""

    grids: tuple[Grid, ...]
    alone: bool
    framed: bool = False  # each seat has a frame of its own


def move_line(move: int) -> str:
    return f"Move {DIRECTIONS[move]}"


def route_line(moves: Sequence[int]) -> str:
    return "Route: " + ", ".join(DIRECTIONS[move] for move in moves)


def offer_of(message: Message, here: Cell | None = None) -> Offer:
    return read_offer(message.text, here) if message.valid else Offer("unread")


def proposal(messages: Sequence[Message]) -> int | None:
    """The move that the last message names."""
    return offer_of(messages[-1]).move if messages else None


def agreement(messages: Sequence[Message]) -> int | None:
    """The move that one seat has just proposed, and the other accepted."""
    return last_agreed([offer_of(message) for message in messages[-3:]])


def arrived_at(moves: Sequence[int]) -> Cell | None:
    row, column = STEPS[list(moves)].sum(0).tolist()
    return (row, column) if moves else None


def follow(dialogue: Sequence[Message]) -> tuple[list[int], int | None]:
    """The moves agreed so far, and the proposal that awaits an answer."""
    moves: list[int] = []
    earlier = waiting = Offer("talk")
    here = None
    for message in dialogue:
        offer = offer_of(message, here)
        if (move := agreed_move(waiting, offer)) is not None:
            moves.append(move)
            here = arrived_at(moves)
            offer = Offer("talk")
        waiting = in_reply(earlier, offer)
        earlier = offer
    return moves, waiting.move


def assent(view: View, seat: int, dialogue: Sequence[Message], rng: random.Random, /) -> str:
    """Accepts whatever is proposed."""
    waiting = follow(dialogue)[1]
    return PASS if waiting is None else move_line(waiting)


def to_grid(cells: Any, start: Any, goal: Any) -> Grid:
    symbols = np.array(list(".#?"))[np.asarray(cells)]
    symbols[tuple(start)] = "@"
    symbols[tuple(goal)] = "*"
    return tuple(map("".join, symbols.tolist()))


def grid_text(grid: Grid, spaced: bool = False) -> str:
    """With a space before it, each symbol is a token of its own."""
    return "\n".join("".join(f" {symbol}" for symbol in row) if spaced else row for row in grid)


def known_map(maps: Maps, seat: int, dialogue: Sequence[Message]) -> Grid:
    """A seat's own maps, filled in from those that its partner has sent."""
    sent = (read_grid(message.text, len(maps.grids[0])) for message in dialogue if message.seat != seat)
    return functools.reduce(merge, [*maps.grids, *filter(None, sent)])


def merge(first: Grid, second: Grid) -> Grid:
    """The first map, with its hidden cells filled in from the second."""
    return tuple(
        "".join(theirs if ours == "?" and theirs in ".#" else ours for ours, theirs in zip(*rows, strict=True))
        for rows in zip(first, second, strict=True)
    )


def read_grid(text: str, size: int, also: str = "") -> Grid | None:
    """The map in a message, with or without spaces and row labels."""
    lines = (re.sub(r'^[\s>]*(?:row)?\s*\d+\s*:|[\s>`|"]|[^ -~]', "", line.lower()) for line in text.split("\n"))
    # Bold marks may be glued to a row, and look like the goal.
    lines = (re.sub(r"^\*\*|\*\*$", "", line) if len(line) > size else line for line in lines)
    rows = tuple(line for line in lines if len(line) == size and set(line) <= set("@*.#?" + also))
    return rows[:size] if len(rows) >= size else None
