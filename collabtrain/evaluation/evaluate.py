"""Evaluating a player on held-out tasks."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from collabtrain import processes
from collabtrain.episode import Episode
from collabtrain.errors import UsageError
from collabtrain.evaluation.diagnosis import diagnose, has_diagnosis
from collabtrain.evaluation.lineups import Lineup, plan_lineups
from collabtrain.evaluation.results import provenance, summarise
from collabtrain.evaluation.store import RESULTS, append_episodes, finished_episodes
from collabtrain.files import FORMAT, PathLike, write_json
from collabtrain.folders import claim
from collabtrain.game import Game
from collabtrain.players import Player, Scripted
from collabtrain.players.loading import load_player
from collabtrain.registry import address_of
from collabtrain.report.page import REPORT, write_report
from collabtrain.rollout import Match, begin, rollout, swap_seat
from collabtrain.tasks import derive_seed, draw_tasks, read_tasks, task_id

MAX_EPISODES = 100_000

Progress = Callable[[int, int], None]  # episodes done, episodes in all


def evaluate(
    game: Game,
    player: Player | str,
    *,
    partner: Player | str | None = None,
    settings: Sequence[str] = (),
    cross_play: Sequence[Player | str] = (),
    relay: Player | str | None = None,
    relay_turns: Sequence[int] = (0, 2, 4, 6, 8),
    grader: Player | str | None = None,
    judge: Player | str | None = None,
    fixed_seats: Mapping[int, Player | str] | None = None,
    drift: bool = False,
    tasks: PathLike | None = None,
    episodes: int | None = None,
    samples_per_task: int = 1,
    seed: int = 0,
    split: str = "test",
    batch_size: int = 200,
    output_dir: PathLike | None = None,
    progress: Progress | None = None,
    report: bool = True,
) -> dict[str, Any]:
    """Plays solo, team and the silent floor on the same tasks, and returns the contents of `results.json`.

    `settings` adds "muted" and "swapped". `cross_play` adds a matrix over `player` and those listed. `relay` is a
    stronger player who primes or recovers the team. `judge` answers what the game's diagnosis cannot compute.
    `drift` adds an adapter's KL from its base model to the team's scores.
    `fixed_seats` keep their own players in every team but the silent one. `tasks` is a file to play in place of a
    split; `episodes` defaults to all of it, or to the game's. With `output_dir`, the same call goes on after a kill,
    and `report` writes `report.html` there.
    """
    given, split = ([], split) if tasks is None else read_tasks(game, tasks, seed)
    episodes = (len(given) or game.episodes) if episodes is None else episodes
    if min(episodes, samples_per_task, batch_size) < 1 or episodes * samples_per_task > MAX_EPISODES:
        raise UsageError(
            f"episodes, samples_per_task and batch_size must be at least 1, with at most {MAX_EPISODES} episodes."
        )
    if given and len(given) < (needed := max(episodes, 2 * ("swapped" in settings))):
        raise UsageError(f"This evaluation needs {needed} tasks, but {tasks} holds {len(given)}.")
    # A swapped seat sees the next task.
    played = (given * 2)[: episodes + 1] or draw_tasks(game.env, split, seed, episodes + 1)
    cast = _Cast(game)
    first, others = cast.add(player), [cast.add(each) for each in cross_play]
    partner, relay, grader, judge = (cast.add(each) if each else None for each in (partner, relay, grader, judge))
    if judge and not has_diagnosis(game):
        raise UsageError(f"The game {game.name} has no questions for a judge. Leave out --judge.")
    if isinstance(judge, Scripted):
        raise UsageError("A script cannot answer a judge's questions. Name a model, an endpoint or human.")
    if drift and "adapter_sha256" not in first.describe().get("seats", [first.describe()])[0]:
        raise UsageError(f"--drift compares an adapter with its base model, but {first.name} is no adapter.")
    fixed = {seat: cast.add(each) for seat, each in (fixed_seats or {}).items()}
    lineups = plan_lineups(game, first, partner, settings, others, relay, relay_turns, grader, fixed)
    job = {
        "game": address_of(game),
        "level": game.level,
        "game_args": game.args,
        "prompts_hash": game.prompts_hash,
        "episodes": episodes,
        "samples_per_task": samples_per_task,
        "seed": seed,
        "split": split,
        "players": [each.describe() for each in cast.players.values()],
        "settings": {name: [each.name for each in lineup.players] for name, lineup in lineups.items()},
        "cross_play": [each.name for each in [first, *others]] if others else [],
        "judge": judge and judge.name,
        "drift": drift,
    }
    batches = functools.partial(
        _play, lineups, judge, first if drift else None, played, samples_per_task, seed, batch_size
    )
    return carry_out(game, job, batches, output_dir, progress, report)


def carry_out(
    game: Game,
    job: dict[str, Any],
    batches: Callable[[set[str]], Iterator[list[Episode]]],
    output_dir: PathLike | None,
    progress: Progress | None,
    report: bool = True,
) -> dict[str, Any]:
    """Gathers a job's episodes and sums them up. `batches` gets the ids of those that the folder already has."""
    folder, began = None if output_dir is None else Path(output_dir), time.monotonic()
    with claim(folder, job) if folder else nullcontext():
        played = processes.on_first(finished_episodes, folder) if folder else []
        for batch in batches({episode.id for episode in played}):
            if folder:
                processes.on_first(append_episodes, folder, batch)
            played += batch
            if progress:
                progress(len(played), len(job["settings"]) * job["episodes"] * job["samples_per_task"])
        order = list(job["settings"])
        played.sort(key=lambda episode: (order.index(episode.setting), episode.id))
        results = {"format": FORMAT, **job, **summarise(game, played), **provenance()}
        results["caveat"] = game.caveat(job)
        results["seconds"] = time.monotonic() - began
        if folder:
            processes.on_first(write_json, folder / RESULTS, results)
            if report:
                processes.on_first(write_report, [folder], folder / REPORT, [game])
    return results


class _Cast:
    """The players of an evaluation. A name that is given twice is loaded once."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.players: dict[Player | str, Player] = {}

    def add(self, given: Player | str) -> Player:
        if given not in self.players:
            self.players[given] = load_player(given, self.game.temperature) if isinstance(given, str) else given
        player = self.players[given]
        if isinstance(player, Scripted):
            player.script_of(self.game)  # an unknown script fails now, not an hour in
        return player


def _with_drift(episode: Episode, player: Player, lineup: Lineup) -> Episode:
    by_token = (
        [] if episode.lost else player.drift([turn for turn in episode.turns if lineup.players[turn.seat] is player])
    )
    return replace(episode, scores=episode.scores | {"kl_from_base": fmean(by_token)}) if by_token else episode


def _play(
    lineups: dict[str, Lineup],
    judge: Player | None,
    drifting: Player | None,
    tasks: Sequence[Any],
    samples: int,
    seed: int,
    batch_size: int,
    done: set[str],
) -> Iterator[list[Episode]]:
    """Batches of the episodes that are not yet done, shared among the processes."""
    size = batch_size * processes.process_count()
    identifiers = [task_id(lineups["team"].game.env, task) for task in tasks[:-1]]
    for name, lineup in lineups.items():
        labels = {(index, n): f"{name}/{task}/{n}" for index, task in enumerate(identifiers) for n in range(samples)}
        plays = [play for play, label in labels.items() if label not in done]
        for first in range(0, len(plays), size):
            own = processes.own_share(plays[first : first + size])
            matches = []
            for start, (index, sample) in zip(begin(lineup.game, [tasks[index] for index, _ in own]), own, strict=True):
                start = replace(start, id=labels[index, sample], setting=name)
                if lineup.swapped_seat is not None:
                    start = swap_seat(start, lineup.swapped_seat, tasks[index + 1])
                # The seed is the same in every setting, which sharpens the paired differences.
                matches.append(Match(start, lineup.players, derive_seed(seed, start.task_id, sample)))
            ended = rollout(lineup.game, matches, rewindable=has_diagnosis(lineup.game))
            if drifting and name == "team":
                ended = [_with_drift(episode, drifting, lineup) for episode in ended]
            diagnosed = diagnose(lineup.game, ended, None if name == "silent" else judge)
            batch = [episode.stored(tokens=False) for episode in diagnosed]
            yield [episode for share in processes.from_all(batch) for episode in share]
