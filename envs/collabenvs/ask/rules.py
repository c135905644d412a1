"""The rules, in pure JAX. Notes link words of one kind to words of the next, and a chain of them leads to a place."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from collabtrain import Environment, choose

UNKNOWN = -1
SPLITS = ("train", "validation", "test")


class Task(NamedTuple):
    split: Array  # an index into SPLITS; all the task's words are of that split
    question: Array  # a word of the first kind
    notes: Array  # int (hops, notes, 2): a word, and the word of the next kind that it leads to
    answer: Array  # the word that the question's chain ends with


class State(NamedTuple):
    task: Task
    answered: Array
    right: Array


class Observation(NamedTuple):
    question: Array  # UNKNOWN for every seat but 0
    notes: Array  # UNKNOWN for those of other seats


@dataclass(frozen=True)
class Rules(Environment[Task, State]):
    """Seat 0 is asked where a thing is, and answers once.

    Observation: seat 0 sees the question, and each seat the notes that it holds.
    Action: the number of a place, or UNKNOWN.
    Reward and score: `correct`, 1 for the right place.
    """

    endings = ("", "answered")

    sizes: tuple[tuple[int, ...], ...]  # for each kind of word along the chain, how many each split has
    holders: tuple[tuple[int, ...], ...]  # for each hop, the seat that holds each note

    @property
    def seats(self) -> int:  # type: ignore[override]
        return 1 + max(map(max, self.holders))

    def draw(self, key: Array) -> Task:
        count = len(self.holders[0])
        keys = iter(jax.random.split(key, 1 + 2 * len(self.sizes)))
        split = choose(next(keys), len(SPLITS))
        chains = jnp.stack([_distinct_words(next(keys), sizes, split, count) for sizes in self.sizes])
        links = jnp.stack([chains[:-1], chains[1:]], -1)
        # The first chain is the one asked for, so each hop's notes are shuffled by themselves.
        notes = jnp.stack([hop[jnp.argsort(jax.random.uniform(next(keys), (count,)))] for hop in links])
        return Task(split, chains[0, 0], notes, chains[-1, 0])

    def held_out_split(self, task: Task) -> str:
        return SPLITS[int(task.split)]

    def reset(self, task: Task) -> State:
        return State(task, jnp.int32(0), jnp.float32(0))

    def step(self, state: State, action: Array) -> tuple[State, Array]:
        right = (action == state.task.answer).astype(jnp.float32)
        return State(state.task, jnp.int32(1), right), right

    def observe(self, state: State, seat: int) -> Observation:
        question = state.task.question if seat == 0 else jnp.int32(UNKNOWN)
        return Observation(question, jnp.where(self._held_by(seat), state.task.notes, UNKNOWN))

    def ending(self, state: State) -> Array:
        return state.answered

    def scores(self, state: State) -> dict[str, Array]:
        return {"correct": state.right}

    def disguise(self, state: State, other: Task, seat: int) -> State:
        question = state.task.question if seat == 0 else other.question
        notes = jnp.where(self._held_by(seat), state.task.notes, other.notes)
        return state._replace(task=other._replace(question=question, notes=notes))

    def _held_by(self, seat: int) -> Array:
        return (jnp.array(self.holders) == seat)[..., None]


def _distinct_words(key: Array, sizes: tuple[int, ...], split: Array, count: int) -> Array:
    split_of_word = jnp.array([number for number, size in enumerate(sizes) for _ in range(size)])
    places = jnp.where(split_of_word == split, jax.random.uniform(key, (sum(sizes),)), 2.0)
    return jnp.argsort(places)[:count].astype(jnp.int32)
