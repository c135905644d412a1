"""Figures of a method over its training seeds, with intervals that cover both seeds and tasks."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np

from collabtrain.errors import UsageError
from collabtrain.evaluation import intervals
from collabtrain.evaluation.failures import possible_means, unscored_in
from collabtrain.evaluation.finished import Finished, joint_range
from collabtrain.evaluation.intervals import Floats, Interval, Range
from collabtrain.evaluation.statistics import as_estimate, range_of
from collabtrain.records import AggregateFigure, CurvePoint, Estimate, GapOrigin, Heading, Results, Unscored

SETTINGS = ("solo", "team", "silent")
DIFFERENCES = {"gap": ("solo", "team"), "lead": ("team", "silent")}


class GroupFigures(TypedDict):
    """One method in a `GroupComparison`."""

    folders: list[str]  # one for each seed, in the order of `by_run`
    figures: dict[str, AggregateFigure]  # solo, team, silent, gap and lead, as far as they were measured
    floor: str
    warm_start: str | None
    gap_origin: GapOrigin | None


class GroupDifference(TypedDict):
    """The first group minus the second."""

    first: str
    second: str
    figures: dict[str, Estimate]


class GroupComparison(Heading):
    """What `compare_groups` returns."""

    groups: dict[str, GroupFigures]
    differences: list[GroupDifference]  # for each pair of groups
    remarks: list[str]


def common_tasks(runs: Sequence[Finished], stages: Sequence[str] = ("final",)) -> list[str]:
    """The tasks that have a score in these stages of every run: alone, as a team and at the floor."""
    scored = [set(run.scores(setting, stage)) for stage in stages for setting in _measured(runs, stage) for run in runs]
    if tasks := set.intersection(*scored):
        return sorted(tasks)
    raise UsageError("No task was scored in every test of these runs. Leave out the runs that lost episodes.")


class _Scores(NamedTuple):
    values: Floats  # by run and task
    bounds: Range

    def minus(self, other: "_Scores") -> "_Scores":
        worst, best = range_of(self.bounds, [*other.bounds, *self.values.ravel(), *other.values.ravel()])
        return _Scores(self.values - other.values, (worst - best, best - worst))

    def figure(self) -> AggregateFigure:
        return _figure(self.values.mean(1), intervals.runs_interval(self.values, self.bounds))


def stage_figures(runs: Sequence[Finished], tasks: Sequence[str], stage: str = "final") -> dict[str, AggregateFigure]:
    """Solo, team, the floor, the gap and the lead, as far as every run measured them."""
    figures = {name: scores.figure() for name, scores in _scores(runs, tasks, stage).items()}
    tests = [run.stages[stage] for run in runs]
    for setting in _measured(runs, stage):
        figures[setting]["unscored"] = _unscored(tests, setting)
        figures[setting]["cut_rate"] = fmean(results["details"][setting]["cut_rate"] or 0 for results in tests)
    return figures


def gain_figures(runs: Sequence[Finished], tasks: Sequence[str]) -> dict[str, AggregateFigure]:
    """The gains of reinforcement learning, and the shares closed and reached where every run has them."""
    before, after = (_scores(runs, tasks, stage) for stage in list(runs[0].stages)[-2:])
    figures = {"team_gain": after["team"].minus(before["team"]).figure()}
    if "solo" not in before or "solo" not in after:
        return figures
    figures["solo_gain"] = after["solo"].minus(before["solo"]).figure()
    solo, team = before["solo"].values, before["team"].values
    around = np.array([solo, team, after["solo"].values, after["team"].values])
    bounds = range_of(after["team"].bounds, around.ravel())
    if _is_clearly_above(solo, team, bounds):
        shares = intervals.closed_share(*around.mean(-1))
        figures["gap_closed"] = _figure(shares, intervals.runs_closed_share_interval(around, bounds))
    if "silent" in after:
        final = np.array([after[setting].values for setting in SETTINGS])
        solo, _, floor = final
        bounds = range_of(after["team"].bounds, final.ravel())
        if _is_clearly_above(solo, floor, bounds):
            shares = intervals.reached_share(*final.mean(-1))
            figures["reached"] = _figure(shares, intervals.runs_reached_share_interval(final, bounds))
    return figures


def _is_clearly_above(first: Floats, second: Floats, bounds: Range) -> bool:
    """In every run, and in their mean."""
    in_each = intervals.has_gap(first, second, bounds).all()
    return bool(in_each and intervals.has_gap(first.mean(0), second.mean(0), bounds))


def group_differences(
    first: Sequence[Finished], second: Sequence[Finished], tasks: Sequence[str]
) -> dict[str, Estimate]:
    """One method minus another, in each of `stage_figures` that both have."""
    theirs = _scores(second, tasks, "final")
    found = {}
    for name, ours in _scores(first, tasks, "final").items():
        if name in theirs:
            bounds = range_of(ours.bounds, theirs[name].bounds)
            interval = intervals.groups_interval(ours.values, theirs[name].values, bounds)
            found[name] = as_estimate(ours.values.mean() - theirs[name].values.mean(), interval)
    return found


def mean_curve(curves: Sequence[Sequence[CurvePoint]], bounds: Range) -> list[CurvePoint]:
    """The mean of learning curves at the steps that all of them have, so that no point is of the survivors alone."""
    if len(curves) == 1:
        return list(curves[0])
    by_step = [{point["step"]: point for point in curve} for curve in curves]
    mean = []
    for step in sorted(set(by_step[0]).intersection(*by_step)):
        point: dict[str, object] = {"step": step, **dict.fromkeys(SETTINGS)}
        for setting in SETTINGS:
            estimates: list[Any] = [points[step].get(setting) for points in by_step]
            if all(estimates):
                means, lows, highs = np.array([(value["mean"], value["low"], value["high"]) for value in estimates]).T
                point[setting] = as_estimate(means.mean(), intervals.estimates_interval(means, lows, highs, bounds))
        mean.append(cast(CurvePoint, point))
    return mean


def _measured(runs: Sequence[Finished], stage: str) -> list[str]:
    return [setting for setting in SETTINGS if all(setting in run.stages[stage]["details"] for run in runs)]


def _scores(runs: Sequence[Finished], tasks: Sequence[str], stage: str) -> dict[str, _Scores]:
    bounds = joint_range(*(results for run in runs for results in run.stages.values()))
    found = {}
    for setting in _measured(runs, stage):
        by_run = [run.scores(setting, stage) for run in runs]
        found[setting] = _Scores(np.array([[scores[task] for task in tasks] for scores in by_run]), bounds)
    for name, (first, second) in DIFFERENCES.items():
        if first in found and second in found:
            found[name] = found[first].minus(found[second])
    return found


def _figure(by_run: Floats, interval: Interval) -> AggregateFigure:
    return {**as_estimate(by_run.mean(), interval), "median": float(np.median(by_run)), "by_run": by_run.tolist()}


def _unscored(tests: Sequence[Results], setting: str) -> Unscored | None:
    count = sum(lost["count"] for results in tests if (lost := unscored_in(results, setting)))
    if not count:
        return None
    means = [possible_means(results, setting) for results in tests]
    return {
        "count": count,
        "total": count + sum(results["details"][setting]["scored"] for results in tests),
        "low": fmean(low for low, _ in means),
        "high": fmean(high for _, high in means),
    }
