"""Drawing mazes by the paper's procedure: a random walk to the goal, then walls anywhere off that walk."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

STEPS = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]], np.int32)  # up, down, left, right
FAR = 10_000  # the distance of a cell with no path to the goal
WALK_PATIENCE = 20_000  # steps over all attempts


class Task(NamedTuple):
    walls: Array  # bool (N, N)
    start: Array  # int (2,): row, column
    goal: Array
    owner: Array  # int (N, N): the one seat that sees each cell, or -1 where both do
    frames: Array | None = None  # int (2,): how each seat's view is turned, if at all


def draw_maze(key: Array, size: int, walls: int, min_path: int, max_path: int, corner_start: bool) -> Task:
    """A maze whose goal lies `min_path` to `max_path` rows and columns away. It is all wall if no walk got there."""
    start_key, goal_key, walk_key, wall_key, view_key = jax.random.split(key, 5)
    anywhere = jnp.ones((size, size), bool)
    start = jnp.zeros(2, jnp.int32) if corner_start else _pick(start_key, anywhere)
    away = manhattan(size, start)
    goal = _pick(goal_key, (away >= min_path) & (away <= max_path))
    walk, arrived = _walk(walk_key, size, start, goal, max((size - 1) ** 2, max_path + 1))
    ends = (away == 0) | (manhattan(size, goal) == 0)
    owner = jnp.where(ends, -1, _choose(view_key, ~ends, (size * size - 2) // 2).astype(jnp.int32))
    return Task(_choose(wall_key, ~walk, walls) | ~arrived, start, goal, owner)


def manhattan(size: int, cell: Array) -> Array:
    return jnp.abs(jnp.arange(size) - cell[0])[:, None] + jnp.abs(jnp.arange(size) - cell[1])[None, :]


def distances(walls: Array, goal: Array) -> Array:
    """The length of the shortest path from each cell to the goal."""

    def relax(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        known, _ = carry
        edge = jnp.pad(known, 1, constant_values=FAR)
        nearest = jnp.minimum(
            jnp.minimum(edge[:-2, 1:-1], edge[2:, 1:-1]), jnp.minimum(edge[1:-1, :-2], edge[1:-1, 2:])
        )
        better = jnp.where(walls, FAR, jnp.minimum(known, nearest + 1))
        return better, (better != known).any()

    first = jnp.full(walls.shape, FAR, jnp.int32).at[goal[0], goal[1]].set(0)
    return jax.lax.while_loop(lambda carry: carry[1], relax, (first, jnp.bool_(True)))[0]


def _walk(key: Array, size: int, start: Array, goal: Array, max_cells: int) -> tuple[Array, Array]:
    """The cells of the first walk that reaches the goal without touching itself, and whether one did."""
    origin = manhattan(size, start) == 0

    def advance(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        tries, here, visited, barred = carry
        beside = manhattan(size, here) == 1
        free = jnp.pad(~barred, 1)[here[0] + 1 + STEPS[:, 0], here[1] + 1 + STEPS[:, 1]]
        there = here + jnp.asarray(STEPS)[jnp.argmax(_priorities(jax.random.fold_in(key, tries), free))]
        stuck = ~free.any() | (visited.sum() >= max_cells)
        return (
            tries + 1,
            jnp.where(stuck, start, there),
            jnp.where(stuck, origin, visited | (manhattan(size, there) == 0)),
            jnp.where(stuck, origin, barred | beside),
        )

    def walking(carry: tuple[Array, ...]) -> Array:
        return (carry[0] < WALK_PATIENCE) & (carry[1] != goal).any()

    first: tuple[Array, ...] = (jnp.int32(0), start, origin, origin)
    _, end, visited, _ = jax.lax.while_loop(walking, advance, first)
    return visited, (end == goal).all()


def _priorities(key: Array, allowed: Array) -> Array:
    # Raw bits, because JAX does not promise that its other samplers stay the same between versions.
    return jnp.where(allowed, jax.random.bits(key, allowed.shape, jnp.uint32) | 1, 0)


def _pick(key: Array, allowed: Array) -> Array:
    return jnp.stack(jnp.divmod(jnp.argmax(_priorities(key, allowed)), allowed.shape[1])).astype(jnp.int32)


def _choose(key: Array, allowed: Array, count: int) -> Array:
    rank = jnp.argsort(jnp.argsort(_priorities(key, allowed).ravel())).reshape(allowed.shape)
    return allowed & (rank >= allowed.size - count)
