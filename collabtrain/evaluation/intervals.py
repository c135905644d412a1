"""95% intervals that cover near the ends of a score's range, where the bootstrap and the normal interval do not.

A sample can miss rare outcomes altogether. So the lower end of an interval imagines one more task with the worst
score, and the upper end one with the best. Each end is then a quantile of the mean under uniform Dirichlet weights
(Gaffke's bound), read from the beta distribution with the same support, mean and variance. For scores of 0 and 1
that is exactly the Clopper-Pearson interval.

Tasks lie along an array's last axis. Any axes before it are separate samples, as `eval/coverage.py` has.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.optimize import elementwise

TAIL = 0.025
RUNS_TAIL = 0.015  # at 0.025, Student's t covers only 92% for three runs that spread evenly and not normally
UNIT = (0.0, 1.0)

Floats = NDArray[np.float64]
Interval = tuple[Floats, Floats]
Range = Sequence[float]  # the worst score and the best


def widened(bounds: Range, *samples: Floats) -> Interval:
    """The range to rely on. It reaches at least as far as the scores do."""
    least = np.min([sample.min(-1) for sample in samples], axis=0)
    most = np.max([sample.max(-1) for sample in samples], axis=0)
    return np.minimum(bounds[0], least), np.maximum(bounds[1], most)


def mean_interval(scores: Floats, bounds: Range) -> Interval:
    """For the mean of scores within `bounds`."""
    worst, best = widened(bounds, scores)
    return _lower_end(scores, worst), -_lower_end(-scores, -best)


def difference_interval(first: Floats, second: Floats, bounds: Range) -> Interval:
    """For the mean of first minus second, paired by task."""
    worst, best = widened(bounds, first, second)
    return _lower_end(first - second, worst - best), -_lower_end(second - first, worst - best)


def closed_share(solo: Floats, team: Floats, solo_later: Floats, team_later: Floats) -> Floats:
    """From mean scores. Neither losing solo skill nor getting better at the task in general closes anything."""
    return (team_later - team - np.maximum(0, solo_later - solo)) / (solo - team)


def closed_share_interval(
    solo: Floats, team: Floats, solo_later: Floats, team_later: Floats, bounds: Range
) -> Interval:
    """For `closed_share`. The gap's own interval must lie above zero, or this one would have no ends."""
    scores = np.stack([solo, team, solo_later, team_later], axis=-2)
    worst, best = widened(bounds, solo, team, solo_later, team_later)
    # The share is the lesser of two ratios to the gap: the team's gain, and the team's gain less the solo gain.
    gains = np.array([[0.0, -1, 0, 1], [1, -1, -1, 1]])
    lows = [_lower_ratio(scores, gain, best - worst) for gain in gains]
    highs = [-_lower_ratio(scores, -gain, best - worst) for gain in gains]
    return np.minimum(*lows), np.minimum(*highs)


def reached_share(solo: Floats, team: Floats, floor: Floats) -> Floats:
    """From mean scores: the team's share of the solo score, above the floor."""
    return (team - floor) / (solo - floor)


def reached_share_interval(solo: Floats, team: Floats, floor: Floats, bounds: Range) -> Interval:
    """For `reached_share`. The interval of solo minus floor must lie above zero, or this one would have no ends."""
    scores = np.stack([solo, floor, team], axis=-2)
    worst, best = widened(bounds, solo, team, floor)
    lead = np.array([0.0, -1, 1])
    return _lower_ratio(scores, lead, best - worst), -_lower_ratio(scores, -lead, best - worst)


def has_gap(solo: Floats, team: Floats, bounds: Range) -> NDArray[np.bool_]:
    """Whether the interval of solo minus team lies above zero, by more than rounding."""
    return difference_interval(solo, team, bounds)[0] > 1e-6


def runs_interval(scores: Floats, bounds: Range) -> Interval:
    """For the mean of scores by run and task, over the choice of both."""
    worst, best = widened(bounds, scores.reshape(*scores.shape[:-2], -1))
    by_task = scores.mean(-2)
    low, high = _with_runs(scores.mean(-1), by_task.mean(-1), mean_interval(by_task, bounds))
    return np.maximum(low, worst), np.minimum(high, best)


def runs_closed_share_interval(scores: Floats, bounds: Range) -> Interval:
    """For the runs' mean `closed_share`. The first axis has its four settings, and the last two runs and tasks."""
    solo, team, solo_later, team_later = scores.mean(-2)
    over_tasks = closed_share_interval(solo, team, solo_later, team_later, bounds)
    return _with_runs(closed_share(*scores.mean(-1)), closed_share(*scores.mean((-2, -1))), over_tasks)


def runs_reached_share_interval(scores: Floats, bounds: Range) -> Interval:
    """For the runs' mean `reached_share`. The first axis has its three settings, and the last two runs and tasks."""
    solo, team, floor = scores.mean(-2)
    over_tasks = reached_share_interval(solo, team, floor, bounds)
    return _with_runs(reached_share(*scores.mean(-1)), reached_share(*scores.mean((-2, -1))), over_tasks)


def groups_interval(first: Floats, second: Floats, bounds: Range) -> Interval:
    """For the difference of two groups' means, each of scores by run and task. Tasks are paired, and runs are not.

    Each group's runs get their own Student's t (Banerjee's interval). Welch's covers too little for two or three runs.
    """
    worst, best = widened(bounds, *(scores.reshape(*scores.shape[:-2], -1) for scores in (first, second)))
    low, high = difference_interval(first.mean(-2), second.mean(-2), bounds)
    centre = first.mean((-2, -1)) - second.mean((-2, -1))
    reach = np.hypot(_reach_of_runs(first.mean(-1)), _reach_of_runs(second.mean(-1)))
    low, high = centre - np.hypot(centre - low, reach), centre + np.hypot(high - centre, reach)
    return np.maximum(low, worst - best), np.minimum(high, best - worst)


def estimates_interval(means: Floats, lows: Floats, highs: Floats, bounds: Range) -> Interval:
    """As `runs_interval`, from each run's own estimate. Their mean varies over tasks no more than they do."""
    worst, best = widened(bounds, lows, highs)
    low, high = _with_runs(means, means.mean(-1), (lows.mean(-1), highs.mean(-1)))
    return np.maximum(low, worst), np.minimum(high, best)


def _with_runs(by_run: Floats, pooled: Floats, over_tasks: Interval) -> Interval:
    """The reach of the choice of runs adds to that of the tasks as independent errors do."""
    reach = _reach_of_runs(by_run)
    low, high = over_tasks
    return by_run.mean(-1) - np.hypot(pooled - low, reach), by_run.mean(-1) + np.hypot(high - pooled, reach)


def _reach_of_runs(by_run: Floats) -> Floats | float:
    """By Student's t. One run shows no spread."""
    runs = by_run.shape[-1]
    if runs == 1:
        return 0.0
    return special.stdtrit(runs - 1, 1 - RUNS_TAIL) * by_run.std(-1, ddof=1) / np.sqrt(runs)


def _lower_end(values: Floats, worst: Floats) -> Floats:
    points = values.shape[-1] + 1  # with the imagined task, which lies at 0 in `scaled`
    span = np.maximum(values.max(-1) - worst, 0)
    scaled = (values - worst[..., None]) / np.where(span > 0, span, 1)[..., None]
    mean = np.maximum(scaled.sum(-1), 1) / points  # at least the best task's 1, unless the span is 0
    variance = (np.maximum(np.square(scaled).sum(-1), 1) / points - mean**2) / (points + 1)
    size = mean * (1 - mean) / variance - 1
    return worst + span * special.betaincinv(mean * size, (1 - mean) * size, TAIL)


def _lower_ratio(scores: Floats, gain: Floats, width: Floats) -> Floats:
    """Fieller's method: the least ratio at which the interval of (gain - ratio * gap) reaches down to zero.

    `gain` weighs the settings of `scores`, and the gap is the first less the second. The search is over the ratio's
    arc tangent, which has ends.
    """
    gap = np.pad([1.0, -1], (0, len(gain) - 2))
    samples = scores.reshape(-1, *scores.shape[-2:])

    def lower_end(angle: Floats, index: NDArray[np.intp]) -> Floats:
        weights = np.cos(angle)[..., None] * gain - np.sin(angle)[..., None] * gap
        values = np.einsum("...s,...st->...t", weights, samples[index])
        return _lower_end(values, np.ravel(width)[index] * np.minimum(weights, 0).sum(-1))

    means = samples.mean(-1)
    observed = np.arctan2(means @ gain, means @ gap)
    found = elementwise.find_root(
        lower_end, (-np.pi / 2, observed), args=(np.arange(len(samples)),), tolerances={"xatol": 1e-9}
    )
    return np.tan(found.x).reshape(width.shape)
