"""Results and progress in the terminal."""

import time
from collections.abc import Sequence

from collabtrain.episode import Episode
from collabtrain.evaluation import tables
from collabtrain.terminal import duration, say, show_table


class ProgressLines:
    """Says how far an evaluation is, at most every half minute."""

    def __init__(self) -> None:
        self.said = time.monotonic()
        self.first: tuple[float, int] | None = None

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        began, done_then = self.first = self.first or (now, done)
        if now - self.said > 30 and done_then < done < total:
            say(f"  {done}/{total} episodes ({duration((now - began) / (done - done_then) * (total - done))} left)")
            self.said = now


def _show(table: tables.Table, notes: Sequence[str | None] = ()) -> None:
    show_table(*table)
    for note in filter(None, notes):
        say(note)


def show_results(results: tables.Record) -> None:
    if results["cross_play"]:
        _show(tables.cross_play(results))
    for table in tables.diagnosis(results):
        _show(table)
    _show(tables.settings(results), tables.evaluation_notes(results))


def show_summary(summary: tables.Record) -> None:
    for table in tables.mixed_stages(summary):
        _show(table)
    if summary["stages"]["final"]["losses"]:
        _show(tables.settings(summary["stages"]["final"]))
    _show(tables.stages(summary), tables.run_notes(summary))


def show_curve(record: tables.Record) -> None:
    _show(tables.curve(record), [record["warm_start"]])


def show_comparison(record: tables.Record) -> None:
    _show(tables.comparison(record))


def show_aggregate(record: tables.Record) -> None:
    _show(tables.seeds(record), [record["warm_start"]])


def show_dialogues(episodes: Sequence[Episode], metric: str, max_turns: int = 12) -> None:
    for episode in episodes:
        say(f"\nTask {episode.task_id}: {metric} {episode.scores[metric]:.2f}, ended by {episode.ending}")
        for turn in episode.turns[:max_turns]:
            say(f"  seat {turn.seat}: " + " / ".join(turn.text[:200].splitlines()))
        if len(episode.turns) > max_turns:
            say(f"  ... and {len(episode.turns) - max_turns} more messages")
