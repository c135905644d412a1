"""Carrying out an evaluation's job in its folder: what `evaluate` and `regrade` share."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

from collabtrain import processes
from collabtrain.episode import Episode
from collabtrain.evaluation.results import provenance, summarise
from collabtrain.evaluation.store import RESULTS, append_episodes, finished_episodes
from collabtrain.games.game import Game, checked_range
from collabtrain.records import EvaluationJob, Results
from collabtrain.records.files import FORMAT, PathLike, write_json
from collabtrain.records.folders import claim
from collabtrain.report.page import REPORT, write_report

Progress = Callable[[int, int], None]  # episodes done, episodes in all


def carry_out(
    game: Game,
    job: EvaluationJob,
    batches: Callable[[set[str]], Iterator[list[Episode]]],
    output_dir: PathLike | None,
    progress: Progress | None,
    report: bool,
) -> Results:
    """Gathers a job's episodes and sums them up. `batches` gets the ids of those that the folder already has."""
    checked_range(game)
    folder = None if output_dir is None else Path(output_dir)
    began = time.monotonic()
    settings = list(job["settings"])
    with claim(folder, dict(job)) if folder else nullcontext():
        stored = processes.on_first(finished_episodes, folder) if folder else []
        # Those of settings that an earlier call asked for stay in the file, for a later one.
        played = [episode for episode in stored if episode.setting in settings]
        for batch in batches({episode.id for episode in played}):
            if folder:
                processes.on_first(append_episodes, folder, batch)
            played += batch
            if progress:
                progress(len(played), len(settings) * job["episodes"] * job["samples_per_task"])
        played.sort(key=lambda episode: (settings.index(episode.setting), episode.id))
        results: Results = {
            "format": FORMAT,
            **job,
            **summarise(game, played),
            **provenance(),
            "caveat": game.caveat(job),
            "seconds": time.monotonic() - began,
        }
        if folder:
            processes.on_first(write_json, folder / RESULTS, results)
            if report:
                processes.on_first(write_report, [folder], folder / REPORT, [game])
    return results
