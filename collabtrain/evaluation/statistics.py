"""Means, paired differences and the shares closed and reached, each with a 95% interval over tasks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

import numpy as np

from collabtrain.episode import Episode
from collabtrain.evaluation import intervals
from collabtrain.evaluation.intervals import UNIT, Floats, Interval, Range
from collabtrain.records import Estimate

ByTask = Mapping[str, float]


def by_task(episodes: Iterable[Episode], metric: str) -> dict[str, float]:
    """Each task's mean score, by its id. Lost episodes have none."""
    return task_means((episode.task_id, episode.scores[metric]) for episode in episodes if metric in episode.scores)


def task_means(values: Iterable[tuple[str, float]]) -> dict[str, float]:
    """The mean of the values that go with each task's id."""
    samples = defaultdict(list)
    for task, value in values:
        samples[task].append(value)
    return {task: fmean(samples[task]) for task in samples}


def estimate(scores: ByTask, bounds: Range | None = None) -> Estimate | None:
    """The mean of some tasks' scores.

    Args:
        scores: Each task's score, as `by_task` gives them.
        bounds: The worst and the best score that a task can have. Scores outside it widen it. If it is not
            known, `guessed_range` stands in.

    Returns:
        The mean with its interval, or None if there is no task.

    Example:
        >>> show(estimate({str(task): 1.0 for task in range(20)}))
        '1.00 [0.83, 1.00]'
    """
    (values,) = paired(scores)
    if not values.size:
        return None
    return as_estimate(values.mean(), intervals.mean_interval(values, range_of(bounds, values)))


def difference(first: ByTask, second: ByTask, bounds: Range | None = None) -> Estimate | None:
    """First minus second, paired by task.

    Args:
        first: Each task's score in one setting.
        second: Each task's score in another. Tasks that either lacks are left out.
        bounds: The worst and the best score, as for `estimate`.

    Returns:
        The mean difference with its interval, or None if no task is in both.

    Example:
        >>> same = {str(task): 1.0 for task in range(20)}
        >>> show(difference(same, same))
        '0.00 [-0.17, 0.17]'
    """
    ours, theirs = paired(first, second)
    if not ours.size:
        return None
    bounds = range_of(bounds, [*ours, *theirs])
    return as_estimate(ours.mean() - theirs.mean(), intervals.difference_interval(ours, theirs, bounds))


def gap_closed(
    solo_before: ByTask, team_before: ByTask, solo_after: ByTask, team_after: ByTask, bounds: Range | None = None
) -> tuple[Estimate | None, str | None]:
    """The share of the gap that training closed: (team gain - max(0, solo gain)) / gap before.

    Args:
        solo_before: Each task's solo score before training, or after its warm start.
        team_before: Its team score then.
        solo_after: Its solo score at the end.
        team_after: Its team score at the end. Tasks that any of the four lacks are left out.
        bounds: The worst and the best score, as for `estimate`.

    Returns:
        The share with its interval and None, or else None and why there is no share to give.

    Example:
        >>> solo, team = ({str(task): score for task in range(200)} for score in (1.0, 0.5))
        >>> show(gap_closed(solo, team, solo, solo)[0])
        '1.00 [0.96, 1.04]'
    """
    table = paired(solo_before, team_before, solo_after, team_after)
    if not solo_before or not solo_after:
        return None, "there is no solo score"
    if not table.size:
        return None, "no task was scored both alone and as a team, before and after"
    solo, team, solo_later, team_later = table
    bounds = range_of(bounds, table.ravel())
    if not intervals.has_gap(solo, team, bounds):
        return None, "the gap before was not clearly above zero"
    interval = intervals.closed_share_interval(solo, team, solo_later, team_later, bounds)
    return as_estimate(intervals.closed_share(*table.mean(1)), interval), None


def reached(
    solo: ByTask, team: ByTask, floor: ByTask, bounds: Range | None = None
) -> tuple[Estimate | None, str | None]:
    """The team's share of the solo score, above the floor: (team - floor) / (solo - floor).

    Args:
        solo: Each task's solo score.
        team: Its team score.
        floor: Its score with nothing told, the setting `silent`. Tasks that any of the three lacks are left out.
        bounds: The worst and the best score, as for `estimate`.

    Returns:
        The share with its interval and None, or else None and why there is no share to give.

    Example:
        >>> solo, team, floor = ({str(task): score for task in range(200)} for score in (0.9, 0.7, 0.1))
        >>> round(reached(solo, team, floor)[0]["mean"], 2)
        0.75
    """
    if not solo:
        return None, "there is no solo score"
    if not floor:
        return None, "there is no score for the floor"
    table = paired(solo, team, floor)
    if not table.size:
        return None, "no task was scored alone, as a team and at the floor"
    alone, together, silent = table
    bounds = range_of(bounds, table.ravel())
    if not intervals.has_gap(alone, silent, bounds):
        return None, "the solo score is not clearly above the floor"
    interval = intervals.reached_share_interval(alone, together, silent, bounds)
    return as_estimate(intervals.reached_share(*table.mean(1)), interval), None


def paired(*samples: ByTask) -> Floats:
    """A row for each sample, and a column for each task that all of them have."""
    tasks = sorted(set(samples[0]).intersection(*samples[1:]))
    return np.array([[sample[task] for task in tasks] for sample in samples], float)


def range_of(bounds: Range | None, scores: Iterable[float]) -> list[float]:
    """`bounds`, widened to any score outside it. Without `bounds`, the `guessed_range`."""
    if bounds is None:
        return guessed_range(scores)
    ends = [*bounds, *scores]
    return [float(min(ends)), float(max(ends))]


def guessed_range(scores: Iterable[float]) -> list[float]:
    """From 0 to 1. A score past an end shows that the end is no bound, so it moves out by twice the excess."""
    least, most = range_of(UNIT, scores)
    return [2 * least - UNIT[0], 2 * most - UNIT[1]]


def as_estimate(mean: Floats | float, interval: Interval) -> Estimate:
    """Plain numbers. Rounding may not leave the mean outside its interval, nor a zero negative."""
    centre = float(mean) + 0.0
    return {"mean": centre, "low": min(centre, float(interval[0])), "high": max(centre, float(interval[1]))}


def show(value: Estimate | None) -> str:
    """An estimate as text, such as `0.95 [0.92, 0.97]`. The ends get more digits where two would hide the width."""
    if value is None:
        return "not measured"
    for digits in range(2, 7):
        low = f"{value['low']:z.{digits}f}"
        high = f"{value['high']:z.{digits}f}"
        if low != high:
            return f"{value['mean']:z.2f} [{low}, {high}]"
    return f"{value['mean']:z.2f} [no interval]"
