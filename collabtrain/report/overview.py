"""Many players and games side by side: a column for each game, and rows for each player."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from collabtrain.errors import UsageError
from collabtrain.evaluation.lineups import floor_name
from collabtrain.evaluation.outcomes import differences
from collabtrain.evaluation.store import RESULTS, SUMMARY, read_outcome
from collabtrain.games.registry import DATA_HASH
from collabtrain.records import Results
from collabtrain.records.files import PathLike
from collabtrain.report import cells, notes
from collabtrain.report.tables import Table

SETTINGS = {"solo": "solo", "team": "team", "floor": "silent"}
_ALIKE = ("metric", "split", "seed", "episodes", "samples_per_task", "wording", "prompts_hash", "referee")


class Entry(NamedTuple):
    folder: PathLike
    player: str
    column: str
    results: Results


def read_entries(folders: Sequence[PathLike]) -> list[Entry]:
    """A run stands for its final test. Refuses two results in one cell, and unlike settings in one column."""
    entries: list[Entry] = []
    for entry in map(_entry, folders):
        for other in (other for other in entries if other.column == entry.column):
            pair = f"{other.folder} and {entry.folder}"
            if difference := next(differences(_conditions(other.results), _conditions(entry.results)), None):
                raise UsageError(
                    f"{pair} differ in {difference}, so they cannot share the column {entry.column}. "
                    "Evaluate both alike, or make two tables."
                )
            if other.player == entry.player:
                raise UsageError(f"{pair} both have {entry.player} on {entry.column}. Leave out one.")
        entries.append(entry)
    return entries


def _entry(folder: PathLike) -> Entry:
    name, record = read_outcome(Path(folder), RESULTS, SUMMARY)
    results = cast(Results, record["stages"]["final"] if name == SUMMARY else record)
    seated = list(dict.fromkeys(results["settings"]["team"]))
    if name == SUMMARY:
        seated = [str(folder) if player == "final" else player for player in seated]
    data = results["game_args"].get("dataset_name")
    return Entry(
        folder, " + ".join(seated), f"{results['game']}/{Path(data).name if data else results['level']}", results
    )


def _conditions(results: Results) -> dict[str, Any]:
    """All but the player. Data is told by its hash, wherever its file lay."""
    record: Mapping[str, Any] = results
    game_args = {name: value for name, value in results["game_args"].items() if name != "prompts"}
    if DATA_HASH in game_args:
        del game_args["dataset_name"]
    conditions = {key: record.get(key) for key in _ALIKE if key in record or key == "referee"}
    conditions |= {"game_args": game_args, "floor": floor_name(results)}
    conditions["grader"] = results["settings"].get("solo", [])[1:]
    if sampling := results["players"][0].get("seats", results["players"])[0].get("sampling"):
        conditions["sampling"] = {key: dict(sampling)[key] for key in ("temperature", "max_new_tokens")}
    return conditions


def overview(entries: Sequence[Entry]) -> Table:
    columns = list(dict.fromkeys(entry.column for entry in entries))
    rows = []
    for player in dict.fromkeys(entry.player for entry in entries):
        figures = {entry.column: _figures(entry.results) for entry in entries if entry.player == player}
        for place, measure in enumerate(next(iter(figures.values()))):
            values = [figures[column][measure] if column in figures else "-" for column in columns]
            rows.append(["" if place else player, measure, *values])
    return Table("", ["player", "", *columns], rows)


def _figures(results: Results) -> dict[str, str]:
    figures = {measure: cells.score_cell(results, setting) for measure, setting in SETTINGS.items()}
    figures |= {"gap": cells.gap_cell(results), "lead": cells.lead_cell(results)}
    for label, cell in (("unread", cells.unread_cell), ("cut off", cells.cut_cell)):
        figures[f"{label}: solo, team"] = f"{cell(results, 'solo')}, {cell(results, 'team')}"
    return figures


def overview_notes(entries: Sequence[Entry]) -> list[str]:
    """What each column was measured on, and what each trained player had been shown."""
    lines = ["Brackets are 95% intervals over tasks. The gap is solo minus team, and the lead team minus floor."]
    for entry in entries:
        results = entry.results
        wording = f", {results['wording']} wording" if results.get("wording") else ""
        lines.append(
            f"{entry.column}: {results['metric']} on {results['episodes']} {results['split']} tasks, "
            f"seed {results['seed']}, {floor_name(results)}{wording}."
        )
    for entry in entries:
        first = entry.results["players"][0]
        remarks = [first.get("warm_start"), notes.origin_note(notes.origin_of(first))]
        remarks += [notes.training_tasks_note(entry.results), *notes.unmeasured_notes(entry.results)]
        lines += [f"{entry.player}: {remark}" for remark in remarks if remark]
        lines += [f"{entry.column}: {caveat}" for caveat in [entry.results.get("caveat")] if caveat]
    return list(dict.fromkeys(lines))


def overview_records(entries: Sequence[Entry]) -> list[list[object]]:
    """A header, and a row of plain numbers for each figure."""
    figures = ["mean", "low", "high", "unread_rate", "cut_rate", "lost"]
    rows: list[list[object]] = [["player", "game", "measure", *figures, "metric", "floor", "tasks", "gap_origin"]]
    for _, player, column, results in entries:
        estimates = {measure: results["scores"][setting] for measure, setting in SETTINGS.items()}
        about = [
            results["metric"],
            floor_name(results),
            results["episodes"],
            notes.origin_of(results["players"][0]),
        ]
        for measure, value in (estimates | {"gap": results["gap"], "lead": results["lead"]}).items():
            known: dict[str, Any] = {**(value or {}), **results["details"].get(SETTINGS.get(measure, ""), {})}
            rows.append([player, column, measure, *map(known.get, figures), *about])
    return rows
