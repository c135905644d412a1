"""The words that the maze's levels share: move lines, agreement and maps."""

import functools
import random
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from collabenvs.maze.rules import HalfMap
from collabtrain import Message, View

DIRECTIONS = ("up", "down", "left", "right")  # in the order of the actions
DIRECTION = f"({'|'.join(DIRECTIONS)})"
PASS = "Pass"

Grid = tuple[str, ...]  # rows of @ * . # ?

# The move must be the message's last clause, so "do not move left" and "move left is wrong" name none.
_MOVE = re.compile(rf"(?:^|[.!?,;:\n\u2014-])[\s*_`]*move[\s:*_`]+{DIRECTION}[\s.!*_`]*\Z", re.IGNORECASE)


class Maps(NamedTuple):
    """A seat's view on the levels that show whole maps."""

    grids: tuple[Grid, ...]
    alone: bool
    framed: bool = False  # each seat has a frame of its own


def move_line(move: int) -> str:
    return f"Move {DIRECTIONS[move]}"


def route_line(moves: Sequence[int]) -> str:
    return "Route: " + ", ".join(DIRECTIONS[move] for move in moves)


def read_move(text: str) -> int | None:
    found = _MOVE.search(text.rstrip()[-200:])
    return DIRECTIONS.index(found[1].casefold()) if found and found[1].isascii() else None


def proposal(messages: Sequence[Message]) -> int | None:
    """The move that the last message names."""
    return read_move(messages[-1].text) if messages and messages[-1].valid else None


def agreement(messages: Sequence[Message]) -> int | None:
    """The move that both seats have just named in turn."""
    move = proposal(messages)
    return move if move == proposal(messages[:-1]) else None


def follow(dialogue: Sequence[Message]) -> tuple[list[int], int | None]:
    """The moves agreed so far, and the proposal that awaits an answer."""
    moves: list[int] = []
    waiting = None
    for message in dialogue:
        move = proposal([message])
        if move is not None and move == waiting:
            moves.append(move)
            move = None
        waiting = move
    return moves, waiting


def assent(view: View, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    waiting = follow(dialogue)[1]
    return PASS if waiting is None else move_line(waiting)


def to_grid(half: HalfMap) -> Grid:
    symbols = np.array(list(".#?"))[np.asarray(half.cells)]
    symbols[tuple(half.start)], symbols[tuple(half.goal)] = "@", "*"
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
    lines = (re.sub(r"^\s*(?:row)?\s*\d+\s*:|\s", "", line.lower()) for line in text.split("\n"))
    rows = tuple(line for line in lines if len(line) == size and set(line) <= set("@*.#?" + also))
    return rows[:size] if len(rows) >= size else None
