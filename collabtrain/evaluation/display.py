"""Results as terminal tables."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from collabtrain.episode import Episode
from collabtrain.evaluation.statistics import show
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


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def caption(results: Mapping[str, Any]) -> str:
    return (
        f"{results['game']}/{results['level']}: {results['metric']} on {results['episodes']} {results['split']} tasks, "
        f"seed {results['seed']}, with 95% intervals"
    )


def show_results(results: Mapping[str, Any]) -> None:
    rows = [
        [
            name,
            show(results["scores"][name]),
            _number(details["invalid_rate"], ".0%"),
            _number(details["messages_per_episode"], ".1f"),
            _number(details["output_tokens_per_episode"], ".0f"),
            _number(details["true_fact_rate"], ".0%"),
            ", ".join(f"{ending} {count}" for ending, count in details["endings"].items()),
        ]
        for name, details in results["details"].items()
        if not name.startswith("cross_")
    ]
    show_table(caption(results), ["setting", "score", "invalid", "messages", "tokens", "true facts", "endings"], rows)
    if names := results["cross_play"]:
        matrix = [
            [name, *(show(results["scores"][f"cross_{row}_{column}"]) for column in range(len(names)))]
            for row, name in enumerate(names)
        ]
        show_table("Cross-play: the row's player has seat 0", ["", *names], matrix)
    say(f"Gap (solo - team): {show(results['gap'])}")
    say(f"Lead (team - silent floor): {show(results['lead'])}")
    for name, loss in results["losses"].items():
        say(f"Loss (team - {name}): {show(loss)}")
    for name, score in results["details"]["team"]["other_scores"].items():
        say(f"The team's {name}: {show(score)}")
    if lost := sum(details["lost"] for details in results["details"].values()):
        say(f"{lost} episodes were lost to an endpoint and are not scored. Run the same command to retry them.")
    if ungraded := sum(details["ungraded"] for details in results["details"].values()):
        say(f"The grader failed on {ungraded} episodes, which are not scored. Try another with `collabtrain regrade`.")


def show_summary(summary: Mapping[str, Any]) -> None:
    rows = [
        [
            stage,
            *(show(results["scores"][name]) for name in ("solo", "team", "silent")),
            show(results["gap"]),
            show(results["lead"]),
            _number(results["details"]["team"]["invalid_rate"], ".0%"),
        ]
        for stage, results in summary["stages"].items()
    ]
    header = ["stage", "solo", "team", "silent floor", "gap", "team - floor", "invalid"]
    show_table(caption(summary["stages"]["final"]), header, rows)
    closed = show(summary["gap_closed"]) if summary["gap_closed"] else f"none, as {summary['gap_closed_reason']}"
    say(f"Reinforcement learning: team gain {show(summary['team_gain'])}, solo gain {show(summary['solo_gain'])}.")
    say(f"Share of the gap closed: {closed}. Remaining gap: {show(summary['stages']['final']['gap'])}.")
    if summary["warm_start"]:
        say(summary["warm_start"])


def show_dialogues(episodes: Sequence[Episode], metric: str, max_turns: int = 12) -> None:
    for episode in episodes:
        say(f"\nTask {episode.task_id}: {metric} {episode.scores[metric]:.2f}, ended by {episode.ending}")
        for turn in episode.turns[:max_turns]:
            say(f"  seat {turn.seat}: " + " / ".join(turn.text[:200].splitlines()))
        if len(episode.turns) > max_turns:
            say(f"  ... and {len(episode.turns) - max_turns} more messages")
