"""`searching`: a script that plans aloud, from any start to any goal, in steps that a 135M model can learn.

It first surveys each map that it holds, and names the walls. Then it searches depth first with the goal's way
preferred, and names one move a message. Open cells are only counted. So a whole name that has stood before, in anyone's
message, is that of a wall or of a visited cell, and halves need no merging. In a team, seat 0 searches and 1 accepts.
"""

import random
import re
import string
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from collabenvs.maze.dialogue import PASS, Grid, Maps, assent, follow, known_map, move_line
from collabenvs.maze.frames import aligned
from collabenvs.maze.generator import STEPS
from collabenvs.maze.offers import DIRECTIONS
from collabenvs.maze.planning import find
from collabenvs.maze.rules import DOWN, LEFT, RIGHT, UP, Cell, moved
from collabtrain import Message

NAMED_SIZE = 8  # some smaller maps are named as if they lay in the far corner of this one, so every name is practised
SHIFTED_SHARE = 0.2
SURVEY = "Map:\n"

Route = list[tuple[Cell, int]]  # each cell, and the move out of it


def searching(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    return aligned(_play)(maps, seat, [without_names(message) for message in dialogue], rng)


def without_names(message: Message) -> Message:
    """A survey as a plain map, which `read_grid` can read."""
    if not message.text.startswith(SURVEY):
        return message
    return message._replace(text=re.sub(r"(?m)^[A-L] |[a-l]?\d+|(?<=[.?])[a-l]", "", message.text))


def _play(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    name = _names(maps.grids[0])
    spoken = sum(message.seat == seat for message in dialogue)
    if spoken < len(maps.grids):
        return SURVEY + "\n".join(_rows(maps.grids[spoken], name))
    if seat == 1:
        return assent(maps, seat, dialogue, rng)

    grid = known_map(maps, seat, dialogue)
    tries, route = _search(grid, name)
    made = spoken - len(maps.grids) if maps.alone else len(follow(dialogue)[0])
    step = f"At {name(route[made][0])}. {move_line(route[made][1])}" if made < len(route) else PASS
    if spoken > len(maps.grids):
        return step
    plan = [*(f"{name(cell)} {DIRECTIONS[move]}" for cell, move in route), name(find(grid, "*"))]
    return f"Search: {' '.join(tries)}\nPlan: {' '.join(plan)}\n{step}"


def _names(grid: Grid) -> Callable[[Cell], str]:
    """A letter for the row and a number for the column. They depend on the map alone, so later messages keep them.

    A half is never shifted, since both halves need the same names.
    """
    symbols = "".join(grid)
    shifted = "?" not in symbols and random.Random(symbols).random() < SHIFTED_SHARE
    shift = max(0, NAMED_SIZE - len(grid)) if shifted else 0
    return lambda cell: f"{string.ascii_lowercase[cell[0] + shift]}{cell[1] + shift}"


def _rows(grid: Grid, name: Callable[[Cell], str]) -> Iterator[str]:
    for row, symbols in enumerate(grid):
        named = [(symbol, name((row, column))) for column, symbol in enumerate(symbols)]
        cells = [f"{symbol} {cell}" if symbol in "#@*" else symbol + cell[1:] for symbol, cell in named]
        yield " ".join([name((row, 0))[0].upper(), *cells])


def _search(grid: Grid, name: Callable[[Cell], str]) -> tuple[list[str], Route]:
    """What was tried, in words, and the route that was found. Hidden cells count as open."""
    here, goal = find(grid, "@"), find(grid, "*")
    words = [name(goal), "from", name(here)]
    route: Route = []
    visited, tried = {here}, set()
    while here != goal:
        before = route[-1][0] if route else None
        ways = (way for way in _ways(here, goal, len(grid)) if way[1] != before and (here, way[1]) not in tried)
        if (way := next(ways, None)) is None:
            if not route:
                break
            here = route.pop()[0]
            words += ["back", name(here)]
            continue
        move, there = way
        tried.add((here, there))
        words += [DIRECTIONS[move], name(there)]
        if grid[there[0]][there[1]] == "#" or there in visited:
            words.append("no")
        else:
            route.append((here, move))
            visited.add(here := there)
    return words, route


def _ways(here: Cell, goal: Cell, size: int) -> list[tuple[int, Cell]]:
    """The moves that stay on the grid, and where they lead. Those towards the goal come first, and those away last."""
    gains = STEPS @ np.sign(np.subtract(goal, here))
    ways = [(move, moved(here, move)) for move in sorted((DOWN, UP, RIGHT, LEFT), key=lambda move: -gains[move])]
    return [(move, cell) for move, cell in ways if min(cell) >= 0 and max(cell) < size]
