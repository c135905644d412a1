"""Figures across output folders: two players side by side, or one recipe over several seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from collabtrain.episode import read_episodes
from collabtrain.errors import UsageError
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.statistics import RESAMPLES, ByTask, Estimate, by_task, closed_share, difference, estimate
from collabtrain.evaluation.store import EPISODES, RESULTS, SUMMARY, read_outcome
from collabtrain.files import FORMAT, PathLike

_SAME_TASKS = ("game", "level", "split", "seed", "game_args")
# Settings that change how a task is told and not which it is, so that ablations of them can be compared.
_HOW_TOLD = ("prompts", "spaced", "messages", "scratchpad", "reasoning", "history")


def _scores(folder: PathLike) -> tuple[dict[str, Any], dict[str, ByTask]]:
    """A folder's results (a run's are those of its final stage), and its scores by setting."""
    kind, record = read_outcome(Path(folder), RESULTS, SUMMARY)
    results = record["stages"]["final"] if kind == SUMMARY else record
    played = by_setting(read_episodes(Path(folder, EPISODES)))
    return results, {setting: by_task(episodes, results["metric"]) for setting, episodes in played.items()}


def _require_same_tasks(folders: Sequence[PathLike], results: Sequence[dict[str, Any]]) -> None:
    def tasks(each: dict[str, Any]) -> dict[str, Any]:
        return {key: each[key] for key in _SAME_TASKS} | {"game_args": each["game_args"] | dict.fromkeys(_HOW_TOLD)}

    for folder, each in zip(folders, results, strict=True):
        for key, value in tasks(each).items():
            if value != tasks(results[0])[key]:
                raise UsageError(
                    f"{folders[0]} and {folder} differ in {key}, so their tasks do not pair. Evaluate both alike."
                )


def compare(first: PathLike, second: PathLike) -> dict[str, Any]:
    """For each setting that both evaluations (or runs) played: both scores, and first minus second, paired by task."""
    (results, ours), (other_results, theirs) = _scores(first), _scores(second)
    _require_same_tasks([first, second], [results, other_results])
    ours, theirs = ({name.removeprefix("final/"): each for name, each in scores.items()} for scores in (ours, theirs))
    settings = {}
    for name in filter(theirs.__contains__, ours):
        a, b = ({task: own[name][task] for task in ours[name] if task in theirs[name]} for own in (ours, theirs))
        settings[name] = {"tasks": len(a), "first": estimate(a), "second": estimate(b), "difference": difference(a, b)}
    return {
        "format": FORMAT,
        "first": str(first),
        "second": str(second),
        "metric": results["metric"],
        "settings": settings,
    }


def aggregate(runs: Sequence[PathLike]) -> dict[str, Any]:
    """Each figure of some training runs: by run, their median, and their mean with an interval over runs and tasks."""
    summaries = [read_outcome(Path(run), SUMMARY)[1] for run in runs]
    results, scores = zip(*map(_scores, runs), strict=True)
    _require_same_tasks(runs, results)
    seeds = [summary["seed"] for summary in summaries]
    if len(set(seeds)) < len(seeds) or len({tuple(summary["stages"]) for summary in summaries}) > 1:
        raise UsageError(f"Runs to aggregate need the same stages and different seeds, but their seeds are {seeds}.")
    tasks = sorted(set.intersection(*(set(each) for run in scores for each in run.values())))
    table = {name: np.array([[run[name][task] for task in tasks] for run in scores]) for name in scores[0]}

    stages = list(summaries[0]["stages"])
    figures: dict[str, Any] = {}
    for stage in stages:
        solo, team, silent = (table[f"{stage}/{name}"] for name in ("solo", "team", "silent"))
        parts = {"solo": solo, "team": team, "silent": silent, "gap": solo - team, "lead": team - silent}
        figures |= {f"{stage}/{name}": _over_runs(lambda mean: mean, values) for name, values in parts.items()}
    around = [table[f"{stage}/{name}"] for stage in stages[-2:] for name in ("solo", "team")]
    figures["team_gain"] = _over_runs(lambda mean: mean, around[3] - around[1])
    figures["solo_gain"] = _over_runs(lambda mean: mean, around[2] - around[0])
    if all(summary["gap_closed"] for summary in summaries):
        figures["gap_closed"] = _over_runs(closed_share, *around)
    described = {key: results[0][key] for key in ("game", "level", "metric", "split", "seed")}
    warm_start = summaries[0]["warm_start"]
    return {
        "format": FORMAT,
        **described,
        "episodes": len(tasks),
        "seeds": seeds,
        "figures": figures,
        "warm_start": warm_start,
    }


def _over_runs(formula: Any, *tables: np.ndarray) -> dict[str, Any]:
    """`tables` are (run, task). Both axes are resampled, and every run gets the same draw of tasks."""
    rng, (runs, tasks) = np.random.default_rng(0), tables[0].shape
    run_weights, task_weights = (rng.multinomial(n, [1 / n] * n, RESAMPLES) / n for n in (runs, tasks))
    resampled = (formula(*(task_weights @ table.T for table in tables)) * run_weights).sum(1)
    by_run = formula(*(table.mean(1) for table in tables))
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    mean: Estimate = {"mean": float(by_run.mean()), "low": low, "high": high}
    return {**mean, "median": float(np.median(by_run)), "by_run": by_run.tolist()}
