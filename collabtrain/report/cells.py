"""A figure as text, with what must stand beside it: unscored episodes, their bounds, and messages cut off."""

from collections.abc import Sequence
from typing import cast

from collabtrain.evaluation.failures import Side, much_unread, possible_difference, unscored_in
from collabtrain.evaluation.statistics import show
from collabtrain.records import AggregateFigure, CurvePoint, Estimate, Results, Unscored


def percent(rate: float | None) -> str:
    """A rate that is not zero never reads as zero."""
    if rate is None:
        return "-"
    return "<1%" if 0 < rate < 0.01 else f"{rate:.0%}"


def warning(unscored: Unscored | None, cut_rate: float | None) -> str:
    """Such as `3 of 20 lost: 0.60 to 0.75; 40% cut off`. Empty if there is nothing to say."""
    parts = []
    if unscored:
        parts.append(
            f"{unscored['count']} of {unscored['total']} lost: {unscored['low']:z.2f} to {unscored['high']:z.2f}"
        )
    if cut_rate:
        parts.append(f"{percent(cut_rate)} cut off")
    return "; ".join(parts)


def with_warning(text: str, words: str) -> str:
    """`text`, and then `words` in brackets if there are any."""
    return f"{text} ({words})" if words else text


def warning_of(results: Results, setting: str) -> str:
    """The `warning` for a setting's score, with its unread messages if they are many."""
    setting = _played_as(results, setting)
    parts = [warning(unscored_in(results, setting), _cut_rate(results, setting))]
    if rate := much_unread(results).get(setting):
        parts.append(f"{percent(rate)} unread")
    return "; ".join(filter(None, parts))


def score_cell(results: Results, setting: str) -> str:
    """A setting's score with its lost episodes, for a table that also has its `cut_cell`."""
    lost = unscored_in(results, _played_as(results, setting))
    return with_warning(show(results["scores"][setting]), warning(lost, None))


def cut_cell(results: Results, setting: str) -> str:
    """The share of a setting's messages that were cut off."""
    return percent(_cut_rate(results, _played_as(results, setting)))


def pooled_cell(figure: AggregateFigure | None) -> str:
    """A figure over seeds, with its `warning`."""
    if figure is None:
        return show(None)
    return with_warning(show(figure), warning(figure.get("unscored"), figure.get("cut_rate")))


def seed_count(count: int) -> str:
    return "1 seed" if count == 1 else f"{count} seeds"


def matrix_cell(results: Results, setting: str) -> str:
    """A setting's score with its whole `warning`, for a table with no room for more columns."""
    return with_warning(show(results["scores"][setting]), warning_of(results, setting))


def bounded_cell(value: Estimate | None, bounds: Sequence[float] | None) -> str:
    """A difference, and how far lost episodes could move it."""
    bounds = bounds if value else None
    return with_warning(show(value), f"with the lost: {bounds[0]:z.2f} to {bounds[1]:z.2f}" if bounds else "")


def difference_cell(value: Estimate | None, first: Side, second: Side) -> str:
    """`value` is first minus second, on the tasks that both scored."""
    first, second = ((results, _played_as(results, setting)) for results, setting in (first, second))
    return bounded_cell(value, possible_difference(first, second))


def gap_cell(results: Results) -> str:
    """Solo minus team."""
    return difference_cell(results["gap"], (results, "solo"), (results, "team"))


def lead_cell(results: Results) -> str:
    """Team minus the floor."""
    return difference_cell(results["lead"], (results, "team"), (results, "silent"))


def point_cell(point: CurvePoint, setting: str) -> str:
    """A setting's score at one step of a learning curve, with its `warning`."""
    return with_warning(show(cast(Estimate | None, point.get(setting))), point_warning(point, setting))


def point_warning(point: CurvePoint, setting: str) -> str:
    """The `warning` for a setting's score at one step of a learning curve."""
    return warning(point.get("unscored", {}).get(setting), point.get("cut_rates", {}).get(setting))


def _cut_rate(results: Results, setting: str) -> float | None:
    return results["details"][setting]["cut_rate"] if setting in results["details"] else None


def _played_as(results: Results, setting: str) -> str:
    """The score `muted` is that of one `muted_N`, and likewise `swapped`."""
    if setting in results["details"] or setting in results["unmeasured"]:
        return setting
    scores = results["scores"]
    return next(name for name in results["details"] if name.startswith(setting) and scores[name] == scores[setting])
