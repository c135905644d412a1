"""Scripted players of the `map` level."""

import functools
import random
from collections.abc import Sequence
from typing import NamedTuple

from collabenvs.maze.dialogue import DIRECTIONS, PASS, Grid, follow, merge, move_line, read_grid
from collabenvs.maze.planning import plan
from collabtrain import Message, Script

SHARING_RATE = 0.35  # how often `careless` sends its map


class Maps(NamedTuple):
    grids: tuple[Grid, ...]
    alone: bool


def known_map(maps: Maps, seat: int, dialogue: Sequence[Message]) -> Grid:
    """A seat's own maps, filled in from those that its partner has sent."""
    sent = (read_grid(message.text, len(maps.grids[0])) for message in dialogue if message.seat != seat)
    return functools.reduce(merge, [*maps.grids, *filter(None, sent)])


def _route_line(moves: Sequence[int]) -> str:
    return "Route: " + ", ".join(DIRECTIONS[move] for move in moves)


def _lead(grid: Grid, maps: Maps, dialogue: Sequence[Message]) -> str:
    route = plan(grid, follow(dialogue)[0])
    if maps.alone:
        return _route_line(route)
    return move_line(route[0]) if route else PASS


def expert(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """Sends its map, then follows the best route on both. It accepts any move as good as its own."""
    grid = known_map(maps, seat, dialogue)
    if not maps.alone and len(dialogue) < 2:
        return "\n".join(["My map:", *maps.grids[0], *([_lead(grid, maps, dialogue)] if dialogue else [])])
    moves, proposed = follow(dialogue)
    if proposed is not None and _no_worse(grid, moves, proposed):
        return move_line(proposed)
    return _lead(grid, maps, dialogue)


def _no_worse(grid: Grid, moves: Sequence[int], move: int) -> bool:
    whole_map = not any("?" in row for row in grid)
    return whole_map and 0 < len(plan(grid, [*moves, move])) < len(plan(grid, moves))


def careless(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """Seldom sends its map, and agrees to anything."""
    if maps.alone or (len(dialogue) < 2 and rng.random() < SHARING_RATE):
        return expert(maps, seat, dialogue, rng)
    proposed = follow(dialogue)[1]
    return _lead(known_map(maps, seat, dialogue), maps, dialogue) if proposed is None else move_line(proposed)


def silent(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """Whoever speaks first takes the route with the best expected outcome on its own half, and the other agrees."""
    proposed = follow(dialogue)[1]
    return _lead(known_map(maps, seat, ()), maps, dialogue) if proposed is None else move_line(proposed)


def at_random(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    if maps.alone:
        return _route_line([rng.randrange(4) for _ in range(2 * len(maps.grids[0]))])
    proposed = follow(dialogue)[1]
    return move_line(rng.randrange(4) if proposed is None else proposed)


SCRIPTS: dict[str, Script] = {"expert": expert, "silent": silent, "careless": careless, "random": at_random}
