"""The report's plots, as PNG bytes."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from collabtrain.evaluation.statistics import Estimate

BLUE, ORANGE, GREY, GREEN = "#2f7fd1", "#d1622f", "#6b7580", "#3a9367"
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
    mean, low, high = ([value[part] for value in known.values()] for part in ("mean", "low", "high"))
    axes.plot(list(known), mean, "--" if colour == GREY else "o-", label=label, color=colour, markersize=4)
    axes.fill_between(list(known), low, high, color=colour, alpha=0.12, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def score_plot(scores: Mapping[str, Estimate | None], metric: str, floor: str) -> bytes:
    """A dot and an interval for each label. Its last word picks the colour."""
    known = {label: value for label, value in scores.items() if value}
    axes = _new_axes(0.9 + 0.3 * len(known))
    for place, (label, value) in enumerate(known.items()):
        colour = _COLOURS.get(label.split()[-1].partition("_")[0], GREEN)
        axes.plot([value["low"], value["high"]], [place, place], color=colour, linewidth=2)
        axes.plot(value["mean"], place, "o", color=colour)
        if label.endswith("silent"):
            axes.axvline(value["mean"], color=GREY, linestyle="--", linewidth=1)
    axes.set_yticks(range(len(known)), [label.replace("silent", floor) for label in known], parse_math=False)
    axes.set(xlabel=f"{metric}, with 95% intervals", ylim=(len(known) - 0.5, -0.6))
    axes.grid(axis="x", alpha=0.2)
    return _png(axes)


def learning_curve(curve: Sequence[Mapping[str, Any]], metric: str, floor: str, note: str | None = None) -> bytes:
    """`note` says what the warm start taught, since the picture travels without the report."""
    axes = _new_axes()
    for name, colour in _COLOURS.items():
        _band(axes, {point["step"]: point[name] for point in curve}, name.replace("silent", floor), colour)
    axes.set(xlabel="reinforcement learning step", ylabel=f"{metric} (validation, 95%)")
    axes.set_title(textwrap.fill(note or "", 88), fontsize=7, color=GREY, loc="left", parse_math=False)
    axes.legend(frameon=False, ncols=3, loc="lower right")
    return _png(axes)


def relay_plot(scores: Mapping[str, Estimate | None], turns: Sequence[int], metric: str, floor: str) -> bytes:
    axes = _new_axes()
    for kind, colour in (("primer", ORANGE), ("recovery", GREEN)):
        _band(axes, {count: scores[f"{kind}_{count}"] for count in turns}, f"strong {kind}", colour)
    _band(axes, dict.fromkeys(turns, scores["silent"]), floor, GREY)
    axes.set(xlabel="K, the messages before seat 0 changes hands", ylabel=f"{metric} (95%)")
    axes.legend(frameon=False)
    return _png(axes)
