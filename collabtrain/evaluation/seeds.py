"""The figures of several runs of one recipe, with intervals over both runs and tasks."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from collabtrain.evaluation import intervals
from collabtrain.evaluation.intervals import Floats, Interval
from collabtrain.evaluation.outcomes import Finished, Played, joint_range
from collabtrain.evaluation.statistics import as_estimate, range_of
from collabtrain.evaluation.unscored import possible_means, unscored_in
from collabtrain.records import AggregateFigure, Unscored

SETTINGS = ("solo", "team", "silent")


def _measured(runs: Sequence[Finished]) -> list[str]:
    tests = [test.results for run in runs for test in run.stages.values()]
    return [setting for setting in SETTINGS if all(setting in results["details"] for results in tests)]


def common_tasks(runs: Sequence[Finished]) -> list[str]:
    """The tasks that have a score in every stage of every run: alone, as a team and at the floor."""
    settings = _measured(runs)
    scored = [set(test.scores(setting)) for run in runs for test in run.stages.values() for setting in settings]
    return sorted(set.intersection(*scored))


def figures_over_seeds(runs: Sequence[Finished], tasks: Sequence[str]) -> dict[str, AggregateFigure]:
    """Each stage's scores, gap and lead, then the gains and the closed share of reinforcement learning."""
    stages = list(runs[0].stages)
    bounds = joint_range(*(test for run in runs for test in run.stages.values()))

    def table(stage: str, setting: str) -> Floats:
        """By run and task."""
        by_run = [run.stages[stage].scores(setting) for run in runs]
        return np.array([[scores[task] for task in tasks] for scores in by_run])

    def difference(first: Floats, second: Floats) -> AggregateFigure:
        worst, best = range_of(bounds, [*first.ravel(), *second.ravel()])
        return _figure((first - second).mean(1), intervals.runs_interval(first - second, (worst - best, best - worst)))

    settings = _measured(runs)
    figures = {}
    for stage in stages:
        for setting in settings:
            scores = table(stage, setting)
            tests = [run.stages[stage] for run in runs]
            figure = _figure(scores.mean(1), intervals.runs_interval(scores, bounds))
            figure["unscored"] = _unscored(tests, setting)
            figure["cut_rate"] = fmean(test.cut_rate(setting) or 0 for test in tests)
            figures[f"{stage}/{setting}"] = figure
        if "solo" in settings:
            figures[f"{stage}/gap"] = difference(table(stage, "solo"), table(stage, "team"))
        if "silent" in settings:
            figures[f"{stage}/lead"] = difference(table(stage, "team"), table(stage, "silent"))
    team, team_later = (table(stage, "team") for stage in stages[-2:])
    figures["team_gain"] = difference(team_later, team)
    if "solo" not in settings:
        return figures
    solo, solo_later = (table(stage, "solo") for stage in stages[-2:])
    figures["solo_gain"] = difference(solo_later, solo)
    around = np.array([solo, team, solo_later, team_later])
    ends = range_of(bounds, around.ravel())
    if intervals.has_gap(solo, team, ends).all() and intervals.has_gap(solo.mean(0), team.mean(0), ends):
        shares = intervals.closed_share(*around.mean(-1))
        figures["gap_closed"] = _figure(shares, intervals.runs_closed_share_interval(around, ends))
    return figures


def _figure(by_run: Floats, interval: Interval) -> AggregateFigure:
    return {**as_estimate(by_run.mean(), interval), "median": float(np.median(by_run)), "by_run": by_run.tolist()}


def _unscored(tests: Sequence[Played], setting: str) -> Unscored | None:
    count = sum(lost["count"] for test in tests if (lost := unscored_in(test.results, setting)))
    if not count:
        return None
    means = [possible_means(test.results, setting) for test in tests]
    return {
        "count": count,
        "total": count + sum(test.results["details"][setting]["scored"] for test in tests),
        "low": fmean(low for low, _ in means),
        "high": fmean(high for _, high in means),
    }
