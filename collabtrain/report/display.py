"""Results and progress in the terminal."""

import time
from collections.abc import Sequence

from collabtrain.episode import Episode
from collabtrain.evaluation.seeds import GroupComparison
from collabtrain.records import Aggregate, Comparison, Curve, Results, Summary
from collabtrain.report import notes, tables
from collabtrain.terminal import duration, say, show_table


class ProgressLines:
    """Says how far an evaluation is, at most every half minute."""

    def __init__(self) -> None:
        self.said = time.monotonic()
        self.first: tuple[float, int] | None = None

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        self.first = self.first or (now, done)
        began, done_then = self.first
        if now - self.said > 30 and done_then < done < total:
            say(f"  {done}/{total} episodes ({duration((now - began) / (done - done_then) * (total - done))} left)")
            self.said = now


def _show(table: tables.Table, lines: Sequence[str] = ()) -> None:
    show_table(*table)
    for line in lines:
        say(line)


def show_results(results: Results) -> None:
    """Prints an evaluation's tables and notes."""
    if results["cross_play"]:
        _show(tables.cross_play(results))
    for table in [*tables.diagnosis(results), *tables.failures(results)]:
        _show(table)
    _show(tables.settings(results), notes.evaluation_notes(results))


def show_summary(summary: Summary) -> None:
    """Prints a run's tables, with its own game's last, and its notes."""
    main, *mixed = tables.run_tables(summary)
    for table in mixed:
        _show(table)
    if summary["stages"]["final"]["losses"]:
        _show(tables.settings(summary["stages"]["final"]))
    _show(main, notes.run_notes(summary))


def show_curve(record: Curve) -> None:
    """Prints what `evaluate_checkpoints` returns."""
    _show(tables.curve(record), notes.curve_notes(record))


def show_comparison(record: Comparison) -> None:
    """Prints what `compare` returns."""
    _show(tables.comparison(record), record["remarks"])


def show_groups(record: GroupComparison) -> None:
    """Prints what `compare_groups` returns."""
    means, differences = tables.groups(record)
    _show(means)
    _show(differences, record["remarks"])


def show_aggregate(record: Aggregate) -> None:
    """Prints what `aggregate` returns."""
    _show(tables.seeds(record), notes.aggregate_notes(record))


def show_dialogues(episodes: Sequence[Episode], metric: str, max_turns: int = 12) -> None:
    """Prints how each episode ended, and its first messages."""
    for episode in episodes:
        score = f"{metric} {episode.scores[metric]:z.2f}" if metric in episode.scores else "not scored"
        say(f"\nTask {episode.task_id}: {score}, ended by {episode.ending}")
        for turn in episode.turns[:max_turns]:
            say(f"  seat {turn.seat}: " + " / ".join(turn.text[:200].splitlines()))
        if len(episode.turns) > max_turns:
            say(f"  ... and {len(episode.turns) - max_turns} more messages")
