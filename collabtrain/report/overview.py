"""Many players, methods and games side by side: a column for each game, and rows for each player or method."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from collabtrain.errors import UsageError, unknown
from collabtrain.evaluation import seeds
from collabtrain.evaluation.finished import Finished, conditions, first_difference
from collabtrain.evaluation.groups import Groups, find_groups, listed, require_seeds
from collabtrain.records import AggregateFigure, Results
from collabtrain.records.files import PathLike
from collabtrain.report import cells, notes
from collabtrain.report.markup import as_csv, as_latex, as_markdown
from collabtrain.report.tables import FIGURES, Table


def table(folders: Sequence[PathLike] = (), *, groups: Groups | None = None, format: str = "markdown") -> str:
    """Sets players and methods side by side, with a column for each game.

    Args:
        folders: Evaluations and runs, each shown by itself. Of a run, its final test counts.
        groups: Methods by name, as for `compare_groups`. Each is shown as the mean over its seeds in each game.
        format: "markdown", "latex", or "csv" for a row of plain numbers for each figure.

    Returns:
        The table's text, with solo, team, floor, gap and lead. Markdown and LaTeX have notes under it.

    Example:
        >>> print(table(["runs/base"], groups={"grpo": "runs/grpo-*"}, format="latex"))  # doctest: +SKIP
    """
    if format not in ("markdown", "latex", "csv"):
        raise unknown("format", format, ("markdown", "latex", "csv"))
    entries = read_entries(folders, groups)
    if format == "csv":
        return as_csv(overview_records(entries))
    as_text = as_latex if format == "latex" else as_markdown
    return as_text(overview(entries), _notes(entries))


@dataclass(frozen=True)
class Entry:
    """One folder, or a group's seeds, in one game."""

    player: str
    runs: Sequence[Finished]
    is_group: bool = False

    @property
    def results(self) -> Results:
        return self.runs[0].final

    @property
    def column(self) -> str:
        return _column(self.results)

    @cached_property
    def tasks(self) -> list[str]:
        return seeds.common_tasks(self.runs)

    @cached_property
    def pooled(self) -> dict[str, AggregateFigure]:
        return seeds.stage_figures(self.runs, self.tasks)

    def counted(self, setting: str, key: str) -> list[Any]:
        """One of a setting's `details`, from each run that has it."""
        found = [run.final["details"].get(setting) for run in self.runs]
        return [details.get(key) for details in found if details and details.get(key) is not None]

    def rate(self, setting: str, key: str) -> float | None:
        rates = self.counted(setting, key)
        return fmean(rates) if rates else None


def read_entries(folders: Sequence[PathLike], groups: Groups | None = None) -> list[Entry]:
    """Refuses two entries in one cell, and unlike settings in one column."""
    folders = listed(folders, groups)
    entries = [Entry(_player(run), [run]) for run in map(Finished.read, folders)]
    for name, members in find_groups(groups or {}, beside=folders).items():
        by_column = defaultdict(list)
        for run in map(Finished.read, members):
            by_column[_column(run.final)].append(run)
        for runs in by_column.values():
            require_seeds(runs)
            entries.append(Entry(name, runs, is_group=True))
    placed = [(entry, run) for entry in entries for run in entry.runs]
    for (entry, run), (other_entry, other) in itertools.combinations(placed, 2):
        if entry.column != other_entry.column:
            continue
        pair = f"{run.folder} and {other.folder}"
        if difference := first_difference(conditions(run.final), conditions(other.final)):
            raise UsageError(
                f"{pair} differ in {difference}, so they cannot share the column {entry.column}. "
                "Evaluate both alike, or make two tables."
            )
        if entry is not other_entry and entry.player == other_entry.player:
            raise UsageError(f"{pair} both have {entry.player} on {entry.column}. Leave out one.")
    return entries


def _player(run: Finished) -> str:
    seated = dict.fromkeys(run.final["settings"]["team"])
    return " + ".join(str(run.folder) if run.summary and name == "final" else name for name in seated)


def _column(results: Results) -> str:
    data = results["game_args"].get("dataset_name")
    return f"{results['game']}/{Path(data).name if data else results['level']}"


def overview(entries: Sequence[Entry]) -> Table:
    """A column for each game, and a block of rows for each player."""
    columns = list(dict.fromkeys(entry.column for entry in entries))
    rows = []
    for player in dict.fromkeys(entry.player for entry in entries):
        shown = {entry.column: _cells(entry) for entry in entries if entry.player == player}
        labels = dict.fromkeys(label for by_label in shown.values() for label in by_label)
        for place, label in enumerate(labels):
            values = [shown.get(column, {}).get(label, "-") for column in columns]
            rows.append(["" if place else player, label, *values])
    return Table("", ["player", "", *columns], rows)


def _cells(entry: Entry) -> dict[str, str]:
    if entry.is_group:
        shown = {label: cells.pooled_cell(entry.pooled.get(name)) for label, name in FIGURES.items()}
        shown["seeds"] = str(len(entry.runs))
    else:
        shown = {
            label: cells.score_cell(entry.results, name) for label, name in FIGURES.items() if name in seeds.SETTINGS
        }
        shown |= {"gap": cells.gap_cell(entry.results), "lead": cells.lead_cell(entry.results)}
    for label, key in (("unread", "unread_rate"), ("cut off", "cut_rate")):
        rates = [cells.percent(entry.rate(setting, key)) for setting in ("solo", "team")]
        shown[f"{label}: solo, team"] = ", ".join(rates)
    return shown


def _notes(entries: Sequence[Entry]) -> list[str]:
    """What each column was measured on, and what was supervised in each trained player."""
    lines = ["Brackets are 95% intervals over tasks. The gap is solo minus team, and the lead team minus floor."]
    if any(entry.is_group for entry in entries):
        lines.append(notes.OVER_SEEDS)
    for entry in entries:
        results = entry.results
        wording = f", {results['wording']} wording" if results["wording"] else ""
        lines.append(
            f"{entry.column}: {results['metric']} on {results['episodes']} {results['split']} tasks, "
            f"seed {results['seed']}, {results['floor']}{wording}."
        )
        if results["caveat"]:
            lines.append(f"{entry.column}: {results['caveat']}")
    for entry in entries:
        remarks = notes.player_notes(entry.runs)
        if entry.is_group:
            remarks += notes.seed_notes(entry.runs, entry.pooled)
        lines += [f"{entry.player}: {remark}" for remark in remarks]
    return list(dict.fromkeys(lines))


def overview_records(entries: Sequence[Entry]) -> list[list[object]]:
    """A header, and a row of plain numbers for each figure."""
    header = "player game measure mean low high unread_rate cut_rate lost metric floor tasks gap_origin seeds"
    rows: list[list[object]] = [list(header.split())]
    for entry in entries:
        results = entry.results
        figures: Mapping[str, Any] = results["scores"] | {"gap": results["gap"], "lead": results["lead"]}
        tasks = results["episodes"]
        if entry.is_group:
            figures, tasks = entry.pooled, len(entry.tasks)
        about = [results["metric"], results["floor"], tasks, entry.runs[0].gap_origin, len(entry.runs)]
        for label, name in FIGURES.items():
            estimate = [(figures.get(name) or {}).get(part) for part in ("mean", "low", "high")]
            lost = entry.counted(name, "lost")
            faults = [entry.rate(name, "unread_rate"), entry.rate(name, "cut_rate"), sum(lost) if lost else None]
            rows.append([entry.player, entry.column, label, *estimate, *faults, *about])
    return rows
