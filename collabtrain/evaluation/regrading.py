"""Grading saved transcripts again."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from collabtrain.episode import Episode, read_episodes
from collabtrain.errors import UsageError
from collabtrain.evaluation.evaluate import Progress, carry_out
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.store import EPISODES, RESULTS, read_outcome
from collabtrain.files import PathLike, read_json
from collabtrain.folders import JOB
from collabtrain.players import Player, Scripted
from collabtrain.players.loading import load_player
from collabtrain.registry import game_of, load_game
from collabtrain.rollout import Match, replay, rollout, to_grader
from collabtrain.tasks import derive_seed

BATCH = 100


def regrade(
    source: PathLike, grader: Player | str, output_dir: PathLike | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """The results of the evaluation in `source`, as another grader reads its transcripts. No player is asked again."""
    _, results = read_outcome(Path(source), RESULTS)
    game = load_game(results["game"], results["level"], **results["game_args"])
    if not game.graded:
        raise UsageError(f"{source} was scored by the referee of the level {game.level}, so there is nothing to grade.")
    stored = read_episodes(Path(source, EPISODES))
    if any(episode.lost and episode.ending != "ungraded" for episode in stored):
        raise UsageError(f"{source} has episodes that were lost to an endpoint. Run its command again first.")
    judge = load_player(grader) if isinstance(grader, str) else grader
    if isinstance(judge, Scripted):
        judge.script_of(game)

    def batches(done: set[str]) -> Iterator[list[Episode]]:
        for setting, episodes in by_setting(episode for episode in stored if episode.id not in done).items():
            for first in range(0, len(episodes), BATCH):
                batch = episodes[first : first + BATCH]
                yield batch if setting == "silent" else _grade(batch, judge)

    job = {key: value for key, value in read_json(Path(source, JOB)).items() if key != "format"}
    job["regraded_by"] = judge.describe()
    job["settings"] = {
        setting: names if setting == "silent" else [*names[:-1], judge.name]
        for setting, names in job["settings"].items()
    }
    return carry_out(game, job, batches, output_dir, progress)


def _grade(episodes: list[Episode], grader: Player) -> list[Episode]:
    game = game_of(episodes[0])
    talk = [
        replace(each, turns=tuple(turn for turn in each.turns if turn.seat < game.seats), ending="")
        for each in episodes
    ]
    matches = [
        Match(to_grader(game, each), [grader] * (game.seats + 1), derive_seed(each.id)) for each in replay(game, talk)
    ]
    return [
        replace(new.stored(tokens=False), players=(*old.players[:-1], grader.name))
        for old, new in zip(episodes, rollout(game, matches), strict=True)
    ]
