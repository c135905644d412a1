"""Figures across output folders: two players side by side, or one recipe over several seeds."""

from collections.abc import Sequence

from collabtrain.errors import UsageError
from collabtrain.evaluation.lineups import floor_name
from collabtrain.evaluation.outcomes import Finished, Played, joint_range, require_same_recipe, require_same_tasks
from collabtrain.evaluation.seeds import common_tasks, figures_over_seeds
from collabtrain.evaluation.statistics import difference, estimate
from collabtrain.evaluation.store import RESULTS, SUMMARY
from collabtrain.evaluation.unscored import possible_difference, unscored_in
from collabtrain.records import Aggregate, ComparedSetting, Comparison
from collabtrain.records.files import FORMAT, PathLike
from collabtrain.report import cells, notes


def compare(first: PathLike, second: PathLike) -> Comparison:
    """Sets two evaluations or runs that played the same tasks side by side. Of a run, its final test counts.

    Args:
        first: An output folder.
        second: Another, with the same game, level, split and seed.

    Returns:
        For each setting that both played: both scores, and first minus second, paired by task. `remarks` names lost
        episodes, messages that were cut off, and tasks of the training split.

    Example:
        >>> compare("runs/a", "runs/b")["settings"]["team"]["difference"]  # doctest: +SKIP
    """
    folders = [Finished.read(folder, RESULTS, SUMMARY) for folder in (first, second)]
    require_same_tasks(*folders)
    ours, theirs = (folder.final for folder in folders)
    shared = [setting for setting in ours.results["details"] if setting in theirs.results["details"]]
    settings = {setting: _compared(ours, theirs, setting) for setting in shared}
    remarks = []
    for folder in folders:
        rate, setting = max((folder.final.cut_rate(setting) or 0, setting) for setting in shared)
        if rate:
            remarks.append(f"In {folder.folder}, {cells.percent(rate)} of the messages of {setting} were cut off.")
    if remarks:
        remarks.append(notes.CUT)
    if any(compared["difference_bounds"] for compared in settings.values()):
        remarks.append(notes.LOST)
    if training := notes.training_tasks_note(ours.results) or notes.training_tasks_note(theirs.results):
        remarks.append(training)
    if floor := notes.floor_note(ours.results) or notes.floor_note(theirs.results):
        remarks.append(floor)
    return {
        "format": FORMAT,
        "first": str(first),
        "second": str(second),
        "metric": ours.results["metric"],
        "floors": [floor_name(side.results) for side in (ours, theirs)],
        "settings": settings,
        "remarks": remarks,
    }


def _compared(ours: Played, theirs: Played, setting: str) -> ComparedSetting:
    first = ours.scores(setting)
    second = theirs.scores(setting)
    tasks = first.keys() & second.keys()
    bounds = joint_range(ours, theirs)
    return {
        "tasks": len(tasks),
        "first": estimate({task: first[task] for task in tasks}, bounds),
        "second": estimate({task: second[task] for task in tasks}, bounds),
        "difference": difference(first, second, bounds),
        "difference_bounds": possible_difference((ours.results, setting), (theirs.results, setting)),
        "unscored": [unscored_in(side.results, setting) for side in (ours, theirs)],
        "cut_rate": [side.cut_rate(setting) for side in (ours, theirs)],
    }


def aggregate(runs: Sequence[PathLike]) -> Aggregate:
    """Sums up training runs that differ only in their seed.

    Args:
        runs: Their output folders. Runs of other models, games or settings are refused.

    Returns:
        Each figure by run, their median, and their mean with an interval over both runs and tasks.

    Example:
        >>> aggregate(["runs/s1", "runs/s2", "runs/s3"])["figures"]["final/team"]  # doctest: +SKIP
    """
    if not runs:
        raise UsageError("There is nothing to aggregate. Name the output folders of some runs.")
    finished = [Finished.read(run, SUMMARY) for run in runs]
    for run in finished[1:]:
        require_same_recipe(finished[0], run)
    summaries = [run.summary for run in finished if run.summary]
    seeds = [summary["seed"] for summary in summaries]
    if len(set(seeds)) < len(seeds):
        raise UsageError(f"Runs to aggregate need different seeds, but their seeds are {seeds}.")
    tasks = common_tasks(finished)
    if not tasks:
        raise UsageError("No task was scored in every test of these runs. Leave out the runs that lost episodes.")
    figures = figures_over_seeds(finished, tasks)
    remarks = []
    if len(runs) == 1:
        remarks.append("With one run, the intervals cover the choice of tasks, and not the spread between seeds.")
    if unimproved := [summary["seed"] for summary in summaries if summary.get("adapter_step") == 0]:
        remarks.append(f"With the seeds {unimproved}, no step of reinforcement learning beat its start on validation.")
    if any(figure.get("unscored") for figure in figures.values()):
        remarks += ["A task that any test lost is left out of all of them.", notes.LOST]
    if any(figure.get("cut_rate") for figure in figures.values()):
        remarks.append(notes.CUT)
    results = finished[0].final.results
    return {
        "format": FORMAT,
        "game": results["game"],
        "level": results["level"],
        "metric": results["metric"],
        "floor": floor_name(results),
        "split": results["split"],
        "seed": results["seed"],
        "episodes": len(tasks),
        "seeds": seeds,
        "figures": figures,
        "warm_start": summaries[0]["warm_start"],
        "gap_origin": summaries[0].get("gap_origin"),
        "remarks": remarks,
    }
