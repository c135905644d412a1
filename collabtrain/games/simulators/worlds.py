"""Running a JAX environment on many episodes at once, in batches of one size so that nothing recompiles."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from collabtrain.episode import World
from collabtrain.errors import UsageError
from collabtrain.games.environment import Environment, State, Task


@dataclass(frozen=True)
class JaxSimulator:
    env: Environment

    def draw(self, seeds: Iterator[int]) -> Iterator[tuple[Task, bool]]:
        env = self.env
        while keys := [(np.array(divmod(seed, 1 << 32), np.uint32),) for seed in itertools.islice(seeds, env.batch)]:
            # Newer JAX splits keys differently by default; this is the scheme that 0.4.38 has too.
            with jax.threefry_partitionable(False):
                drawn = in_batches(functools.partial(_draw, env), keys, env.batch)
            yield from drawn

    def read_task(self, record: Mapping[str, Any]) -> Task:
        def leaf(path: Any, like: Any) -> np.ndarray:
            try:
                return np.array(record[leaf_name(path)], like.dtype).reshape(like.shape)
            except (KeyError, TypeError, ValueError) as error:
                raise UsageError(
                    f"A stored task's {leaf_name(path)!r} is missing or does not fit {self.env}."
                ) from error

        return jax.tree_util.tree_map_with_path(leaf, _shapes(self.env))

    def reset(self, tasks: Sequence[Task]) -> list[World]:
        started = in_batches(functools.partial(_reset, self.env), [(task,) for task in tasks], self.env.batch)
        return [_world(self.env, *result) for result in started]

    def step(self, worlds: Sequence[World], actions: Sequence[ArrayLike]) -> list[tuple[World, float]]:
        env = self.env
        arguments = [(world.state, as_action(env, action)) for world, action in zip(worlds, actions, strict=True)]
        stepped = in_batches(functools.partial(_step, env), arguments, env.batch)
        return [(_world(env, *result), float(reward)) for result, reward in stepped]

    def swap(self, worlds: Sequence[World], others: Sequence[Task], seat: int) -> list[World]:
        arguments = [(world.state, other) for world, other in zip(worlds, others, strict=True)]
        swapped = in_batches(functools.partial(_swap, self.env, seat), arguments, self.env.batch)
        return [_world(self.env, *result) for result in swapped]

    def stored_action(self, action: ArrayLike) -> Any:
        return np.asarray(action).tolist()


def leaf_name(path: Any) -> str:
    return ".".join(str(key).strip(".[]'") for key in path) or "task"


def in_batches(function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], size: int) -> list[Any]:
    """Calls a compiled, vmapped function on every tuple of arguments, and returns the results on the host."""
    results = []
    for start in range(0, len(arguments), size):
        batch = arguments[start : start + size]
        stacked = jax.tree.map(lambda *leaves: np.array(leaves + leaves[:1] * (size - len(leaves))), *batch)
        leaves, structure = jax.tree.flatten(jax.device_get(function(*stacked)))
        results += [jax.tree.unflatten(structure, [leaf[index] for leaf in leaves]) for index in range(len(batch))]
    return results


def as_action(env: Environment, action: ArrayLike) -> np.ndarray:
    """Of one type whatever its width, so that nothing recompiles."""
    values = np.asarray(action)
    if not jax.numpy.issubdtype(values.dtype, np.floating):
        return values.astype(np.int32)
    # A referee may fill `np.zeros` with whole numbers that the rules then index with.
    means_ints = bool((values % 1 == 0).all()) and not _takes_floats(env, values.shape)
    return values.astype(np.int32 if means_ints else np.float32)


@functools.cache
def _takes_floats(env: Environment, shape: tuple[int, ...]) -> bool:
    def types(state: State) -> list[np.dtype]:
        return [leaf.dtype for leaf in jax.tree.leaves(state)]

    before = jax.eval_shape(lambda key: env.reset(env.draw(key)), jax.random.key(0))
    try:
        after, _ = jax.eval_shape(env.step, before, jax.ShapeDtypeStruct(shape, np.float32))
    except TypeError:
        return False
    return types(after) == types(before)


@functools.cache
def _shapes(env: Environment) -> Any:
    return jax.eval_shape(env.draw, jax.random.key(0))


@functools.partial(jax.jit, static_argnums=0)
def _draw(env: Environment, words: Any) -> Any:
    tasks = jax.vmap(env.draw)(jax.random.wrap_key_data(words, impl="threefry2x32"))
    return tasks, jax.vmap(env.playable)(tasks)


def _describe(env: Environment, state: State) -> tuple[Any, ...]:
    return state, tuple(env.observe(state, seat) for seat in range(env.seats)), env.scores(state), env.ending(state)


def _world(env: Environment, state: State, observations: tuple[Any, ...], scores: dict[str, Any], ending: Any) -> World:
    return World(state, observations, {name: float(score) for name, score in scores.items()}, env.endings[ending])


@functools.partial(jax.jit, static_argnums=0)
def _reset(env: Environment, tasks: Task) -> Any:
    return jax.vmap(lambda task: _describe(env, env.reset(task)))(tasks)


@functools.partial(jax.jit, static_argnums=0)
def _step(env: Environment, states: State, actions: jax.Array) -> Any:
    def one(state: State, action: jax.Array) -> Any:
        state, reward = env.step(state, action)
        return _describe(env, state), reward

    return jax.vmap(one)(states, actions)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _swap(env: Environment, seat: int, states: State, others: Task) -> Any:
    def one(state: State, other: Task) -> Any:
        for partner in range(env.seats):
            if partner != seat:
                state = env.disguise(state, other, partner)
        return _describe(env, state)

    return jax.vmap(one)(states, others)
