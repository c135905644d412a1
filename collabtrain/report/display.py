"""Results and progress in the terminal."""

import time
from collections.abc import Sequence

from collabtrain.episode import Episode
from collabtrain.records import Curve, Results, Summary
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


def show_tables(shown: Sequence[tables.Table], lines: Sequence[str]) -> None:
    """Prints the tables, and the lines under the last of them."""
    for table in shown:
        show_table(*table)
    for line in lines:
        say(line)


def show_results(results: Results) -> None:
    """Prints an evaluation's tables and notes."""
    matrix = [tables.cross_play(results)] if results["cross_play"] else []
    shown = [*matrix, *tables.diagnosis(results), *tables.failures(results), tables.settings(results)]
    show_tables(shown, notes.evaluation_notes(results))


def show_summary(summary: Summary) -> None:
    """Prints a run's tables, with its own game's last, and its notes."""
    main, *mixed = tables.run_tables(summary)
    final = summary["stages"]["final"]
    controls = [tables.settings(final)] if final["losses"] else []
    show_tables([*mixed, *controls, main], notes.run_notes(summary))


def show_curve(record: Curve) -> None:
    """Prints what `evaluate_checkpoints` returns."""
    show_tables([tables.curve(record)], notes.curve_notes(record))


def show_dialogues(episodes: Sequence[Episode], metric: str, max_turns: int = 12) -> None:
    """Prints how each episode ended, and its first messages."""
    for episode in episodes:
        score = f"{metric} {episode.scores[metric]:z.2f}" if metric in episode.scores else "not scored"
        say(f"\nTask {episode.task_id}: {score}, ended by {episode.ending}")
        for turn in episode.turns[:max_turns]:
            said = " ".join(filter(None, [turn.text, *map(str, turn.tool_calls)]))
            say(f"  {turn.agent or f'seat {turn.seat}'}: " + " / ".join(said[:200].splitlines()))
        if len(episode.turns) > max_turns:
            say(f"  ... and {len(episode.turns) - max_turns} more messages")
