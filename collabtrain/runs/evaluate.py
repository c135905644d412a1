"""Evaluating a player on held-out tasks."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

from collabtrain import processes
from collabtrain.episode import Episode
from collabtrain.errors import UsageError
from collabtrain.evaluation.diagnosis import has_diagnosis
from collabtrain.evaluation.lineups import plan_lineups, worded
from collabtrain.evaluation.playing import Schedule, tasks_to_play
from collabtrain.evaluation.program_controls import planned_as
from collabtrain.evaluation.results import provenance, summarise
from collabtrain.evaluation.store import MAX_EPISODES, RESULTS, append_episodes, finished_episodes
from collabtrain.games.game import Game, checked_range
from collabtrain.games.program_game import ProgramGame
from collabtrain.games.registry import address_of
from collabtrain.games.tasks import at_most, read_tasks
from collabtrain.players import Player, Scripted
from collabtrain.players.context import check_context
from collabtrain.players.limits import limit_for_untrained
from collabtrain.players.loading import PlayerLike, load_player
from collabtrain.players.spending import Meter
from collabtrain.records import EvaluationJob, PlayerDescription, Results
from collabtrain.records.files import FORMAT, PathLike, write_json
from collabtrain.records.fingerprint import source_digest
from collabtrain.records.folders import claim
from collabtrain.report.page import REPORT, write_report

Progress = Callable[[int, int], None]  # episodes done, episodes in all


def evaluate(
    game: Game,
    player: PlayerLike,
    *,
    partner: PlayerLike | None = None,
    settings: Sequence[str] = (),
    cross_play: Sequence[PlayerLike] = (),
    relay: PlayerLike | None = None,
    relay_turns: Sequence[int] = (0, 2, 4, 6, 8),
    grader: PlayerLike | None = None,
    judge: PlayerLike | None = None,
    referee: PlayerLike | None = None,
    wording: str = "auto",
    fixed_seats: Mapping[Any, PlayerLike] | None = None,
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
) -> Results:
    """Plays solo, team and the floor on the same tasks.

    The floor is the game's `silent` script, or without one the team itself with every message withheld.

    A control that changes no prompt gets no score, and `unmeasured` says why.

    A lost message is asked for again. An episode that stays lost has no score, and its setting's `details` give the
    bounds that this puts on the mean.

    Args:
        game: The level to play.
        player: Who is measured: anything that `load_player` takes. The same goes for every other player.
        partner: The teammate, in both seat orders. By default the player takes every seat.
        settings: Controls to add: "muted" and "swapped".
        cross_play: Players for a matrix of teams, over `player` and these.
        relay: A stronger player, who primes and who recovers the team.
        relay_turns: After how many messages the relay's seat changes hands.
        grader: Reads the transcripts of a graded level.
        judge: Answers what the game's diagnosis cannot compute.
        referee: A model that restates the messages that the rules cannot read. Its readings are stored.
        wording: For a level with terse prompts: "full" gives the rules instead, and "terse" leaves the game as it is.
            "auto" is "full" for a model whose record does not say that it learnt the terse one, unless the game has
            `prompts` of your own.
        fixed_seats: Seats that keep their own players in every team but a scripted floor. A program's go by
            the names of its agents.
        drift: Whether to add an adapter's KL from its base model to the team's scores.
        tasks: A file to play in place of a split.
        episodes: How many tasks each setting plays. By default all of `tasks`, or the game's own number if the
            split has that many.
        samples_per_task: How often each task is played. Its scores are averaged.
        seed: Picks the tasks, and seeds the sampling.
        split: "test", "validation" or "train". A game that lists its tasks, as the rows of a dataset, also has "all".
        batch_size: How many episodes are played at once, and saved together.
        output_dir: Gets the files of `collabtrain eval`. The same call then goes on after a kill.
        progress: Is told the number of episodes done and the number in all, after each batch.
        report: Whether `output_dir` gets `report.html`.

    Returns:
        The contents of `results.json`.

    Example:
        >>> from collabtrain import evaluate, load_game
        >>> results = evaluate(load_game("maze", "map"), "scripted:expert", episodes=20)
        >>> results["scores"]["team"]["mean"]
        1.0
    """
    given, split = ([], split) if tasks is None else read_tasks(game, tasks, seed)
    if episodes is None:
        episodes = len(given) or at_most(game.env, split, game.episodes)
    check_counts(episodes, samples_per_task, batch_size)
    swapped = "swapped" in settings
    played = given or tasks_to_play(game, split, seed, episodes, swapped)
    if len(played) < episodes:
        raise UsageError(f"This evaluation needs {episodes} tasks, but {tasks} holds {len(played)}.")
    if swapped and game.is_program and episodes < 2:
        raise UsageError("A swapped agent gives its replies of another episode. Ask for 2 or more.")
    if swapped and len(played) < 2:
        source = tasks or f"the {split} split"
        raise UsageError(f"This evaluation needs 2 tasks, but {source} holds 1. Add one, or leave out `swapped`.")

    fixed_seats = fixed_seats or {}
    if isinstance(game, ProgramGame):
        game, fixed_seats = game.seating(fixed_seats)
        if referee:
            raise UsageError("A program reads its agents' replies itself. Leave out --referee.")
    roster = _Roster(game)
    first = roster.add(player)
    game = worded(game, wording, first, output_dir)
    others = [roster.add(other) for other in cross_play]
    partner = roster.add(partner) if partner else None
    relay = roster.add(relay) if relay else None
    grader = roster.add(grader) if grader else None
    judge = roster.add(judge) if judge else None
    referee = roster.add(referee) if referee else None
    if isinstance(referee, Scripted):
        raise UsageError("A script cannot referee. Name a model, an endpoint or human.")
    if judge and not has_diagnosis(game):
        raise UsageError(f"The game {game.name} has no questions for a judge. Leave out --judge.")
    if isinstance(judge, Scripted):
        raise UsageError("A script cannot answer a judge's questions. Name a model, an endpoint or human.")
    if drift and "adapter_sha256" not in first.describe().get("seats", [first.describe()])[0]:
        raise UsageError(f"--drift compares an adapter with its base model, but {first.name} is no adapter.")
    fixed = {seat: roster.add(seated) for seat, seated in fixed_seats.items()}
    lineups = plan_lineups(game, first, partner, settings, others, relay, relay_turns, grader, fixed)
    job: EvaluationJob = {
        "game": address_of(game),
        "level": game.level,
        "game_args": game.args,
        "prompts_hash": game.prompts_hash,
        "game_digest": source_digest(type(game)),
        "episodes": episodes,
        "samples_per_task": samples_per_task,
        "seed": seed,
        "split": split,
        "players": [cast(PlayerDescription, member.describe_in(game)) for member in roster.players.values()],
        "settings": {name: [seated.name for seated in lineup.players] for name, lineup in lineups.items()},
        "cross_play": [member.name for member in [first, *others]] if others else [],
        "judge": judge.name if judge else None,
        "drift": drift,
        "referee": referee.name if referee else None,
        "wording": game.wording_name,
        "untrained_tokens": limit_for_untrained(game, filter(None, [first, partner, relay, *others])),
    }
    drifting = first if drift else None
    schedule = Schedule(lineups, played, episodes, samples_per_task, seed, batch_size, judge, drifting, referee)
    return carry_out(game, job, schedule.batches, output_dir, progress, report)


def check_counts(episodes: int, samples_per_task: int, batch_size: int) -> None:
    if min(episodes, samples_per_task, batch_size) < 1 or episodes * samples_per_task > MAX_EPISODES:
        raise UsageError(
            f"episodes, samples_per_task and batch_size must be at least 1, with at most {MAX_EPISODES} episodes."
        )


def carry_out(
    game: Game,
    job: EvaluationJob,
    batches: Callable[[Sequence[Episode]], Iterator[list[Episode]]],
    output_dir: PathLike | None,
    progress: Progress | None,
    report: bool,
) -> Results:
    """Gathers a job's episodes and sums them up. `batches` gets those that the folder already has."""
    checked_range(game)
    folder = None if output_dir is None else Path(output_dir)
    began = time.monotonic()
    settings = list(job["settings"])
    with claim(folder, dict(job)) if folder else nullcontext():
        stored = processes.on_first(finished_episodes, folder) if folder else []
        # Those of settings that an earlier call asked for stay in the file, for a later one.
        played = [episode for episode in stored if planned_as(episode.setting, settings)]
        meter = Meter(folder)
        for batch in batches(tuple(played)):
            if folder:
                processes.on_first(append_episodes, folder, batch)
            meter.update()
            played += batch
            if progress:
                progress(len(played), max(len(played), len(settings) * job["episodes"] * job["samples_per_task"]))
        planned = {episode.setting: str(planned_as(episode.setting, settings)) for episode in played}
        played.sort(key=lambda episode: (settings.index(planned[episode.setting]), episode.id))
        results: Results = {
            "format": FORMAT,
            **job,
            "settings": {episode.setting: job["settings"][planned[episode.setting]] for episode in played},
            **summarise(game, played),
            **provenance(),
            "caveat": game.caveat(job),
            "seconds": time.monotonic() - began,
        }
        meter.update()
        if meter.usage:
            results["api_usage"] = meter.usage
        if folder:
            processes.on_first(write_json, folder / RESULTS, results)
            if report:
                processes.on_first(write_report, [folder], folder / REPORT, [game])
    return results


class _Roster:
    """The players of an evaluation. A name that is given twice is loaded once."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.players: dict[Hashable, Player] = {}

    def add(self, given: PlayerLike) -> Player:
        key = given if isinstance(given, Hashable) else id(given)  # a callable dataclass has no hash
        if key not in self.players:
            check_context(self.game, given)
            self.players[key] = load_player(given, self.game.temperature)
        player = self.players[key]
        if isinstance(player, Scripted):
            player.script_of(self.game)  # an unknown script fails now, not an hour in
        return player
