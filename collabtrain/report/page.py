"""Assembling the page from output folders."""

import base64
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from collabtrain.episode import read_episodes
from collabtrain.errors import UsageError
from collabtrain.evaluation import tables
from collabtrain.evaluation.comparing import aggregate
from collabtrain.evaluation.statistics import show
from collabtrain.evaluation.store import CURVE, EPISODES, RESULTS, SUMMARY, read_outcome
from collabtrain.files import PathLike, write_text
from collabtrain.game import Game
from collabtrain.report import plots
from collabtrain.report.viewer import viewer_data

REPORT = "report.html"
_SIGNATURE = b'<meta name="generator" content="collabtrain">'


def write_report(folders: Sequence[PathLike], output: PathLike, games: Sequence[Game] = ()) -> None:
    """One self-contained page for any output folders of training and evaluation."""
    target = Path(output)
    if target.exists() and (target.is_dir() or _SIGNATURE not in target.read_bytes()[:500]):
        raise UsageError(f"{output} exists and is not a collabtrain report. Choose another --output.")
    paths = [Path(folder) for folder in folders]
    names = [path.resolve().name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    outcomes = [read_outcome(path, SUMMARY, RESULTS, CURVE) for path in paths]
    build = {SUMMARY: _run_section, RESULTS: _evaluation_section, CURVE: _curve_section}
    sections = [{"title": name, **build[kind](record)} for name, (kind, record) in zip(names, outcomes, strict=True)]
    runs = [path for path, (kind, _) in zip(paths, outcomes, strict=True) if kind == SUMMARY]
    episodes = {
        name: read_episodes(path / EPISODES)
        for name, path in zip(names, paths, strict=True)
        if (path / EPISODES).exists()
    }

    pages = Environment(loader=PackageLoader("collabtrain.report", "."), autoescape=True, undefined=StrictUndefined)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters |= {"estimate": show, "png": lambda data: "data:image/png;base64," + base64.b64encode(data).decode()}
    page = pages.get_template("page.html").render(
        title=", ".join(names), sections=_seeds_section(runs) + sections, viewer=viewer_data(episodes, games)
    )
    write_text(target, page)


def _seeds_section(runs: Sequence[Path]) -> list[dict[str, Any]]:
    if len(runs) < 2:
        return []
    try:
        figures = aggregate(runs)
    except UsageError:  # runs of different kinds, which stand side by side instead
        return []
    return [{"title": "Over training seeds", "tables": [tables.seeds(figures)], "notes": [figures["warm_start"]]}]


def _run_section(summary: Mapping[str, Any]) -> dict[str, Any]:
    final = summary["stages"]["final"]
    floor = tables.floor_name(final)
    scores = {
        f"{stage}: {name}": results["scores"][name]
        for stage, results in summary["stages"].items()
        for name in ("solo", "team")
    }
    pictures = {
        f"Solo, team and {floor} on test tasks": plots.score_plot(
            scores | {"silent": final["scores"]["silent"]}, final["metric"], floor
        )
    }
    if summary["curve"]:
        pictures["Learning curve"] = plots.learning_curve(summary["curve"], final["metric"], floor)
    shown = [tables.stages(summary), *tables.mixed_stages(summary), *tables.diagnosis(final)]
    return {"notes": tables.run_notes(summary), "plots": pictures, "tables": shown, "results": final}


def _evaluation_section(results: Mapping[str, Any]) -> dict[str, Any]:
    scores, floor = results["scores"], tables.floor_name(results)
    shown = {name: scores[name] for name in results["details"] if not re.match("cross_|primer_|recovery_", name)}
    pictures = {f"Solo, team and {floor}": plots.score_plot(shown, results["metric"], floor)}
    if turns := [int(name.removeprefix("primer_")) for name in scores if name.startswith("primer_")]:
        pictures["Relay"] = plots.relay_plot(scores, turns, results["metric"], floor)
    places = range(len(results["cross_play"]))
    matrix = [[scores[f"cross_{row}_{column}"] for column in places] for row in places]
    notes = tables.evaluation_notes(results)
    return {
        "notes": notes,
        "plots": pictures,
        "tables": [tables.settings(results), *tables.diagnosis(results)],
        "matrix": matrix,
        "results": results,
    }


def _curve_section(record: Mapping[str, Any]) -> dict[str, Any]:
    picture = plots.learning_curve(record["curve"], record["metric"], tables.floor_name(record))
    return {"notes": [record["warm_start"]], "plots": {"Learning curve": picture}, "tables": [tables.curve(record)]}
