"""Results as tables and sentences, which the terminal and the report both show."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from collabtrain.evaluation.statistics import show

Record = Mapping[str, Any]


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def floor_name(results: Record) -> str:
    return results.get("floor", "silent floor")


def _caption(results: Record) -> str:
    return (
        f"{results['game']}/{results['level']}: {results['metric']} on {results['episodes']} {results['split']} tasks "
        f"(seed {results['seed']}), with 95% intervals"
    )


def settings(results: Record) -> Table:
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
    return Table(
        _caption(results), ["setting", "score", "invalid", "messages", "tokens", "true facts", "endings"], rows
    )


def diagnosis(results: Record) -> list[Table]:
    """The team's, if its game has one: a table for each measure with labels, and one for all those with scores."""
    measures = results["details"]["team"].get("diagnosis", {})
    found = [
        Table(
            f"The team's {name}", ["label", "share"], [[label, show(share)] for label, share in each["labels"].items()]
        )
        for name, each in measures.items()
        if "labels" in each
    ]
    rows = [
        [name, str(each["count"])]
        + [text for source in ("computed", "judged") for text in (f"{each[f'{source}_share']:.0%}", show(each[source]))]
        for name, each in measures.items()
        if "labels" not in each
    ]
    header = ["measure", "cases", "parsed", "from the true state", "judged", "from the judge"]
    return found + [Table("The team's diagnosis", header, rows)] * bool(rows)


def cross_play(results: Record) -> Table:
    names = results["cross_play"]
    rows = [
        [name, *(show(results["scores"][f"cross_{row}_{column}"]) for column in range(len(names)))]
        for row, name in enumerate(names)
    ]
    return Table("Cross-play: the row's player has seat 0", ["", *names], rows)


def evaluation_notes(results: Record) -> list[str]:
    notes = [
        f"Gap (solo - team): {show(results['gap'])}",
        f"Lead (team - {floor_name(results)}): {show(results['lead'])}",
    ]
    notes += [
        f"Loss with the less needed seat {name}: {show(loss)}"
        for name, loss in results["losses"].items()
        if "_" not in name
    ]
    notes += [f"The team's {name}: {show(score)}" for name, score in results["details"]["team"]["other_scores"].items()]
    notes += dict.fromkeys(filter(None, (player.get("warm_start") for player in results["players"])))
    notes += filter(None, [results.get("caveat")])
    if results["split"] == "train":
        notes.append("These are training tasks, for --warm_start_episodes. Their scores are not held-out figures.")
    lost, ungraded = (sum(details[key] for details in results["details"].values()) for key in ("lost", "ungraded"))
    if lost:
        notes.append(
            f"{lost} episodes were lost to an endpoint and are not scored. Run the same command to retry them."
        )
    if ungraded:
        notes.append(
            f"The grader failed on {ungraded} episodes, which are not scored. `collabtrain regrade` tries another."
        )
    return notes


def stages(summary: Record) -> Table:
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
    floor = floor_name(summary["stages"]["final"])
    header = ["stage", "solo", "team", floor, "gap", f"team - {floor.split()[-1]}", "invalid"]
    return Table(_caption(summary["stages"]["final"]), header, rows)


def mixed_stages(summary: Record) -> list[Table]:
    return list(map(stages, summary.get("mix", {}).values()))


def run_notes(summary: Record) -> list[str]:
    closed = show(summary["gap_closed"]) if summary["gap_closed"] else f"none, as {summary['gap_closed_reason']}"
    return [
        f"Reinforcement learning: team gain {show(summary['team_gain'])}, solo gain {show(summary['solo_gain'])}.",
        f"Share of the gap closed: {closed}. Remaining gap: {show(summary['stages']['final']['gap'])}.",
        *filter(None, [summary["warm_start"], summary["stages"]["final"].get("caveat")]),
    ]


def curve(record: Record) -> Table:
    rows = [
        [str(point["step"]), *(show(point[name]) for name in ("solo", "team", "silent", "gap"))]
        for point in record["curve"]
    ]
    return Table(_caption(record), ["step", "solo", "team", floor_name(record), "gap"], rows)


def comparison(record: Record) -> Table:
    rows = [
        [name, str(each["tasks"]), *(show(each[key]) for key in ("first", "second", "difference"))]
        for name, each in record["settings"].items()
    ]
    header = ["setting", "tasks", record["first"], record["second"], "difference"]
    return Table(f"{record['metric']}, paired by task, with 95% intervals", header, rows)


def seeds(record: Record) -> Table:
    rows = [
        [name, *(f"{value:.2f}" for value in [*each["by_run"], each["median"]]), show(each)]
        for name, each in record["figures"].items()
    ]
    return Table(_caption(record), ["figure", *(f"seed {seed}" for seed in record["seeds"]), "median", "mean"], rows)
