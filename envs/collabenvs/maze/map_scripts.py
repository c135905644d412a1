"""Scripted players of the `map` level."""

import random
from collections.abc import Sequence

from collabenvs.maze.dialogue import PASS, Grid, Maps, follow, known_map, move_line, route_line
from collabenvs.maze.frames import aligned
from collabenvs.maze.planning import plan
from collabtrain import Message, Script

SHARING_RATE = 0.35  # how often `careless` sends its map


def _lead(grid: Grid, maps: Maps, dialogue: Sequence[Message]) -> str:
    route = plan(grid, follow(dialogue)[0])
    if maps.alone:
        return route_line(route)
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
        return route_line([rng.randrange(4) for _ in range(2 * len(maps.grids[0]))])
    proposed = follow(dialogue)[1]
    return move_line(rng.randrange(4) if proposed is None else proposed)


# With private frames, even the floor may align them. So a lead still shows that the walls were shared.
SCRIPTS: dict[str, Script] = {
    "expert": aligned(expert),
    "silent": aligned(silent, outlines=True),
    "careless": aligned(careless),
    "random": at_random,
}
