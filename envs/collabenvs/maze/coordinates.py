"""Reading a grader's answer: a route in the players' own coordinates, and which convention they used."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from collabenvs.maze.generator import Task
from collabenvs.maze.offers import DIRECTIONS
from collabenvs.maze.routes import score_route
from collabenvs.maze.rules import Cell, moved

MAX_STEPS = 500
ORIGINS = ("top-left", "bottom-left", "top-right", "bottom-right")
_COMPASS = dict(zip(("north", "south", "west", "east"), DIRECTIONS, strict=True))
_PAIR = re.compile(
    r"(?:r(?:ow)?\s*(?=-?\d+\W*c))?(-?\d{1,3}|[a-z])[\s,;]*(?:(?<=[\d\s,])c(?:ol|olumn)?\s*(?=-?\d))?(-?\d{1,3}|[a-z])"
)

Step = str | tuple[int | str, int | str]  # a direction, or a pair of numbers and letters


class Schema(NamedTuple):
    origin: str
    column_first: bool
    base: int


class Grading(NamedTuple):
    schema: Schema
    steps: list[Step]


def read_grading(text: str) -> Grading | None:
    """The last JSON object with a route in it, or None if there is none or any part of it makes no sense."""
    for opening in reversed([found.start() for found in re.finditer(r"\{", text)][-50:]):
        try:
            answer = {key.lower(): value for key, value in json.JSONDecoder().raw_decode(text, opening)[0].items()}
            if "route" in answer:
                return _grading(answer)
        except (ValueError, TypeError, RecursionError):
            continue
    return None


def _grading(answer: dict[str, Any]) -> Grading:
    origin = re.sub(r"[\s_]+", "-", str(answer.get("origin") or ORIGINS[0]).strip().lower())
    order = str(answer.get("order") or "row").strip().lower()
    base = int(answer.get("base") or 0)
    route = answer["route"]
    understood = origin in ORIGINS and order.startswith(("row", "col")) and base in (0, 1)
    if not understood or not isinstance(route, list) or len(route) > MAX_STEPS:
        raise ValueError(answer)
    return Grading(Schema(origin, order.startswith("col"), base), [_step(item) for item in route])


def _step(item: Any) -> Step:
    text = (",".join(map(str, item)) if isinstance(item, list) else str(item)).lower().strip("()[] ")
    if (direction := _COMPASS.get(text, text)) in DIRECTIONS:
        return direction
    if text.isdigit() or not (pair := _PAIR.fullmatch(text)):  # "12" could be one number or two
        raise ValueError(item)
    first, second = (part if part.isalpha() else int(part) for part in pair.groups())
    return first, second


def _letter(part: str) -> int:
    return ord(part) - ord("a")


def route_as_played(grading: Grading, size: int, start: Cell) -> list[Cell]:
    """The cells that the players meant, as zero-based rows and columns from the top left."""
    origin, column_first, base = grading.schema
    route = [start]
    for step in grading.steps:
        if isinstance(step, str):
            route.append(moved(route[-1], DIRECTIONS.index(step)))
            continue
        row, column = (_letter(part) if isinstance(part, str) else part - base for part in step)
        if column_first:
            row, column = column, row
        if "bottom" in origin:
            row = size - 1 - row
        if "right" in origin:
            column = size - 1 - column
        route.append((row, column))
    return route


def best_over_schemas(task: Task, grading: Grading) -> dict[str, float]:
    """The authors' score: the best that the steps get under any convention, by their own conversions."""
    schemas = itertools.starmap(Schema, itertools.product(ORIGINS, (False, True), (0, 1)))
    routes = {tuple(_route_as_published(grading.steps, schema, len(task.walls))) for schema in schemas}
    scores = [score_route(task, route) for route in routes]
    # They also try the notations that do not parse, which score 0.
    outcome = max(0.0, *(score["weighted_outcome"] for score in scores))
    return {"weighted_outcome": outcome, "success": float(any(score["success"] for score in scores))}


def _route_as_published(steps: Sequence[Step], schema: Schema, size: int) -> list[Cell]:
    route, here = [], (0, 0)
    for step in steps:
        if isinstance(step, str):
            here = moved(here, DIRECTIONS.index(step))
        else:
            first, second = (_letter(part) + 1 if isinstance(part, str) else part for part in step)
            here = first, second
        row, column = here[::-1] if schema.column_first else here
        # Their corners are shifts and transposes, not reflections.
        if "right" in schema.origin:
            row, column = column, row
        if "bottom" in schema.origin:
            row = (row - 1) % size
        route.append((max(0, row - 1), max(0, column - 1)) if schema.base else (row, column))
    return route
