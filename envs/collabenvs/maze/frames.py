"""Private frames: each seat sees the maze turned or mirrored, and names moves as it sees them.

A frame is a number from 0 to 7. Its bits say whether to swap rows and columns, then mirror the rows, then the columns.
"""

import random
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from collabenvs.maze.dialogue import Grid, Maps, grid_text, move_line, proposal, read_grid
from collabenvs.maze.generator import STEPS
from collabtrain import Message, Script

FRAMES = 8


def turn(cells: Any, frame: int) -> np.ndarray:
    cells = np.asarray(cells).T if frame & 1 else np.asarray(cells)
    return cells[:: -1 if frame & 2 else 1, :: -1 if frame & 4 else 1]


def turn_grid(grid: Grid, frame: int) -> Grid:
    return tuple(map("".join, turn([list(row) for row in grid], frame).tolist()))


def turn_move(move: int, frame: int) -> int:
    step = (STEPS[move][::-1] if frame & 1 else STEPS[move]) * [-1 if frame & 2 else 1, -1 if frame & 4 else 1]
    return STEPS.tolist().index(step.tolist())


def true_move(move: int, frame: int) -> int:
    """The move that a seat with this frame means."""
    return next(true for true in range(len(STEPS)) if turn_move(true, frame) == move)


def aligned(script: Script, outlines: bool = False) -> Script:
    """The script, hearing its partner in its own frame once that has sent a map or an outline.

    With `outlines`, it opens by showing which cells it sees and nothing of what they hold. That is enough to align.
    """

    def play(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
        our_grid = maps.grids[0]
        if not maps.framed:
            return script(maps, seat, dialogue, rng)
        if maps.alone:
            others = [turn_grid(grid, _fit(our_grid, grid)) for grid in maps.grids[1:]]
            return script(maps._replace(grids=(our_grid, *others)), seat, dialogue, rng)
        if outlines and len(dialogue) < 2:
            return "I see the cells marked o:\n" + re.sub("[.#]", "o", grid_text(our_grid))
        sent = (read_grid(message.text, len(our_grid), also="o") for message in dialogue if message.seat != seat)
        frame = _fit(our_grid, theirs) if (theirs := next(filter(None, sent), None)) else 0
        size = len(our_grid)
        heard = [message if message.seat == seat else _translated(message, frame, size) for message in dialogue]
        return script(maps, seat, heard, rng)

    return play


def _fit(our_grid: Grid, theirs: Grid) -> int:
    """The turn of their map that puts start on start and goal on goal, fills our hidden cells, and contradicts none."""

    def fit(ours: str, their: str) -> int:
        if ours in "@*":
            return 2 * len(our_grid) ** 2 * (ours == their)
        return ((ours == "?") != (their == "?")) - ({ours, their} == {".", "#"})

    def matches(frame: int) -> int:
        return sum(map(fit, "".join(our_grid), "".join(turn_grid(theirs, frame))))

    return max(range(FRAMES), key=matches)


def _translated(message: Message, frame: int, size: int) -> Message:
    grid, move = read_grid(message.text, size), proposal([message])
    lines = [*(turn_grid(grid, frame) if grid else ()), "" if move is None else move_line(turn_move(move, frame))]
    return message._replace(text="\n".join(lines))
