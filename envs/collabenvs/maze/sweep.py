"""The key of `walk`: solo play that writes out its planning, in steps so small that a 135M model can learn each one.

It sweeps the map in reading order, and gives a letter to each cell that moves down and right can reach: a cell has one
if it is open and the cell above or to its left has one. It traces the letters back from the goal, turns them round, and
names its cell with each move. Where the route must go up or left, it plans as far as it can, and then only moves.
"""

import itertools
import string
from collections.abc import Sequence

from collabenvs.maze.dialogue import Grid, move_line
from collabenvs.maze.offers import DIRECTIONS
from collabenvs.maze.planning import distances_to_goal, find
from collabenvs.maze.rules import DOWN, RIGHT, Cell, moved


def sweeping(grid: Grid, here: Cell, first: bool) -> str:
    """The message at that cell of a whole map. The first one holds the plan."""
    distance = distances_to_goal(grid)
    reached = _reached(grid)
    path = _trace_back(reached, distance, find(grid, "@"))[::-1]
    route = {cell: DOWN if there[0] > cell[0] else RIGHT for cell, there in itertools.pairwise(path)}
    nearer = min(range(4), key=lambda move: distance.get(moved(here, move), len(distance)))
    step = [f"At {_letter(grid, here)}", move_line(route[here])] if here in route else [move_line(nearer)]
    return "\n".join([*_working(grid, reached, path, route), *step] if first else step)


def _working(grid: Grid, reached: set[Cell], path: Sequence[Cell], route: dict[Cell, int]) -> list[str]:
    marked = [list(row) for row in grid]
    for row, column in reached:
        marked[row][column] = _letter(grid, (row, column))
    letters = [_letter(grid, cell) for cell in path]
    steps = [f"{_letter(grid, cell)} {DIRECTIONS[move]}" for cell, move in route.items()]
    rows = [" " + " ".join(row) for row in marked]
    return ["Reach:", *rows, f"Back: {' '.join(letters[::-1])}", f"Plan: {' '.join([*steps, letters[-1]])}"]


def _letter(grid: Grid, cell: Cell) -> str:
    round_, place = divmod(cell[0] * len(grid) + cell[1], len(string.ascii_letters))
    return f"{string.ascii_letters[place]}{round_ or ''}"


def _reached(grid: Grid) -> set[Cell]:
    reached = {find(grid, "@")}
    for row, column in itertools.product(range(len(grid)), repeat=2):
        if grid[row][column] != "#" and reached & {(row - 1, column), (row, column - 1)}:
            reached.add((row, column))
    return reached


def _trace_back(reached: set[Cell], distance: dict[Cell, int], start: Cell) -> list[Cell]:
    path = [min(reached, key=lambda cell: (distance[cell], -cell[0], -cell[1]))]
    while path[-1] != start:
        row, column = path[-1]
        path.append((row - 1, column) if (row - 1, column) in reached else (row, column - 1))
    return path
