"""A conformance test for any game: call `check_game(game)` from a test of your own."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import chex
import jax
import numpy as np

from collabtrain.episode import Episode
from collabtrain.evaluation.statistics import by_task, difference
from collabtrain.game import Game
from collabtrain.players import Scripted
from collabtrain.rollout import Match, begin, replay, rollout
from collabtrain.simulators import worlds
from collabtrain.tasks import draw_tasks, task_to_json

__all__ = ["check_game"]

SCRIPTS = ("expert", "silent", "careless", "random")


def check_game(game: Game, episodes: int = 32, seed: int = 0) -> None:
    """Raises `AssertionError`, naming the broken property, unless the game has them all.

    It checks: jit and vmap without retracing; the same key gives the same episode; stored episodes replay exactly;
    no seat is told what it may not see; and neither is `expert` worse than `silent`, nor `silent` than `random`.
    """
    _require(set(SCRIPTS) <= set(game.scripts), f"the game needs the scripts {SCRIPTS}")
    _require("solo" in game.twins, "the game needs a twin called 'solo'")
    tasks = draw_tasks(game.env, "train", seed, episodes)
    again = draw_tasks(game.env, "train", seed, episodes)
    _require(list(map(task_to_json, tasks)) == list(map(task_to_json, again)), "the same key gave another task")

    played = {script: _play(game, tasks, script) for script in SCRIPTS}
    _check_tracing(game, played["expert"])
    for twin in (game, *map(game.alone, game.twins)):
        for script in SCRIPTS:
            first = _play(twin, tasks[:8], script) if twin.twin else played[script][:8]
            _require(first == _play(twin, tasks[:8], script), f"the same seed gave another episode with {script}")
            _check_replay(twin, first)
    _check_privacy(game, played["expert"] + played["careless"], tasks[1:] + tasks[:1])
    for better, worse in (("expert", "silent"), ("silent", "random")):
        lead = difference(by_task(played[better], game.metric), by_task(played[worse], game.metric))
        _require(lead is not None and lead["mean"] >= 0, f"{better} scores less than {worse}: {lead}")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def _play(game: Game, tasks: Sequence[Any], script: str) -> list[Episode]:
    players = [Scripted(script)] * (game.seats + game.graded)
    return rollout(game, [Match(start, players, seed) for seed, start in enumerate(begin(game, tasks))])


def _check_tracing(game: Game, episodes: Sequence[Episode]) -> None:
    env, actions = game.env, [action for episode in episodes for action in episode.actions]
    _require(bool(actions), "the expert never acts")

    def advance(state: Any, action: Any) -> Any:
        state, reward = env.step(state, action)
        return state, (
            reward,
            [env.observe(state, seat) for seat in range(env.seats)],
            env.scores(state),
            env.ending(state),
        )

    chex.clear_trace_counter()
    start = jax.jit(jax.vmap(chex.assert_max_traces(lambda key: env.reset(env.draw(key)), n=1)))
    step = jax.jit(jax.vmap(chex.assert_max_traces(advance, n=1)))
    for number in range(2):
        states = start(jax.random.split(jax.random.key(number), 2))
        for action in actions[:3]:
            try:
                states, _ = step(states, np.array([action, action], np.int32))
            except AssertionError as error:
                raise AssertionError("step was traced again: it must return the shapes and dtypes of reset") from error


def _check_replay(game: Game, episodes: Sequence[Episode]) -> None:
    stored = [Episode.from_json(json.loads(json.dumps(episode.to_json()))) for episode in episodes]
    for old, new in zip(episodes, replay(game, stored), strict=True):
        _require(
            replace(new, game_args=old.game_args) == old, f"task {old.task_id} replayed differently from its turns"
        )
        world = old.at(0).world
        assert world is not None
        for action in old.actions:
            world = worlds.step(game.env, [world], [action])[0][0]
        same = all(old.scores[name] == score for name, score in world.scores.items() if not old.lost)
        _require(same, f"task {old.task_id} replayed differently from its actions")


def _check_privacy(game: Game, episodes: Sequence[Episode], others: Sequence[Any]) -> None:
    """Changing what a seat may not see must change nothing that it is told, and something that a partner is."""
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

    for seat in range(env.seats):

        def disguised(state: Any, other: Any, seat: int = seat) -> Any:
            return [env.observe(env.disguise(state, other, seat), each) for each in range(env.seats)]

        changed = worlds.in_batches(
            jax.jit(jax.vmap(disguised)), [(world.state, other) for world, other in moments], env.batch
        )
        noticed = {
            observer
            for (world, _), observations in zip(moments, changed, strict=True)
            for observer in range(env.seats)
            if told(world.observations, observer) != told(observations, observer)
        }
        _require(seat not in noticed, f"seat {seat} is told something that it may not see")
        _require(bool(noticed), f"disguise hides nothing from seat {seat} that another seat sees")
