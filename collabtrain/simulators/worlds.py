"""Running an environment on many episodes at once, in batches of one size so that nothing recompiles."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from collabtrain.episode import World
from collabtrain.game import Environment


def in_batches(function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], size: int) -> list[Any]:
    """Calls a compiled, vmapped function on every tuple of arguments, and returns the results on the host."""
    results = []
    for start in range(0, len(arguments), size):
        batch = arguments[start : start + size]
        stacked = jax.tree.map(lambda *leaves: np.array(leaves + leaves[:1] * (size - len(leaves))), *batch)
        leaves, structure = jax.tree.flatten(jax.device_get(function(*stacked)))
        results += [jax.tree.unflatten(structure, [leaf[index] for leaf in leaves]) for index in range(len(batch))]
    return results


def reset(env: Environment, tasks: Sequence[Any]) -> list[World]:
    started = in_batches(functools.partial(_reset, env), [(task,) for task in tasks], env.batch)
    return [_world(env, *result) for result in started]


def step(env: Environment, worlds: Sequence[World], actions: Sequence[Any]) -> list[tuple[World, float]]:
    arguments = [(world.state, np.asarray(action, np.int32)) for world, action in zip(worlds, actions, strict=True)]
    stepped = in_batches(functools.partial(_step, env), arguments, env.batch)
    return [(_world(env, *result), float(reward)) for result, reward in stepped]


def swap(env: Environment, worlds: Sequence[World], others: Sequence[Any], seat: int) -> list[World]:
    """The worlds with all that is private to `seat` taken from other tasks."""
    arguments = [(world.state, other) for world, other in zip(worlds, others, strict=True)]
    return [_world(env, *result) for result in in_batches(functools.partial(_swap, env, seat), arguments, env.batch)]


def _describe(env: Environment, state: Any) -> tuple[Any, ...]:
    return state, tuple(env.observe(state, seat) for seat in range(env.seats)), env.scores(state), env.ending(state)


def _world(env: Environment, state: Any, observations: tuple[Any, ...], scores: dict[str, Any], ending: Any) -> World:
    return World(state, observations, {name: float(score) for name, score in scores.items()}, env.endings[ending])


@functools.partial(jax.jit, static_argnums=0)
def _reset(env: Environment, tasks: Any) -> Any:
    return jax.vmap(lambda task: _describe(env, env.reset(task)))(tasks)


@functools.partial(jax.jit, static_argnums=0)
def _step(env: Environment, states: Any, actions: Any) -> Any:
    def one(state: Any, action: Any) -> Any:
        state, reward = env.step(state, action)
        return _describe(env, state), reward

    return jax.vmap(one)(states, actions)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _swap(env: Environment, seat: int, states: Any, others: Any) -> Any:
    def one(state: Any, other: Any) -> Any:
        for partner in range(env.seats):
            if partner != seat:
                state = env.disguise(state, other, partner)
        return _describe(env, state)

    return jax.vmap(one)(states, others)
