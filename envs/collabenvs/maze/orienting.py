"""`orienting`: `searching` for private frames, in steps that a small model can follow.

Each seat names its cells as they would lie upright: with the goal below and right of the start, and further down than
across. On a diagonal two turns fit, and who sees the cells beside the start and the goal decides between them. So both
seats use the same names, and neither turns the other's map. Where that too is a tie, they may choose differently.
"""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from collabenvs.maze.dialogue import DIRECTIONS, PASS, Grid, Maps, move_line, read_grid
from collabenvs.maze.frames import FRAMES, true_move, turn, turn_grid
from collabenvs.maze.planning import find
from collabenvs.maze.routes import Cell
from collabenvs.maze.searching import SURVEY, cell_name, search_aloud, without_names
from collabtrain import Message

_VERBS = ("is", "means")  # one for each half, so that a seat does not look a move up in its partner's legend
_STEP = re.compile(rf"At (\w+), ({'|'.join(DIRECTIONS)}) {_VERBS[0]} ")


class Half(NamedTuple):
    grid: Grid  # as its seat sees it
    seat: int

    @property
    def frame(self) -> int:
        """The turn that sets it upright."""
        turned = {frame: self._replace(grid=turn_grid(self.grid, frame)) for frame in range(FRAMES)}
        upright = [frame for frame, half in turned.items() if half.way[0] >= half.way[1] >= 0]
        return min(upright, key=lambda frame: (turned[frame].hidden, frame & 1))

    @property
    def way(self) -> np.ndarray:
        return np.subtract(find(self.grid, "*"), find(self.grid, "@"))

    @property
    def beside(self) -> list[Cell]:
        """The two cells by the start that lie towards the goal, then those by the goal that lie towards the start.

        What one seat sees the other does not, so seat 1 lists each pair backwards, and one rule serves both.
        """
        cells = []
        for end, (down, across) in zip("@*", np.sign([self.way, -self.way]).tolist(), strict=True):
            row, column = find(self.grid, end)
            cells += [(row, column + across), (row + down, column)][:: -1 if self.seat else 1]
        return cells

    @property
    def hidden(self) -> list[bool]:
        return [self.grid[row][column] == "?" for row, column in self.beside]


def orienting(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    halves = [Half(grid, seat + number) for number, grid in enumerate(maps.grids)]
    openings = [*map(_bearings, halves), *map(_survey, halves)]
    made = sum(message.seat == seat for message in dialogue) - len(openings)
    if made < 0:
        return openings[made]
    if seat == 1:
        asked = _STEP.search(dialogue[-1].text)
        return _step(asked[1], DIRECTIONS.index(asked[2]), halves[0]) if asked else PASS

    size = len(halves[0].grid)
    sent = (read_grid(without_names(message).text, size) for message in dialogue if message.seat != seat)
    halves += [Half(grid, 1) for grid in sent if grid and {"@", "*"} <= set("".join(grid))]
    thoughts, route = search_aloud(_all_walls(halves), cell_name)
    step = _step(cell_name(route[made][0]), route[made][1], halves[0]) if made < len(route) else PASS
    return step if made else f"{thoughts}\n{step}"


def _all_walls(halves: Sequence[Half]) -> Grid:
    first, *others = (turn([list(row) for row in half.grid], half.frame) for half in halves)
    for other in others:
        first[(other == "#") & np.isin(first, list(".?"))] = "#"
    return tuple(map("".join, first.tolist()))


def _legend(move: int, half: Half) -> str:
    return f"{DIRECTIONS[move]} {_VERBS[half.seat]} {DIRECTIONS[true_move(move, half.frame)]}"


def _step(cell: str, move: int, half: Half) -> str:
    return f"At {cell}, {_legend(move, half)}. {move_line(true_move(move, half.frame))}"


def _bearings(half: Half) -> str:
    """It reads out the whole map first, since a small model cannot tell where a cell lies without counting up to it."""
    rows = [
        " ".join([_own_name((row, 0))[0], *(f"{symbol} {_own_name((row, at))}" for at, symbol in enumerate(symbols))])
        for row, symbols in enumerate(half.grid)
    ]
    start, goal = (_own_name(find(half.grid, end)) for end in "@*")
    beside = " ".join(f"{_own_name((row, column))} {half.grid[row][column]}" for row, column in half.beside)
    legend = ", ".join(_legend(move, half) for move in range(len(DIRECTIONS)))
    turned = "swapped" if half.frame & 1 else "kept"
    return "\n".join(["Cells:", *rows, f"From @ {start} to * {goal} by {beside} rows {turned}: {legend}"])


def _own_name(cell: Cell) -> str:
    """In capitals, or the search would take it for a wall."""
    return cell_name(cell).upper()


def _survey(half: Half) -> str:
    return SURVEY + "\n".join(_rows(half))


def _rows(half: Half) -> Iterator[str]:
    """The map as its seat sees it. A row is headed by the part of a name that its cells share, and counts the other."""
    size, frame = len(half.grid), half.frame
    places = turn(np.arange(size * size).reshape(size, size), frame)
    names = {int(place): cell_name((row, column)) for (row, column), place in np.ndenumerate(places)}
    counted = 0 if frame & 1 else 1
    for row, symbols in enumerate(half.grid):
        named = [(symbol, names[row * size + column]) for column, symbol in enumerate(symbols)]
        parts = [(name[0], name[1:]) for _, name in named]
        cells = [
            f"{symbol} {name}" if symbol in "#@*" else symbol + part[counted]
            for (symbol, name), part in zip(named, parts, strict=True)
        ]
        yield " ".join([parts[0][1 - counted].upper(), *cells])
