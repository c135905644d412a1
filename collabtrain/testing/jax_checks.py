"""The checks of `check_game` that only rules in JAX get: tracing, stored actions and privacy."""

from collections.abc import Sequence
from typing import Any

import chex
import jax
import numpy as np

from collabtrain.episode import Episode
from collabtrain.games.environment import State, Task
from collabtrain.games.game import Game
from collabtrain.games.simulators import worlds


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def check_tracing(game: Game, episodes: Sequence[Episode]) -> None:
    env = game.env
    actions = [action for episode in episodes for action in episode.actions]

    def advance(state: State, action: Any) -> Any:
        state, reward = env.step(state, action)
        observations = [env.observe(state, seat) for seat in range(env.seats)]
        return state, (reward, observations, env.scores(state), env.ending(state))

    chex.clear_trace_counter()
    start = jax.jit(jax.vmap(chex.assert_max_traces(lambda key: env.reset(env.draw(key)), n=1)))
    step = jax.jit(jax.vmap(chex.assert_max_traces(advance, n=1)))
    for number in range(2):
        states = start(jax.random.split(jax.random.key(number), 2))
        for action in actions[:3]:
            try:
                states, _ = step(states, np.stack([worlds.as_action(env, action)] * 2))
            except AssertionError as error:
                raise AssertionError("step was traced again: it must return the shapes and dtypes of reset") from error


def check_actions(game: Game, episodes: Sequence[Episode]) -> None:
    for old in episodes:
        world = old.at(0).world
        assert world is not None
        for action in old.actions:
            world = game.env.simulator.step([world], [action])[0][0]
        same = all(old.scores[name] == score for name, score in world.scores.items() if not old.lost)
        require(same, f"task {old.task_id} replayed differently from its actions")


def check_privacy(game: Game, episodes: Sequence[Episode], others: Sequence[Task]) -> None:
    """Changing what a seat may not see must change nothing that it is told, and for some seat, something that a
    partner is. A speaker may see everything, as long as its listener does not.
    """
    env = game.env
    moments = [
        (world, others[index % len(others)])
        for index, episode in enumerate(episodes)
        for turn in range(0, len(episode.turns), 2)
        if (world := episode.at(turn).world)
    ]

    def told(observations: Sequence[Any], seat: int) -> tuple[str, Any]:
        view = game.view(observations, seat)
        with np.printoptions(threshold=1 << 30):
            return repr(view), game.prompt(view, seat, ())

    hidden = False
    for seat in range(env.seats):

        def disguised(state: State, other: Task, seat: int = seat) -> Any:
            return [env.observe(env.disguise(state, other, seat), observer) for observer in range(env.seats)]

        changed = worlds.in_batches(
            jax.jit(jax.vmap(disguised)), [(world.state, other) for world, other in moments], env.batch
        )
        noticed = {
            observer
            for (world, _), observations in zip(moments, changed, strict=True)
            for observer in range(env.seats)
            if told(world.observations, observer) != told(observations, observer)
        }
        require(seat not in noticed, f"seat {seat} is told something that it may not see")
        hidden = hidden or bool(noticed)
    require(hidden, "disguise hides nothing from any seat that another seat sees")
