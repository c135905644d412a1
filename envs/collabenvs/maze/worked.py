"""`worked`: a script that writes out its planning, in steps so small that a 135M model can learn each one.

Seat 0 sends its half. Seat 1 merges the halves, and gives a letter to each cell that moves down and right can reach:
a cell has one if it is open and the cell above or to its left has one. It traces the letters back from the goal, turns
them round, and names its cell with each move. Where the route must go up or left, it gets as near as it can.
"""

import itertools
import random
import string
from collections.abc import Sequence

from collabenvs.maze.dialogue import PASS, Grid, Maps, assent, follow, grid_text, known_map, move_line, route_line
from collabenvs.maze.offers import DIRECTIONS
from collabenvs.maze.planning import distances_to_goal
from collabenvs.maze.rules import DOWN, RIGHT, Cell
from collabtrain import Message, UsageError


def worked(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    if maps.framed:
        raise UsageError("The script worked needs the start in the top left corner, so it cannot play with frames.")
    if not maps.alone and seat == 0:
        if not dialogue:
            return "My map:\n" + grid_text(maps.grids[0], spaced=True)
        return assent(maps, seat, dialogue, rng)

    grid = known_map(maps, seat, dialogue)
    reached = _reached(grid)
    path = _trace_back(grid, reached)[::-1]
    route = [DOWN if there[0] > here[0] else RIGHT for here, there in itertools.pairwise(path)]
    letters = [_letter(grid, cell) for cell in path]
    if maps.alone:
        return f"{_working(grid, reached, letters, route)}\n{route_line(route)}"
    made = len(follow(dialogue)[0])
    step = f"At {letters[made]}. {move_line(route[made])}" if made < len(route) else PASS
    return f"{_working(grid, reached, letters, route)}\n{step}" if len(dialogue) == 1 else step


def _working(grid: Grid, reached: set[Cell], letters: Sequence[str], route: Sequence[int]) -> str:
    marked = [list(row) for row in grid]
    for row, column in reached:
        marked[row][column] = _letter(grid, (row, column))
    rows = [" " + " ".join(row) for row in marked]
    steps = [f"{letter} {DIRECTIONS[move]}" for letter, move in zip(letters, route, strict=False)]
    return "\n".join(["Reach:", *rows, f"Back: {' '.join(letters[::-1])}", f"Plan: {' '.join([*steps, letters[-1]])}"])


def _letter(grid: Grid, cell: Cell) -> str:
    round_, place = divmod(cell[0] * len(grid) + cell[1], len(string.ascii_letters))
    return f"{string.ascii_letters[place]}{round_ or ''}"


def _reached(grid: Grid) -> set[Cell]:
    reached = {(0, 0)}
    for row, column in itertools.product(range(len(grid)), repeat=2):
        if grid[row][column] != "#" and reached & {(row - 1, column), (row, column - 1)}:
            reached.add((row, column))
    return reached


def _trace_back(grid: Grid, reached: set[Cell]) -> list[Cell]:
    distance = distances_to_goal(grid)
    path = [min(reached, key=lambda cell: (distance.get(cell, len(grid) ** 2), -cell[0], -cell[1]))]
    while path[-1] != (0, 0):
        row, column = path[-1]
        path.append((row - 1, column) if (row - 1, column) in reached else (row, column - 1))
    return path
