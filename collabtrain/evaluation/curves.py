"""The learning curve as a picture."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_LINES = {"solo": ("solo", "#2f7fd1"), "team": ("team", "#d1622f"), "silent": ("silent floor", "#6b7580")}


def curve_png(curve: Sequence[Mapping[str, Any]], metric: str, title: str) -> bytes:
    """`curve` has a `step` and an estimate for each setting at every point."""
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, (label, colour) in _LINES.items():
        points = [point for point in curve if point[name]]
        steps = [point["step"] for point in points]
        mean, low, high = ([point[name][part] for point in points] for part in ("mean", "low", "high"))
        axes.plot(steps, mean, "--" if name == "silent" else "o-", label=label, color=colour, markersize=4)
        axes.fill_between(steps, low, high, color=colour, alpha=0.12, linewidth=0)
    axes.set(xlabel="reinforcement learning step", ylabel=f"{metric} (validation, 95%)")
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
