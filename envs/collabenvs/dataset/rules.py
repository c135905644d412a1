"""The rules. They hold only the keys of rows, so the text stays outside JAX and the referee gives the scores."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from collabtrain import Environment, choose

if TYPE_CHECKING:  # `datasets` is slow to import
    from collabenvs.dataset.labelling import Labelling
    from collabenvs.dataset.stock import Stock

ORDERS = 1 << 20


class Task(NamedTuple):
    row: ArrayLike  # uint32 (2,): the halves of a hash of the row's content
    order: ArrayLike  # seeds the shuffle of its choices


class State(NamedTuple):
    task: Task
    view_rows: Array  # uint32 (seats, 2): the row that each seat's view is from, which only a disguise changes
    answered: Array
    scores: Array


class Observation(NamedTuple):
    task: Task  # for what all seats see
    view_row: ArrayLike


def key_of(row: ArrayLike) -> int:
    high, low = np.asarray(row).tolist()
    return high << 32 | low


def task_of(key: int, order: int = 0) -> Task:
    return Task(np.array(divmod(key, 1 << 32), np.uint32), np.int32(order))


@dataclass(frozen=True)
class Rules(Environment[Task, State]):
    """Seat 0 answers once.

    Observation: which rows a seat's shared and private text come from.
    Action: the answer's scores, in the order of `score_names`.
    Reward: the one that is the game's metric.
    """

    endings = ("", "answered")

    stock: "Stock"
    seats: int  # type: ignore[misc]
    score_names: tuple[str, ...]
    metric: str
    labelling: "Labelling | None" = None  # only rows that got an answer from it are played

    def __str__(self) -> str:
        return f"the labelled part of {self.stock}" if self.labelling else str(self.stock)

    def listed_tasks(self, split: str, seed: int, count: int) -> list[Task]:
        numbers = range(len(self.stock.keys)) if split == "all" else self.stock.by_split[split]
        if self.labelling:
            numbers = self.labelling.chosen(split)
        rng = random.Random(seed)
        keys = (int(self.stock.keys[numbers[place]]) for place in _shuffled(len(numbers), rng))
        drawn = ((key, int(rng.random() * ORDERS)) for key in keys)
        playable = (task_of(key, order) for key, order in drawn if self._has_answer(key))
        return list(itertools.islice(playable, count))

    def _has_answer(self, key: int) -> bool:
        return not self.labelling or key in self.labelling.done.answers

    def draw(self, key: Array) -> Task:
        keys = np.array(sorted(self.labelling.done.answers), np.uint64) if self.labelling else self.stock.keys
        rows = np.stack(divmod(keys, np.uint64(1 << 32)), -1).astype(np.uint32)
        row_key, order_key = jax.random.split(key)
        return Task(jnp.asarray(rows)[choose(row_key, len(rows))], choose(order_key, ORDERS))

    def identity(self, task: Task) -> ArrayLike:
        return task.row

    def held_out_split(self, task: Task) -> str:
        return list(self.stock.by_split)[self.stock.splits[self.stock.number_of(key_of(task.row))]]

    def reset(self, task: Task) -> State:
        return State(task, jnp.tile(task.row, (self.seats, 1)), jnp.int32(0), jnp.zeros(len(self.score_names)))

    def step(self, state: State, action: Array) -> tuple[State, Array]:
        scores = action.astype(jnp.float32)
        return state._replace(answered=jnp.int32(1), scores=scores), scores[self.score_names.index(self.metric)]

    def observe(self, state: State, seat: int) -> Observation:
        return Observation(state.task, state.view_rows[seat])

    def ending(self, state: State) -> Array:
        return state.answered

    def scores(self, state: State) -> dict[str, Array]:
        return dict(zip(self.score_names, state.scores, strict=True))

    def disguise(self, state: State, other: Task, seat: int) -> State:
        is_seat = (jnp.arange(self.seats) == seat)[:, None]
        return state._replace(view_rows=jnp.where(is_seat, state.view_rows, other.row))


def _shuffled(count: int, rng: random.Random) -> Iterator[int]:
    """Fisher and Yates's shuffle of `range(count)`, at a cost that depends only on how many are taken."""
    moved: dict[int, int] = {}
    for place in range(count):
        picked = place + int(rng.random() * (count - place))  # only `random` is the same in every Python
        yield moved.get(picked, picked)
        moved[picked] = moved.get(place, place)
