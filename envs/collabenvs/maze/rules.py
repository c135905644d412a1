"""The maze's rules, in pure JAX."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from collabenvs.maze.generator import STEPS, Task, distances, draw_maze, manhattan
from collabtrain import Environment

UP, DOWN, LEFT, RIGHT, STOP, JUMP = range(6)  # actions; a jump is a step to a cell that is not adjacent
OPEN, WALL, HIDDEN, BACK = range(4)  # what a seat sees of a cell
PLAYING, AT_GOAL, CRASHED, STOPPED, OUT_OF_MOVES = range(5)

Cell = tuple[int, int]  # row, column


class State(NamedTuple):
    task: Task
    distance: Array  # int (N, N), to the goal
    position: Array
    previous: Array
    moves: Array
    ending: Array


class HalfMap(NamedTuple):
    cells: Array  # int (N, N)
    start: Array
    goal: Array
    frame: Array | None = None  # the game turns the map before it tells it


class Surroundings(NamedTuple):
    neighbours: Array  # int (4,), in the order of the actions
    heading: Array  # int (2,): the sign of the rows and columns to the goal


@dataclass(frozen=True)
class Rules(Environment):
    """Two seats move one token, and each sees a random half of the cells.

    Observation: a `HalfMap` that never changes or, if `local`, the token's `Surroundings`.
    Action: a direction, `STOP` or `JUMP`.
    Reward: 1 for a step closer, 0 for a step away, -0.5 for stopping and -1 for a wall, the edge or a jump.
    Ending: at the goal, on a wall, on `STOP`, or after `max_moves`.
    Scores: `success`, and `weighted_outcome`, the share of the start's distance that was covered.
    """

    seats = 2
    endings = ("", "goal", "wall", "stopped", "move limit")

    size: int
    walls: int
    min_path: int
    max_path: int
    max_moves: int
    local: bool = False  # also starts anywhere, not in the top left corner
    stop_at_goal: bool = True  # the paper scores a whole route, even one that goes on past the goal
    frames: bool = False
    anywhere: bool = False  # whole maps that do not start in the top left corner

    def draw(self, key: Array) -> Task:
        corner_start = not (self.local or self.anywhere)
        task = draw_maze(key, self.size, self.walls, self.min_path, self.max_path, corner_start)
        frames = (jax.random.bits(jax.random.fold_in(key, 1), (2,), jnp.uint32) % 8).astype(jnp.int32)
        return task._replace(frames=frames) if self.frames else task

    def playable(self, task: Task) -> Array:
        length = distances(task.walls, task.goal)[task.start[0], task.start[1]]
        return (length >= self.min_path) & (length <= self.max_path)

    def identity(self, task: Task) -> tuple[Array, ...]:
        return task.walls, task.start, task.goal  # a maze stays in its split however its cells are dealt

    def reset(self, task: Task) -> State:
        return State(task, distances(task.walls, task.goal), task.start, task.start, jnp.int32(0), jnp.int32(PLAYING))

    def step(self, state: State, action: Array) -> tuple[State, Array]:
        target = state.position + jnp.asarray(STEPS)[jnp.minimum(action, RIGHT)]
        blocked = jnp.pad(state.task.walls, 1, constant_values=True)[target[0] + 1, target[1] + 1]
        playing = state.ending == PLAYING
        steps = playing & (action < STOP) & ~blocked
        position = jnp.where(steps, target, state.position)
        moves = state.moves + steps
        arrived = (position == state.task.goal).all() & (self.stop_at_goal | (action == STOP))
        ending = jnp.select(
            [~playing, arrived, action == STOP, ~steps, moves >= self.max_moves],
            [state.ending, AT_GOAL, STOPPED, CRASHED, OUT_OF_MOVES],
            PLAYING,
        )
        closer = _at(state.distance, position) < _at(state.distance, state.position)
        reward = jnp.select([~playing, steps, action == STOP], [0.0, closer * 1.0, -0.5], -1.0)
        previous = jnp.where(steps, state.position, state.previous)
        return State(state.task, state.distance, position, previous, moves, ending), reward

    def observe(self, state: State, seat: int) -> HalfMap | Surroundings:
        cells = jnp.where(state.task.owner == 1 - seat, HIDDEN, jnp.where(state.task.walls, WALL, OPEN))
        if not self.local:
            frame = None if state.task.frames is None else state.task.frames[seat]
            return HalfMap(cells, state.task.start, state.task.goal, frame)
        around = state.position + STEPS
        neighbours = jnp.pad(cells, 1, constant_values=WALL)[around[:, 0] + 1, around[:, 1] + 1]
        came_from = (around == state.previous).all(axis=1)
        return Surroundings(jnp.where(came_from, BACK, neighbours), jnp.sign(state.task.goal - state.position))

    def ending(self, state: State) -> Array:
        return state.ending

    def scores(self, state: State) -> dict[str, Array]:
        whole, left = _at(state.distance, state.task.start), _at(state.distance, state.position)
        return {"weighted_outcome": (whole - left) / whole, "success": (left == 0) & (state.ending != CRASHED)}

    def disguise(self, state: State, other: Task, seat: int) -> State:
        hidden = (state.task.owner == 1 - seat) & (manhattan(self.size, state.position) > 0)
        task = state.task._replace(walls=jnp.where(hidden, other.walls, state.task.walls))
        if task.frames is not None and other.frames is not None:
            task = task._replace(frames=other.frames.at[seat].set(task.frames[seat]))
        return state._replace(task=task, distance=distances(task.walls, task.goal))


def moved(cell: Cell, move: int) -> Cell:
    """Where a move leads, whatever is there."""
    down, right = STEPS[move].tolist()
    return cell[0] + down, cell[1] + right


def _at(grid: Array, cell: Array) -> Array:
    return grid[cell[0], cell[1]]
