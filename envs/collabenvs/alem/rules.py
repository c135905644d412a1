"""The authors' rules, stepped in batches with the same random keys as their wrapper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from collabenvs.alem import upstream
from collabenvs.alem.frames import SIDE, SIGHT, Feedback, Frame, first_frames, pack
from collabenvs.alem.upstream import AGENTS
from collabtrain import Environment

FIRST_SEED = 9999  # episode i of the leaderboard has seed 9999 + i
OFFICIAL_SEEDS = 1000  # kept for tests, though the leaderboard plays 20
_SCORES = {
    "total": "",
    "base": "normal_",
    "coordination": "coord_",
    "soft_sync": "soft_coord_",
    "hard_sync": "sync_hard_coord_",
    "handover": "handover_coord_",
    "construction": "construction_coord_",
}


class Task(NamedTuple):
    seed: Array


class State(NamedTuple):
    world: Any  # the authors' `EnvState`
    key: Array
    frames: Array  # float (agents, history, frame), newest last


@dataclass(frozen=True)
class Rules(Environment):
    """Three agents act at once.

    Observation: the seat's latest packed frames.
    Action: one of the authors' for each agent, or `UNREAD`.
    Reward: the change in `total`. The authors' own reward also counts achievements that a teammate already has.
    Ending: when all are dead, the boss is beaten, or after `steps`.
    Scores: the authors' percentages: `total`, `base`, `coordination`, and coordination by type.
    """

    seats = AGENTS
    endings = ("", "all dead", "boss beaten", "step limit")
    batch = 4  # a world is large, and training plays only a few at once

    difficulty: str | float
    steps: int
    history: int

    def __post_init__(self) -> None:
        upstream.wrapper(self.difficulty)  # an import under `jit` would leave tracers in the package's constants

    @property
    def _env(self) -> Any:
        return upstream.wrapper(self.difficulty).env

    @property
    def official_tasks(self) -> Sequence[Task]:
        return [Task(np.int32(FIRST_SEED + index)) for index in range(OFFICIAL_SEEDS)]  # type: ignore[arg-type]

    def draw(self, key: Array) -> Task:
        return Task((jax.random.bits(key, (), jnp.uint32) >> 1).astype(jnp.int32))

    def reset(self, task: Task) -> State:
        env = self._env
        upstream.notify("Compiling ALEM's worlds. The first time takes about a minute, and later ones use a cache.")
        key, world_key = jax.random.split(jax.random.PRNGKey(task.seed))
        world = env.reset(world_key)[1]
        return State(world, key, jnp.repeat(_packed(first_frames(env, world))[:, None], self.history, 1))

    def step(self, state: State, action: Array) -> tuple[State, Array]:
        env, played = self._env, jnp.maximum(action, 0)
        upstream.notify("Compiling ALEM's step. The first time takes about a minute, and later ones use a cache.")
        key, step_key = jax.random.split(state.key)
        _, world, rewards, _, _ = env.step_env(step_key, state.world, dict(zip(env.agents, played, strict=True)))
        was_legal, legal = env.get_avail_actions(state.world), env.get_avail_actions(world)
        unlocked = world.achievements & ~state.world.achievements
        frames = [
            Frame(
                world,
                Feedback(action[seat], ~was_legal[name][played[seat]], rewards[name], unlocked[seat]),
                legal[name],
            )
            for seat, name in enumerate(env.agents)
        ]
        after = State(world, key, jnp.concatenate([state.frames[:, 1:], _packed(frames)[:, None]], 1))
        return after, self.scores(after)["total"] - self.scores(state)["total"]

    def observe(self, state: State, seat: int) -> Array:
        return state.frames[seat]

    def ending(self, state: State) -> Array:
        world, over = state.world, self._env.is_terminal(state.world, self._env.default_params)
        return jnp.select([~world.player_alive.any(), world.timestep >= self.steps, over], [1, 3, 2], 0)

    def scores(self, state: State) -> dict[str, Array]:
        compute_score = upstream.module("alem_coop.envs.common").compute_score
        shares = compute_score(state.world, True, self._env.static_env_params)
        return {name: 100 * shares[f"Team/{key}reward_pct_of_max"][0] for name, key in _SCORES.items()}

    def disguise(self, state: State, other: Task, seat: int) -> State:
        """Tiles out of sight are shifted by the other seed, since generating its world would compile for minutes."""
        world, shift = state.world, 1 + other.seed % (SIDE - 1)
        away = jnp.abs(jnp.indices((SIDE, SIDE)) - world.player_position[seat][:, None, None])
        seen = (away <= SIGHT[:, None, None] // 2).all(0)
        maps = ("map", "item_map", "coordination_map", "soft_coordination_mask")
        world = world.replace(
            **{name: jnp.where(seen, getattr(world, name), jnp.roll(getattr(world, name), shift, 1)) for name in maps}
        )
        # A frame that has been seen stays as it was, so only a partner's newest one changes.
        newest = _packed(first_frames(self._env, world)).at[seat].set(state.frames[seat, -1])
        return state._replace(world=world, frames=state.frames.at[:, -1].set(newest))


def _packed(frames: Sequence[Frame]) -> Array:
    return jnp.stack([pack(frame, seat) for seat, frame in enumerate(frames)])
