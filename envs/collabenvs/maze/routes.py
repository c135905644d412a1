"""Scoring a route that is given as cells, as the paper does."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from collabenvs.maze.generator import FAR, STEPS, Task
from collabenvs.maze.rules import JUMP, STOP, Cell, Rules, State
from collabtrain import UsageError, read_keys

MAX_SIZE = 64
MAX_ROUTE = 10_000

_ACTIONS = {(row, column): action for action, (row, column) in enumerate(STEPS.tolist())}


def route_actions(start: Cell, route: Sequence[Cell]) -> list[int]:
    """The actions that walk a route and stop. The start may be left out, and a repeated cell counts once."""
    steps = [(there[0] - here[0], there[1] - here[1]) for here, there in zip([start, *route], route, strict=False)]
    return [_ACTIONS.get(step, JUMP) for step in steps if step != (0, 0)] + [STOP]


def score_route(task: Task, route: Sequence[Cell]) -> dict[str, Any]:
    """Replays a route up to its first step into a wall, off the grid or to a cell that is not adjacent."""
    actions = route_actions((int(task.start[0]), int(task.start[1])), route)
    padded = np.array(actions + [STOP] * (-len(actions) % 64), np.int32)  # few lengths, so few compilations
    rules = Rules(len(task.walls), walls=0, min_path=1, max_path=FAR, max_moves=MAX_ROUTE + 1, stop_at_goal=False)
    state, success = jax.device_get(_walk(rules, task, padded))
    whole, left = (int(state.distance[tuple(cell)]) for cell in (task.start, state.position))
    if whole == FAR:
        raise UsageError("the maze has no path from @ to *")
    return {"success": bool(success), "weighted_outcome": (whole - left) / whole}  # in double precision


@functools.partial(jax.jit, static_argnums=0)
def _walk(rules: Rules, task: Task, actions: jax.Array) -> tuple[State, jax.Array]:
    state, _ = jax.lax.scan(rules.step, rules.reset(task), actions)
    return state, rules.scores(state)["success"]


def score_record(record: Mapping[str, Any]) -> dict[str, Any]:
    record = read_keys(record, ["maze", "route"])
    return score_route(_read_maze(record.get("maze")), _read_route(record.get("route")))


def _read_maze(rows: Any) -> Task:
    if isinstance(rows, str):
        rows = rows.strip().splitlines()
    if not isinstance(rows, list) or not rows or not all(isinstance(row, str) for row in rows):
        raise UsageError('"maze" must be a list of rows, such as ["@.#", "..*"]')
    rows = ["".join(row.split()) for row in rows]
    if max(len(rows), len(rows[0])) > MAX_SIZE:
        raise UsageError(f'"maze" is over the limit of {MAX_SIZE} rows and columns')
    symbols = "".join(rows)
    if len(set(map(len, rows))) > 1 or set(symbols) - set("@*.#") or (symbols.count("@"), symbols.count("*")) != (1, 1):
        raise UsageError('"maze" must have rows of equal length, made of . and # with one @ and one *')
    grid: Any = np.array([list(row) for row in rows])
    start, goal = (np.argwhere(grid == symbol)[0].astype(np.int32) for symbol in "@*")
    return Task(grid == "#", start, goal, 0 * (grid == "#"))


def _is_cell(cell: Any) -> bool:
    if not isinstance(cell, list) or len(cell) != 2:
        return False
    return all(type(number) is int or (type(number) is float and number.is_integer()) for number in cell)


def _read_route(cells: Any) -> list[Cell]:
    if isinstance(cells, list) and len(cells) > MAX_ROUTE:
        raise UsageError(f'"route" is over the limit of {MAX_ROUTE} cells')
    if not isinstance(cells, list) or not all(map(_is_cell, cells)):
        raise UsageError('"route" must be a list of [row, column] pairs of whole numbers')
    return [(int(row), int(column)) for row, column in cells]
