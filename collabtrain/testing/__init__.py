"""A conformance test for any game: call `check_game(game)` from a test of your own."""

import contextlib
import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from collabtrain.episode import Episode, Turn
from collabtrain.errors import UsageError
from collabtrain.evaluation.controls import NOTHING_TO_TELL, idle_controls
from collabtrain.games.environment import Task
from collabtrain.games.game import Game
from collabtrain.games.simulators import worlds
from collabtrain.games.tasks import draw_tasks, task_to_json
from collabtrain.players import Player, Request, Scripted
from collabtrain.players.withheld import withholding
from collabtrain.rollout import Match, begin, replay, rollout, views
from collabtrain.testing import jax_checks
from collabtrain.testing.jax_checks import require

__all__ = ["check_game"]

SCRIPTS = ("expert", "silent", "careless", "random")
UNHEARD = "expert with its messages withheld"


class _Parrot(Player):
    """Plays a game that has no expert, by repeating a few words of its prompt."""

    name = "a stand-in player"

    def reply(self, requests: Sequence[Request]) -> list[Turn]:
        turns = []
        for request in requests:
            rng = random.Random(request.seed)
            words = rng.choice(request.chat)["content"].split() or ["Yes"]
            first = rng.randrange(len(words))
            turns.append(Turn(" ".join(words[first : first + rng.randint(1, 8)])))
        return turns


def check_game(game: Game, episodes: int = 32, seed: int = 0) -> None:
    """Checks that a game can be trained on and trusted.

    It checks: jit and vmap without retracing; the same key gives the same episode; stored episodes replay exactly;
    no seat is told what it may not see, and something is hidden from some seat; scores keep to `score_range`;
    solo, the floor, muting and swapping each change the prompts; and, as far as the game has those
    scripts, `expert` scores more than the floor, and `silent` no less than `random`. In a game of plain objects,
    copies must replay alike, and the seats' views must differ; nothing there declares what is private.

    Args:
        game: One level, with its settings.
        episodes: How many training tasks each script plays.
        seed: Picks them.

    Raises:
        AssertionError: Naming the property that the game lacks.

    Example:
        ```python
        from collabtrain import load_game
        from collabtrain.testing import check_game

        check_game(load_game("drills"), episodes=8)
        ```
    """
    in_jax = isinstance(game.env.simulator, worlds.JaxSimulator)
    if not in_jax:
        _check_copies(game, seed)
    tasks = draw_tasks(game.env, "train", seed, episodes)
    again = draw_tasks(game.env, "train", seed, episodes)
    require(list(map(task_to_json, tasks)) == list(map(task_to_json, again)), "the same key gave another task")

    scripts = [script for script in SCRIPTS if script in game.scripts]
    if "expert" not in scripts:
        scripts.append(_Parrot.name)
    try:
        played = {script: _play(game, tasks, script) for script in scripts}
    except UsageError as error:
        raise AssertionError(str(error)) from error
    if "expert" in played:
        require(any(episode.actions for episode in played["expert"]), "the expert never acts")
    talks = [episode for script in ("expert", "careless", _Parrot.name) for episode in played.get(script, [])]
    if in_jax:
        jax_checks.check_tracing(game, talks)
    for twin in (game, *map(game.alone, game.twins)):
        for script in scripts:
            first = _play(twin, tasks[:8], script) if twin.twin else played[script][:8]
            require(first == _play(twin, tasks[:8], script), f"the same seed gave another episode with {script}")
            _check_replay(twin, first)
            if in_jax:
                jax_checks.check_actions(twin, first)
    if in_jax:
        jax_checks.check_privacy(game, talks, tasks[1:] + tasks[:1])
    else:
        openings = [views(game, [(start, seat) for seat in range(game.seats)]) for start in begin(game, tasks)]
        require(any(len(set(map(repr, seen))) > 1 for seen in openings), "every seat is told the same")
    _check_controls(game, played.get("expert") or played[_Parrot.name])
    _check_scripts(game, played, seed)


def _check_copies(game: Game, seed: int) -> None:
    """Plain objects can reach what no copy holds, such as a global random generator."""

    def shared_generators() -> str:
        return repr((random.getstate(), [np.asarray(part).tolist() for part in np.random.get_state()]))

    def course(episode: Episode) -> list[str]:
        seen = views(game, [(moment, seat) for moment in episode.decisions() for seat in range(game.seats)])
        return [*map(repr, seen), repr(episode.scores)]

    before = shared_generators()
    players = [Scripted("expert") if "expert" in game.scripts else _Parrot()] * (game.seats + game.graded)
    tasks = draw_tasks(game.env, "train", seed, 16)
    starts = begin(game, tasks)
    openings = list(map(course, starts))
    first, second = (rollout(game, [Match(start, players, seed) for start in starts]) for _ in range(2))
    require(list(map(course, starts)) == openings, "playing a copy changed the original. Change state only in step")
    alike = list(map(course, first)) == list(map(course, second)) and openings == list(map(course, begin(game, tasks)))
    require(
        alike and shared_generators() == before,
        "copies of a state do not replay alike, as with a global random generator or a clock. Take all randomness "
        "from the task's seed. Until then, train with --credit episode, which compares no forks",
    )


def _check_controls(game: Game, team: Sequence[Episode]) -> None:
    """One seat may have nothing to tell, but then another must have."""
    others = [json.dumps(episode.task) for episode in [*team[1:], *team[:1]]]
    swapped_tasks = {episode.task_id: other for episode, other in zip(team, others, strict=True)}
    swapped = [f"swapped_{seat}" for seat in game.informants if len(team) > 1]
    settings = [*({"solo"} & set(game.twins)), *swapped]
    if game.informants:
        settings += ["silent", *(f"muted_{seat}" for seat in game.informants)]
    faults = idle_controls(game, team, settings, swapped_tasks)
    for setting, fault in faults.items():
        require(fault == NOTHING_TO_TELL, f"{setting} is no control: {fault}")
    require(not swapped or not set(swapped) <= set(faults), "no seat is told anything else when its task is swapped")


def _check_scripts(game: Game, played: Mapping[str, Sequence[Episode]], seed: int) -> None:
    def score(episodes: Sequence[Episode]) -> float:
        return fmean(episode.scores[game.metric] for episode in episodes if not episode.lost)

    means = {script: score(episodes) for script, episodes in played.items()}
    for better, worse in (("expert", "silent"), ("silent", "random")):
        if better in means and worse in means:
            require(means[better] >= means[worse], f"{better} scores less than {worse}: {means}")
    if not game.informants or "expert" not in played:
        return
    floor = "silent" if "silent" in played else UNHEARD
    if floor not in means:
        means[floor] = score(_play(game, draw_tasks(game.env, "train", seed, len(played["expert"])), floor))
    if means["expert"] <= means[floor]:
        with contextlib.suppress(UsageError):  # a few tasks may all be easy, so try more if the game has them
            tasks = draw_tasks(game.env, "train", seed, 4 * len(played["expert"]))
            means = {script: score(_play(game, tasks, script)) for script in ("expert", floor)}
        require(
            means["expert"] > means[floor],
            f"{floor} scores as much as expert, so it passes information on, or talk is of no use: {means}",
        )


def _play(game: Game, tasks: Sequence[Task], script: str) -> list[Episode]:
    players: list[Player] = [_Parrot() if script == _Parrot.name else Scripted(script)] * (game.seats + game.graded)
    if script == UNHEARD:
        experts = [Scripted("expert")] * len(players)
        players = [*withholding(experts[: game.seats], range(game.seats)), *experts[game.seats :]]
    return rollout(game, [Match(start, players, seed) for seed, start in enumerate(begin(game, tasks))])


def _check_replay(game: Game, episodes: Sequence[Episode]) -> None:
    stored = [Episode.from_json(json.loads(json.dumps(episode.to_json()))) for episode in episodes]
    for old, new in zip(episodes, replay(game, stored), strict=True):
        require(replace(new, game_args=old.game_args) == old, f"task {old.task_id} replayed differently from its turns")
