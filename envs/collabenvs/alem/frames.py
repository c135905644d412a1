"""Frames: the part of a world that one agent's text can depend on, as one small vector.

A whole world is 389 kB and has nine levels. The authors' text needs only the current level, and of its maps only
the tiles in sight. So a history of frames is cheap to keep, and cannot leak what lies out of sight.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from collabenvs.alem import upstream

LEVELS, SIDE = 9, 48
SIGHT = np.array([9, 11])  # rows, columns
UNREAD = -1  # the action of a reply that names none; it is played as Noop
_MARGIN = SIGHT // 2


class Feedback(NamedTuple):
    """On an agent's last action."""

    action: Array
    refused: Array
    reward: Array
    unlocked: Array  # bool (achievements,)


class Frame(NamedTuple):
    world: Any  # the authors' `EnvState`
    feedback: Feedback
    legal: Array  # bool (actions,)


def pack(frame: Frame, seat: int) -> Array:
    level, (row, column) = frame.world.player_level, frame.world.player_position[seat]

    def part(leaf: Array) -> Array:
        if leaf.shape == (LEVELS, SIDE, SIDE):
            padded = jnp.pad(leaf[level], [(margin, margin) for margin in _MARGIN])
            return jax.lax.dynamic_slice(padded, (row, column), SIGHT.tolist())
        return leaf[level] if leaf.shape[:1] == (LEVELS,) else leaf

    # The random key is the one thing that float32 would not hold exactly, and no text reads it.
    frame = frame._replace(world=frame.world.replace(state_rng=jnp.zeros(2, jnp.uint32)))
    return jnp.concatenate([part(jnp.asarray(leaf)).ravel().astype(jnp.float32) for leaf in jax.tree.leaves(frame)])


def unpack(vector: np.ndarray, seat: int) -> Frame:
    """On the host. Every level is a copy of the current one, and tiles out of sight are zero."""
    likes, structure, shapes = _layout()
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = [
        part.reshape(shape).astype(like.dtype)
        for part, shape, like in zip(np.split(vector, ends[:-1]), shapes, likes, strict=True)
    ]
    row, column = jax.tree.unflatten(structure, parts).world.player_position[seat]

    def whole(part: np.ndarray, like: Any) -> np.ndarray:
        if like.shape == (LEVELS, SIDE, SIDE):
            padded = np.zeros(SIDE + 2 * _MARGIN, like.dtype)
            padded[row : row + SIGHT[0], column : column + SIGHT[1]] = part
            part = padded[_MARGIN[0] : -_MARGIN[0], _MARGIN[1] : -_MARGIN[1]]
        return part if part.shape == like.shape else np.broadcast_to(part, like.shape)

    return jax.tree.unflatten(structure, list(map(whole, parts, likes)))


def first_frames(env: Any, world: Any) -> list[Frame]:
    nothing = Feedback(jnp.int32(0), jnp.bool_(False), jnp.float32(0), jnp.zeros_like(world.achievements[0]))
    return [Frame(world, nothing, legal) for legal in env.get_avail_actions(world).values()]


@functools.cache
def _layout() -> tuple[list[Any], Any, list[tuple[int, ...]]]:
    env = upstream.wrapper("easy").env
    frame = jax.eval_shape(lambda key: first_frames(env, env.reset(key)[1])[0], jax.random.PRNGKey(0))
    likes, structure = jax.tree.flatten(frame)
    shapes = [
        tuple(SIGHT) if like.shape == (LEVELS, SIDE, SIDE) else like.shape[like.shape[:1] == (LEVELS,) :]
        for like in likes
    ]
    return likes, structure, shapes
