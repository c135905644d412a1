"""Assembling the page from output folders."""

import base64
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from jinja2 import Environment, PackageLoader, StrictUndefined

from collabtrain.episode import read_episodes
from collabtrain.errors import UsageError
from collabtrain.evaluation.lineups import NO_TALK_FLOOR
from collabtrain.evaluation.store import CURVE, EPISODES, RESULTS, SUMMARY, by_short_name, read_outcome
from collabtrain.games.game import Game
from collabtrain.records import Curve, Results, Summary
from collabtrain.records.files import PathLike, write_text
from collabtrain.report import cells, notes, plots, tables
from collabtrain.report.comparing import aggregate
from collabtrain.report.viewer import viewer_data

REPORT = "report.html"
_SIGNATURE = b'<meta name="generator" content="collabtrain">'


@dataclass(frozen=True)
class _Section:
    title: str
    notes: Sequence[str]
    tables: Sequence[tables.Table]
    plots: Mapping[str, bytes] = field(default_factory=dict)
    matrix: Sequence[Sequence[tuple[float, str]]] = ()  # of cross-play: each cell's heat, from 0 to 1, and its text
    results: Results | None = None


def write_report(folders: Sequence[PathLike], output: PathLike, games: Sequence[Game] = ()) -> None:
    """Writes one self-contained page of plots, tables and episodes.

    Args:
        folders: Any output folders of training and evaluation. Seeds of one recipe are also summed up.
        output: The HTML file. Only an earlier report is overwritten.
        games: Those of the folders' games that cannot be loaded by name, as when a function defines the class.
            Without its game, a folder's figures are shown and its episodes are not.

    Example:
        >>> write_report(["runs/a", "runs/b"], "both.html")  # doctest: +SKIP
    """
    target = Path(output)
    if target.exists() and (target.is_dir() or _SIGNATURE not in target.read_bytes()[:500]):
        raise UsageError(f"{output} exists and is not a collabtrain report. Choose another --output.")
    paths = by_short_name(folders)
    sections = []
    runs = []
    episodes = {}
    for name, path in paths.items():
        kind, record = read_outcome(path, SUMMARY, RESULTS, CURVE)
        if kind == SUMMARY:
            sections.append(_run_section(name, cast(Summary, record)))
            runs.append(path)
        elif kind == RESULTS:
            sections.append(_evaluation_section(name, cast(Results, record)))
        else:
            curve = cast(Curve, record)
            pictures = {"Learning curve": plots.learning_curve(curve["curve"], curve["metric"], curve["floor"])}
            sections.append(_Section(name, notes.curve_notes(curve), [tables.curve(curve)], pictures))
        if (path / EPISODES).exists():
            episodes[name] = read_episodes(path / EPISODES)
    if len(runs) > 1:
        with suppress(UsageError):  # runs of different kinds only stand side by side
            pooled = aggregate(runs)
            sections.insert(0, _Section("Over training seeds", notes.aggregate_notes(pooled), [tables.seeds(pooled)]))

    pages = Environment(loader=PackageLoader("collabtrain.report", "."), autoescape=True, undefined=StrictUndefined)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters["png"] = lambda data: "data:image/png;base64," + base64.b64encode(data).decode()
    page = pages.get_template("page.html").render(
        title=", ".join(paths), sections=sections, viewer=viewer_data(episodes, games)
    )
    write_text(target, page)


def _run_section(title: str, summary: Summary) -> _Section:
    final = summary["stages"]["final"]
    floor = final["floor"]
    moves = floor == NO_TALK_FLOOR  # with the policy, where a script's floor is the same at every stage
    shown = {
        f"{stage}: {setting}": (results, setting)
        for stage, results in summary["stages"].items()
        for setting in (("solo", "team", "silent") if moves else ("solo", "team"))
    }
    if not moves:
        shown["silent"] = (final, "silent")
    pictures = {f"Solo, team and {floor} on test tasks": _score_plot(shown, final)}
    if summary["curve"]:
        pictures["Learning curve"] = plots.learning_curve(summary["curve"], final["metric"], floor)
    shown_tables = [*tables.run_tables(summary), *tables.failures(final), *tables.diagnosis(final)]
    return _Section(title, notes.run_notes(summary), shown_tables, pictures, results=final)


def _evaluation_section(title: str, results: Results) -> _Section:
    scores = results["scores"]
    floor = results["floor"]
    shown = {name: (results, name) for name in results["details"] if not re.match("cross_|primer_|recovery_", name)}
    pictures = {f"Solo, team and {floor}": _score_plot(shown, results)}
    if turns := [int(name.removeprefix("primer_")) for name in scores if name.startswith("primer_")]:
        pictures["Relay"] = plots.relay_plot(scores, turns, results["metric"], floor)
    places = range(len(results["cross_play"]))
    matrix = [[_heat_cell(results, f"cross_{row}_{column}") for column in places] for row in places]
    shown_tables = [tables.settings(results), *tables.failures(results), *tables.diagnosis(results)]
    return _Section(title, notes.evaluation_notes(results), shown_tables, pictures, matrix, results)


def _score_plot(shown: Mapping[str, tuple[Results, str]], final: Results) -> bytes:
    shown = {label: (results, setting) for label, (results, setting) in shown.items() if setting in results["details"]}
    scores = {label: results["scores"][setting] for label, (results, setting) in shown.items()}
    warnings = {label: cells.warning_of(results, setting) for label, (results, setting) in shown.items()}
    return plots.score_plot(scores, final["metric"], final["floor"], warnings)


def _heat_cell(results: Results, setting: str) -> tuple[float, str]:
    worst, best = results["score_range"]
    score = results["scores"][setting]
    return (score["mean"] - worst) / (best - worst) if score else 0.0, cells.matrix_cell(results, setting)
