"""Means with 95% bootstrap intervals over tasks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy.stats import bootstrap

from collabtrain.episode import Episode

RESAMPLES = 4000

Estimate = dict[str, float]  # mean, low, high
ByTask = Mapping[str, float]


def by_task(episodes: Iterable[Episode], metric: str) -> dict[str, float]:
    """Each task's mean score. Lost episodes have none."""
    scores = defaultdict(list)
    for episode in episodes:
        if metric in episode.scores:
            scores[episode.task_id].append(episode.scores[metric])
    return {task: sum(each) / len(each) for task, each in scores.items()}


def joint_estimate(formula: Callable[..., Any], *samples: ByTask) -> Estimate | None:
    """A formula of several means, on the tasks that all the samples have, resampled together."""
    tasks = sorted(set(samples[0]).intersection(*samples[1:]))
    if not tasks:
        return None
    table = np.array([[sample[task] for task in tasks] for sample in samples])
    mean = float(formula(*table.mean(1)))
    if not np.ptp(table, axis=1).any():
        return {"mean": mean, "low": mean, "high": mean}
    interval = bootstrap(
        (np.arange(len(tasks)),),
        lambda drawn, axis: formula(*table[:, drawn].mean(-1)),
        n_resamples=RESAMPLES,
        batch=500,
        method="percentile",
        rng=0,
    ).confidence_interval
    return {"mean": mean, "low": float(interval.low), "high": float(interval.high)}


def estimate(scores: ByTask) -> Estimate | None:
    return joint_estimate(lambda mean: mean, scores)


def difference(first: ByTask, second: ByTask) -> Estimate | None:
    """First minus second, paired by task."""
    return joint_estimate(lambda a, b: a - b, first, second)


def gap_closed(
    solo_before: ByTask, team_before: ByTask, solo_after: ByTask, team_after: ByTask
) -> tuple[Estimate | None, str | None]:
    """The share of the gap that training closed, or why there is none to give."""
    gap = difference(solo_before, team_before)
    if gap is None or gap["low"] <= 0:
        return None, "the gap when reinforcement learning began was not clearly above zero"

    return joint_estimate(closed_share, solo_before, team_before, solo_after, team_after), None


def closed_share(solo: Any, team: Any, solo_later: Any, team_later: Any) -> Any:
    """Neither losing solo skill nor getting better at the task in general closes anything."""
    # A rare resample has no gap; the floor sends it to a tail of the interval instead of to infinity.
    return (team_later - team - np.maximum(0, solo_later - solo)) / np.maximum(solo - team, 1e-9)


def show(value: Estimate | None) -> str:
    return "not measured" if value is None else "{mean:z.2f} [{low:z.2f}, {high:z.2f}]".format_map(value)
