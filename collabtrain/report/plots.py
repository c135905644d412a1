"""The report's plots, as PNG bytes."""

import io
import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from collabtrain.records import CurvePoint, Estimate
from collabtrain.report.cells import point_warning

BLUE = "#2f7fd1"
ORANGE = "#d1622f"
GREY = "#6b7580"
GREEN = "#3a9367"
_COLOURS = {"solo": BLUE, "team": ORANGE, "silent": GREY}


def _new_axes(height: float = 3.4) -> Axes:
    axes = Figure(figsize=(5.6, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _png(axes: Axes) -> bytes:
    picture = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(picture, format="png", dpi=140)
    return picture.getvalue()


def _band(axes: Axes, points: Mapping[int, Estimate | None], label: str, colour: str) -> None:
    known = {x: value for x, value in points.items() if value}
    if not known:
        return
    mean = [value["mean"] for value in known.values()]
    low = [value["low"] for value in known.values()]
    high = [value["high"] for value in known.values()]
    axes.plot(list(known), mean, "--" if colour == GREY else "o-", label=label, color=colour, markersize=4)
    axes.fill_between(list(known), low, high, color=colour, alpha=0.12, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def score_plot(
    scores: Mapping[str, Estimate | None], metric: str, floor: str, warnings: Mapping[str, str] | None = None
) -> bytes:
    """A dot and an interval for each label, whose last word picks the colour. Its `warnings` stand under it."""
    warnings = {label: words for label, words in (warnings or {}).items() if words}
    axes = _new_axes(0.9 + (0.4 if warnings else 0.3) * len(scores))
    for place, (label, value) in enumerate(scores.items()):
        if value is None:
            continue
        colour = _COLOURS.get(label.split()[-1].partition("_")[0], GREEN)
        axes.plot([value["low"], value["high"]], [place, place], color=colour, linewidth=2)
        axes.plot(value["mean"], place, "o", color=colour)
        if label.endswith("silent"):
            axes.axvline(value["mean"], color=GREY, linestyle="--", linewidth=1)
    labels = [f"{label.replace('silent', floor)}\n{warnings.get(label, '')}".strip() for label in scores]
    axes.set_yticks(range(len(scores)), labels, parse_math=False, fontsize=8 if warnings else None)
    axes.set_xlabel(f"{metric}, with 95% intervals", parse_math=False)
    axes.set_ylim(len(scores) - 0.5, -0.6)
    axes.grid(axis="x", alpha=0.2)
    return _png(axes)


def learning_curve(curve: Sequence[CurvePoint], metric: str, floor: str, note: str | None = None) -> bytes:
    """`note` says what the warm start taught, since the picture travels without the report."""
    axes = _new_axes()
    _band(axes, {point["step"]: point["solo"] for point in curve}, "solo", BLUE)
    _band(axes, {point["step"]: point["team"] for point in curve}, "team", ORANGE)
    _band(axes, {point["step"]: point["silent"] for point in curve}, floor, GREY)
    sentences = [note or ""]
    for setting in ("solo", "team"):
        for point in curve:
            if lost := point.get("unscored", {}).get(setting):
                axes.plot([point["step"]] * 2, [lost["low"], lost["high"]], "_:", color=_COLOURS[setting])
        if warned := [point for point in curve if point_warning(point, setting)]:
            sentences.append(f"At step {warned[-1]['step']}, {setting}: {point_warning(warned[-1], setting)}.")
    if any(point.get("unscored") for point in curve):
        sentences.append("Dotted lines span the means that lost episodes allow.")
    axes.set_xlabel("reinforcement learning step")
    axes.set_ylabel(f"{metric} (validation, 95%)", parse_math=False)
    axes.set_title(textwrap.fill(" ".join(sentences).strip(), 88), fontsize=7, color=GREY, loc="left", parse_math=False)
    axes.legend(frameon=False, ncols=3, loc="lower right")
    return _png(axes)


def relay_plot(scores: Mapping[str, Estimate | None], turns: Sequence[int], metric: str, floor: str) -> bytes:
    """The team's score against the number of messages before a relay's seat changes hands."""
    axes = _new_axes()
    for kind, colour in (("primer", ORANGE), ("recovery", GREEN)):
        _band(axes, {count: scores[f"{kind}_{count}"] for count in turns}, f"strong {kind}", colour)
    _band(axes, dict.fromkeys(turns, scores["silent"]), floor, GREY)
    axes.set_xlabel("K, the messages before seat 0 changes hands")
    axes.set_ylabel(f"{metric} (95%)", parse_math=False)
    axes.legend(frameon=False)
    return _png(axes)
