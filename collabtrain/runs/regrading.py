"""Grading saved transcripts again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from collabtrain.episode import Episode, is_of_program, read_episodes
from collabtrain.errors import UsageError
from collabtrain.evaluation.lineups import is_scripted_floor
from collabtrain.evaluation.playing import Retrying
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.store import EPISODES, RESULTS, is_game_of, read_outcome
from collabtrain.games.game import Game
from collabtrain.games.registry import load_game
from collabtrain.games.tasks import derive_seed
from collabtrain.players import Player, Scripted
from collabtrain.players.loading import PlayerLike, load_player
from collabtrain.records import EvaluationJob, PlayerDescription, Results
from collabtrain.records.files import PathLike, read_json
from collabtrain.records.folders import JOB
from collabtrain.rollout import Match, replay, rollout, to_grader
from collabtrain.runs.evaluate import Progress, carry_out

BATCH = 100


def regrade(
    source: PathLike,
    grader: PlayerLike,
    output_dir: PathLike | None = None,
    progress: Progress | None = None,
    *,
    game: Game | None = None,
    report: bool = True,
) -> Results:
    """Has another grader read an evaluation's transcripts. No player is asked again, so a lost episode stays lost.

    Args:
        source: The folder of an evaluation on a graded level. It is left as it is.
        grader: Anything that `load_player` takes.
        output_dir: Gets the files of `collabtrain regrade`. The same call then goes on after a kill.
        progress: Is told the number of episodes done and the number in all, after each batch.
        game: The game that was played, if it cannot be loaded by name, as when a function defines its class.
        report: Whether `output_dir` gets `report.html`.

    Returns:
        The contents of the new `results.json`.

    Example:
        >>> regrade("runs/paper", "scripted:expert", "runs/paper-regraded")["scores"]["team"]  # doctest: +SKIP
    """
    game = _played_game(source, game)
    if not game.graded:
        raise UsageError(f"{source} was scored by the referee of the level {game.level}, so there is nothing to grade.")
    stored = by_setting(read_episodes(Path(source, EPISODES)))
    reader = load_player(grader)
    if isinstance(reader, Scripted):
        reader.script_of(game)
    job = cast(EvaluationJob, read_json(Path(source, JOB)))
    del job["format"]
    job["regraded_by"] = cast(PlayerDescription, reader.describe())
    job["settings"] = {
        setting: names if is_scripted_floor(game, setting) else [*names[:-1], reader.name]
        for setting, names in job["settings"].items()
    }
    if set(job["settings"]) - set(stored):
        raise UsageError(f"The evaluation in {source} has not finished. Run its command again first.")

    def batches(graded: Sequence[Episode]) -> Iterator[list[Episode]]:
        done = {episode.id for episode in graded}
        for setting in job["settings"]:
            episodes = [episode for episode in stored[setting] if episode.id not in done]
            for first in range(0, len(episodes), BATCH):
                batch = episodes[first : first + BATCH]
                if not is_scripted_floor(game, setting):
                    batch = _grade(game.alone(batch[0].twin), batch, Retrying(reader))
                yield batch

    return carry_out(game, job, batches, output_dir, progress, report)


def _played_game(source: PathLike, given: Game | None) -> Game:
    _, results = read_outcome(Path(source), RESULTS)
    if is_of_program(results["game_args"]):
        raise UsageError(f"{source} ran a program, which is never replayed. Evaluate it again with another --judge.")
    if given is None:
        try:
            return load_game(results["game"], results["level"], **results["game_args"])
        except UsageError as error:
            raise UsageError(f"{error} From Python, pass the game itself: regrade(..., game=GAME).") from error
    if not is_game_of(given, results["game"], results["level"], results["game_args"]):
        played = f"{results['game']}/{results['level']} with {results['game_args']}"
        raise UsageError(f"{source} was played in {played}. Pass that game to regrade.")
    return given


def _grade(game: Game, episodes: Sequence[Episode], grader: Player) -> list[Episode]:
    talks = [
        replace(episode, turns=tuple(turn for turn in episode.turns if turn.seat < game.seats), ending="")
        for episode in episodes
        if not episode.lost or episode.ending == "ungraded"
    ]
    matches = [
        Match(to_grader(game, talk), [grader] * (game.seats + 1), derive_seed(talk.id)) for talk in replay(game, talks)
    ]
    graded = {episode.id: episode.stored(tokens=False) for episode in rollout(game, matches)}
    return [
        replace(graded.get(episode.id, episode), players=(*episode.players[:-1], grader.name)) for episode in episodes
    ]
