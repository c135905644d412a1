"""Route planning on a map that may have hidden cells, for the scripted players."""

import functools
from collections.abc import Iterator, Sequence

from collabenvs.maze.dialogue import Grid
from collabenvs.maze.rules import Cell, moved

CHANCE_OPEN = 0.7  # of a hidden cell


def find(grid: Grid, symbol: str) -> Cell:
    return divmod("".join(grid).index(symbol), len(grid))


def cell_after(grid: Grid, moves: Sequence[int]) -> Cell:
    return functools.reduce(moved, moves, find(grid, "@"))


def plan(grid: Grid, moves: Sequence[int] = ()) -> list[int]:
    """The moves still to make. On a whole map they are a shortest path."""
    policy, here = _policy(grid), cell_after(grid, moves)
    route: list[int] = []
    while here in policy and len(route) < len(policy):
        move, here = policy[here]
        route.append(move)
    return route


def _exits(grid: Grid, cell: Cell) -> Iterator[tuple[int, Cell]]:
    for move in range(4):
        row, column = moved(cell, move)
        if 0 <= row < len(grid) and 0 <= column < len(grid) and grid[row][column] != "#":
            yield move, (row, column)


def distances_to_goal(grid: Grid) -> dict[Cell, int]:
    """Of the cells that have a path, nearest first. Hidden cells count as open."""
    goal = find(grid, "*")
    distance = {goal: 0}
    for cell in (frontier := [goal]):
        for _, neighbour in _exits(grid, cell):
            if neighbour not in distance:
                distance[neighbour] = distance[cell] + 1
                frontier.append(neighbour)
    return distance


@functools.lru_cache(maxsize=4096)
def _policy(grid: Grid) -> dict[Cell, tuple[int, Cell]]:
    """For each cell, the move that leaves the least distance to go, on average, when the route ends or hits a wall."""
    distance = distances_to_goal(grid)
    goal, *others = distance
    cost = {goal: 0.0}
    policy = {}
    improved = True
    while improved:
        improved = False
        for cell in others:
            for move, (row, column) in _exits(grid, cell):
                if (row, column) not in cost:
                    continue
                chance = CHANCE_OPEN if grid[row][column] == "?" else 1
                # The small toll prefers the shorter of two equally safe routes.
                expected = chance * cost[row, column] + (1 - chance) * distance[cell] + 1e-3
                if cell not in cost or expected < cost[cell] - 1e-9:
                    cost[cell] = expected
                    policy[cell] = move, (row, column)
                    improved = True
    return policy
