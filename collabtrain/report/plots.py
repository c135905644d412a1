"""Plots, as the bytes of a file. All have one style, which suits a paper's page."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from collabtrain.records import CurvePoint, Estimate
from collabtrain.report.notes import curve_warnings
from collabtrain.terminal import plain

WIDTH = 5.5  # inches: the text of a one-column paper
GREY = "#666666"
# In this order each differs from the last in lightness too, and so in greyscale.
_METHOD_COLOURS = ("#08306b", "#e69f00", "#00805e", "#8ec7ee", "#000000", "#cc79a7")
_MARKERS = "os^DvP*"
_DASHES = ("-", "--", "-.")
_COLOURS = {"team": _METHOD_COLOURS[0], "solo": _METHOD_COLOURS[1], "silent": GREY}

_SIGNATURE = "collabtrain plot"
# Each format's metadata. With no date, the same figure is the same file.
FORMATS: dict[str, dict[str, str | None]] = {
    "pdf": {"Creator": _SIGNATURE, "CreationDate": None},
    "svg": {"Creator": _SIGNATURE, "Date": None},
    "png": {"Software": _SIGNATURE},
}
# How Matplotlib begins each. A paper that embeds a figure may copy its signature, but begins otherwise.
_BEGINNINGS = (b"%PDF-1.4\n%\xac\xdc", b'<?xml version="1.0" encoding="utf-8"', b"\x89PNG")
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": _SIGNATURE,
    "text.parse_math": False,  # a name with a `$` stays text
}
# The default style comes first, so that a user's matplotlibrc cannot send names through LaTeX.
_styled = style.context(["default", _STYLE])


class _Look(NamedTuple):
    colour: str
    marker: str = ""
    dashes: str = ":"


def is_ours(picture: bytes) -> bool:
    """Whether a file was drawn here, or is empty."""
    return not picture or (picture.startswith(_BEGINNINGS) and _SIGNATURE.encode() in picture)


def learning_curve(curve: Sequence[CurvePoint], metric: str, floor: str, note: str | None = None) -> bytes:
    """One run's, as a PNG. `note` says what was supervised, since the picture travels without the report."""
    caption = [note] if note else []
    return learning_curves({"": curve}, metric, floor, [*caption, *curve_warnings([curve])], "png")


@_styled
def learning_curves(
    curves: Mapping[str, Sequence[CurvePoint]], metric: str, floor: str, caption: Sequence[str], form: str
) -> bytes:
    """One curve's team and solo scores share a panel. Several curves get a panel for each of the two."""
    if any(point.get("unscored") for curve in curves.values() for point in curve):
        caption = [*caption, "Vertical dotted lines span the means that lost episodes allow."]
    lines = [line for sentence in caption for line in textwrap.wrap(plain(sentence), 118)]
    names = [textwrap.fill(plain(name), 38) for name in curves]
    columns = 4 if max(map(len, names)) <= 16 else 2
    legend_rows = 1 + sum(name.count("\n") + 1 for name in names) // columns
    figure = _figure(2.2 + 0.16 * legend_rows + 0.1 * len(lines))
    has_solo = any(point["solo"] for curve in curves.values() for point in curve)
    panels = (
        list(figure.subplots(1, 2, sharex=True, sharey=True)) if has_solo and len(curves) > 1 else [figure.subplots()]
    )

    legend: list[tuple[Line2D | None, str]] = []
    if len(curves) == 1:
        (curve,) = curves.values()
        for place, setting in enumerate(("team", "solo")):
            legend.append((_setting_band(panels[0], curve, setting, _look(place)), setting))
        panels[0].set_title(names[0])
        columns = 3
    else:
        for place, curve in enumerate(curves.values()):
            legend.append((_setting_band(panels[0], curve, "team", _look(place)), names[place]))
            _setting_band(panels[-1], curve, "solo", _look(place))
        for axes, title in zip(panels, ("team", "solo"), strict=False):
            axes.set_title(title)
    for axes in panels:
        floor_line = _floor_bands(axes, list(curves.values()))
        axes.set_xlabel("reinforcement learning step")
    legend.append((floor_line, plain(floor)))

    panels[0].set_ylabel(f"validation {plain(metric)}")
    drawn = [(line, label) for line, label in legend if line]
    figure.legend([line for line, _ in drawn], [label for _, label in drawn], loc="outside upper center", ncols=columns)
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=6)
    return _saved(panels[0], form)


@_styled
def score_plot(scores: Mapping[str, Estimate | None], metric: str, floor: str, warnings: Mapping[str, str]) -> bytes:
    """A dot and an interval for each label, whose last word picks the colour. Its `warnings` stand under it."""
    warnings = {label: words for label, words in warnings.items() if words}
    axes = _figure(0.8 + (0.35 if warnings else 0.25) * len(scores)).subplots()
    for place, (label, value) in enumerate(scores.items()):
        if value is None:
            continue
        colour = _COLOURS.get(label.split()[-1].partition("_")[0], _METHOD_COLOURS[2])
        axes.plot([value["low"], value["high"]], [place, place], color=colour, linewidth=2)
        axes.plot(value["mean"], place, "o", color=colour)
        if label.endswith("silent"):
            axes.axvline(value["mean"], color=GREY, linestyle="--", linewidth=1)
    labels = [f"{label.replace('silent', floor)}\n{warnings.get(label, '')}".strip() for label in scores]
    axes.set_yticks(range(len(scores)), labels, fontsize=7 if warnings else None)
    axes.set_xlabel(f"{metric}, with 95% intervals")
    axes.set_ylim(len(scores) - 0.5, -0.6)
    axes.grid(axis="x", alpha=0.2)
    return _saved(axes)


@_styled
def relay_plot(scores: Mapping[str, Estimate | None], turns: Sequence[int], metric: str, floor: str) -> bytes:
    """The team's score against the number of messages before a relay's seat changes hands."""
    axes = _figure(3).subplots()
    for place, kind in enumerate(("primer", "recovery")):
        _band(axes, {count: scores[f"{kind}_{count}"] for count in turns}, _look(place), f"strong {kind}")
    _band(axes, dict.fromkeys(turns, scores["silent"]), _Look(GREY), floor)
    axes.set_xlabel("K, the messages before seat 0 changes hands")
    axes.set_ylabel(f"{metric} (95%)")
    axes.legend()
    return _saved(axes)


def _look(place: int) -> _Look:
    colour = _METHOD_COLOURS[place % len(_METHOD_COLOURS)]
    return _Look(colour, _MARKERS[place % len(_MARKERS)], _DASHES[place % len(_DASHES)])


def _floor_bands(axes: Axes, curves: Sequence[Sequence[CurvePoint]]) -> Line2D | None:
    """A script's floor is the same for all, and is drawn once. One that moves with the policy takes its colour."""
    points = sorted((point for curve in curves for point in curve), key=lambda point: point["step"])
    levels = {round(point["silent"]["mean"], 9) for point in points if point["silent"]}
    if len(curves) == 1 or len(levels) <= 1:
        return _setting_band(axes, points, "silent", _Look(GREY))
    for place, curve in enumerate(curves):
        _setting_band(axes, curve, "silent", _Look(_look(place).colour))
    return Line2D([], [], color=GREY, linestyle=":")


def _setting_band(axes: Axes, curve: Sequence[CurvePoint], setting: str, look: _Look) -> Line2D | None:
    for point in curve:
        if lost := point.get("unscored", {}).get(setting):
            axes.plot([point["step"]] * 2, [lost["low"], lost["high"]], "_:", color=look.colour)
    return _band(axes, {point["step"]: cast(Estimate | None, point.get(setting)) for point in curve}, look)


def _band(axes: Axes, points: Mapping[int, Estimate | None], look: _Look, label: str = "") -> Line2D | None:
    known = {x: value for x, value in points.items() if value}
    if not known:
        return None
    mean = [value["mean"] for value in known.values()]
    low = [value["low"] for value in known.values()]
    high = [value["high"] for value in known.values()]
    if len(known) == 1:  # a band would have no width
        axes.vlines(list(known), low, high, color=look.colour, alpha=0.3, linewidth=4)
    axes.fill_between(list(known), low, high, color=look.colour, alpha=0.15, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    (line,) = axes.plot(list(known), mean, color=look.colour, marker=look.marker, linestyle=look.dashes, label=label)
    line.set_markevery(max(1, len(known) // 10))
    return line


def _figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def _saved(axes: Axes, form: str = "png") -> bytes:
    picture = io.BytesIO()
    cast(Figure, axes.figure).savefig(picture, format=form, metadata=FORMATS[form])
    return picture.getvalue()
