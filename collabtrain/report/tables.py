"""Results as tables, which the terminal, the report and the cards all show."""

from collections.abc import Mapping
from typing import NamedTuple

from collabtrain.evaluation.seeds import SETTINGS, GroupComparison
from collabtrain.evaluation.statistics import show
from collabtrain.records import Aggregate, Comparison, Curve, Heading, Results, Summary
from collabtrain.report import cells
from collabtrain.report.notes import setting_label

# What sums up a player or a method: each row's label, and its name in the records.
FIGURES = {"solo": "solo", "team": "team", "floor": "silent", "gap": "gap", "lead": "lead"}


class Table(NamedTuple):
    """Plain text, which whoever shows it must escape."""

    title: str
    header: list[str]
    rows: list[list[str]]


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _caption(record: Results | Heading) -> str:
    return (
        f"{record['game']}/{record['level']}: {record['metric']} on {record['episodes']} {record['split']} tasks "
        f"(seed {record['seed']}), with 95% intervals"
    )


def settings(results: Results) -> Table:
    """A row for each setting but those of cross-play."""
    rows = [
        [
            setting_label(setting, results["floor"]),
            cells.score_cell(results, setting),
            cells.percent(details["cut_rate"]),
            cells.percent(details["unread_rate"]),
            _number(details["invalid_rate"], ".0%"),
            _number(details["messages_per_episode"], ".1f"),
            _number(details["output_tokens_per_episode"], ".0f"),
            _number(details["true_fact_rate"], ".0%"),
            ", ".join(f"{ending} {count}" for ending, count in details["endings"].items()),
        ]
        for setting, details in results["details"].items()
        if not setting.startswith("cross_")
    ]
    header = ["setting", "score", "cut off", "unread", "invalid", "messages", "tokens", "true facts", "endings"]
    return Table(_caption(results), header, rows)


def failures(results: Results) -> list[Table]:
    """What each setting's failed episodes came to. No table if every message was read, as then all were wrong."""
    counted = {setting: details["failures"] for setting, details in results["details"].items() if details["failures"]}
    if not any(causes["unread"] or causes["cut_off"] or causes["invalid"] for causes in counted.values()):
        return []
    rows = [[setting, *map(str, causes.values())] for setting, causes in counted.items()]
    return [Table("Failed episodes", ["setting", "unread", "cut off", "invalid", "wrong"], rows)]


def diagnosis(results: Results) -> list[Table]:
    """The team's, if its game has one: a table for each measure with labels, and one for all those with scores."""
    found = []
    scored = []
    for name, measure in results["details"]["team"]["diagnosis"].items():
        if "labels" in measure:
            shares = [[label, show(share)] for label, share in measure["labels"].items()]
            found.append(Table(f"The team's {name}", ["label", "share"], shares))
        else:
            computed = [f"{measure['computed_share']:.0%}", show(measure["computed"])]
            judged = [f"{measure['judged_share']:.0%}", show(measure["judged"])]
            scored.append([name, str(measure["count"]), *computed, *judged])
    if scored:
        header = ["measure", "cases", "parsed", "from the true state", "judged", "from the judge"]
        found.append(Table("The team's diagnosis", header, scored))
    return found


def cross_play(results: Results) -> Table:
    """A row for each player in seat 0, and a column for each teammate."""
    names = results["cross_play"]
    rows = [
        [name, *(cells.matrix_cell(results, f"cross_{row}_{column}") for column in range(len(names)))]
        for row, name in enumerate(names)
    ]
    return Table("Cross-play: the row's player has seat 0", ["", *names], rows)


def stages(tests: Mapping[str, Results]) -> Table:
    """A row for each stage of a run, in one game."""
    rows = [
        [
            stage,
            *(cells.score_cell(results, setting) for setting in SETTINGS),
            cells.gap_cell(results),
            cells.lead_cell(results),
            _number(results["details"]["team"]["invalid_rate"], ".0%"),
            f"{cells.cut_cell(results, 'solo')}, {cells.cut_cell(results, 'team')}",
        ]
        for stage, results in tests.items()
    ]
    floor = tests["final"]["floor"]
    header = ["stage", "solo", "team", floor, "gap", f"team - {floor.split()[-1]}", "invalid", "cut off: solo, team"]
    return Table(_caption(tests["final"]), header, rows)


def run_tables(summary: Summary) -> list[Table]:
    """The `stages` of a run's own game, and then those of each further game of its mix."""
    return [stages(summary["stages"]), *(stages(game["stages"]) for game in summary["mix"].values())]


def curve(record: Curve) -> Table:
    """A row for each checkpoint."""
    rows = [
        [str(point["step"]), *(cells.point_cell(point, setting) for setting in SETTINGS), show(point["gap"])]
        for point in record["curve"]
    ]
    return Table(_caption(record), ["step", "solo", "team", record["floor"], "gap"], rows)


def comparison(record: Comparison) -> Table:
    """A row for each setting that both played."""
    floor = " and ".join(dict.fromkeys(record["floors"]))
    rows = []
    for setting, compared in record["settings"].items():
        sides = zip([compared["first"], compared["second"]], compared["unscored"], compared["cut_rate"], strict=True)
        scores = [cells.with_warning(show(score), cells.warning(lost, cut)) for score, lost, cut in sides]
        difference = cells.bounded_cell(compared["difference"], compared["difference_bounds"])
        rows.append([setting_label(setting, floor), str(compared["tasks"]), *scores, difference])
    header = ["setting", "tasks", record["first"], record["second"], "difference"]
    return Table(f"{record['metric']}, paired by task, with 95% intervals", header, rows)


def seeds(record: Aggregate) -> Table:
    """A row for each figure, and a column for each run."""
    rows = [
        [
            setting_label(name, record["floor"]),
            *(f"{value:z.2f}" for value in [*figure["by_run"], figure["median"]]),
            cells.pooled_cell(figure),
        ]
        for name, figure in record["figures"].items()
    ]
    return Table(_caption(record), ["figure", *(f"seed {seed}" for seed in record["seeds"]), "median", "mean"], rows)


def groups(record: GroupComparison) -> list[Table]:
    """A table with a column for each group, and one with the differences of each pair."""
    header = [f"{name} ({cells.seed_count(len(group['folders']))})" for name, group in record["groups"].items()]
    means = []
    for label, name in FIGURES.items():
        means.append([label, *(cells.pooled_cell(group["figures"].get(name)) for group in record["groups"].values())])
    differences = []
    for pair in record["differences"]:
        for place, (label, name) in enumerate(FIGURES.items()):
            title = "" if place else f"{pair['first']} - {pair['second']}"
            differences.append([title, label, show(pair["figures"].get(name))])
    return [
        Table(_caption(record), ["", *header], means),
        Table("Differences, with 95% intervals", ["groups", "", "difference"], differences),
    ]
