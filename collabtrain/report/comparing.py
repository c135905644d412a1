"""Figures across output folders: two players side by side, one recipe over its seeds, or methods over theirs."""

import itertools
from collections.abc import Sequence

from collabtrain.errors import UsageError
from collabtrain.evaluation import seeds
from collabtrain.evaluation.failures import possible_difference
from collabtrain.evaluation.finished import Finished, heading, joint_range, require_same_tasks
from collabtrain.evaluation.groups import Groups, find_groups, require_seeds
from collabtrain.evaluation.seeds import GroupComparison, GroupDifference, GroupFigures
from collabtrain.evaluation.statistics import difference, estimate
from collabtrain.evaluation.store import SUMMARY
from collabtrain.records import Aggregate, AggregateFigure, ComparedSetting, Comparison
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
    sides = ours, theirs = Finished.read(first), Finished.read(second)
    require_same_tasks(ours, theirs)
    shared = [setting for setting in ours.final["details"] if setting in theirs.final["details"]]
    settings = {setting: _compared(ours, theirs, setting) for setting in shared}
    remarks = []
    for side in sides:
        rate, setting = max((side.final["details"][setting]["cut_rate"] or 0, setting) for setting in shared)
        if rate:
            remarks.append(f"In {side.folder}, {cells.percent(rate)} of the messages of {setting} were cut off.")
    if remarks:
        remarks.append(notes.CUT)
    if any(compared["difference_bounds"] for compared in settings.values()):
        remarks.append(notes.LOST)
    if training := notes.training_tasks_note(ours.final) or notes.training_tasks_note(theirs.final):
        remarks.append(training)
    if floor := notes.floor_note(ours.final) or notes.floor_note(theirs.final):
        remarks.append(floor)
    return {
        "format": FORMAT,
        "first": str(first),
        "second": str(second),
        "metric": ours.final["metric"],
        "floors": [side.final["floor"] for side in sides],
        "settings": settings,
        "remarks": remarks,
    }


def _compared(ours: Finished, theirs: Finished, setting: str) -> ComparedSetting:
    first = ours.scores(setting)
    second = theirs.scores(setting)
    tasks = first.keys() & second.keys()
    bounds = joint_range(ours.final, theirs.final)
    details = [side.final["details"][setting] for side in (ours, theirs)]
    return {
        "tasks": len(tasks),
        "first": estimate({task: first[task] for task in tasks}, bounds),
        "second": estimate({task: second[task] for task in tasks}, bounds),
        "difference": difference(first, second, bounds),
        "difference_bounds": possible_difference((ours.final, setting), (theirs.final, setting)),
        "unscored": [played["unscored"] for played in details],
        "cut_rate": [played["cut_rate"] for played in details],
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
    require_seeds(finished)
    first = finished[0]
    tasks = seeds.common_tasks(finished, list(first.stages))
    figures: dict[str, AggregateFigure] = {}
    for stage in first.stages:
        figures |= {f"{stage}/{name}": figure for name, figure in seeds.stage_figures(finished, tasks, stage).items()}
    figures |= seeds.gain_figures(finished, tasks)
    return {
        **heading(first.final, len(tasks)),
        "floor": first.final["floor"],
        "seeds": [run.summary["seed"] for run in finished if run.summary],
        "figures": figures,
        "warm_start": first.warm_start,
        "gap_origin": first.gap_origin,
        "remarks": notes.seed_notes(finished, figures),
    }


def compare_groups(groups: Groups) -> GroupComparison:
    """Compares methods, each over its training seeds, on the test tasks that all of them played.

    Args:
        groups: Two or more, by name: a glob, or a list of globs or folders. A group holds finished runs that differ
            only in their seed, or evaluations of such runs' adapters. Of a run, its final test counts.

    Returns:
        Each group's solo, team, floor (`silent`), gap and lead, and their differences for each pair of groups. Every
        interval covers both seeds and tasks, except that a group of one run shows no spread between seeds.

    Example:
        >>> compared = compare_groups({"grpo": "runs/grpo-*", "ppo": "runs/ppo-*"})  # doctest: +SKIP
        >>> compared["differences"][0]["figures"]["team"]  # doctest: +SKIP
    """
    if len(groups) < 2:
        raise UsageError("A comparison needs two groups or more. `collabtrain table` shows one by itself.")
    methods = {name: list(map(Finished.read, folders)) for name, folders in find_groups(groups).items()}
    every = [run for runs in methods.values() for run in runs]
    for runs in methods.values():
        require_seeds(runs)
        require_same_tasks(every[0], runs[0])
    tasks = seeds.common_tasks(every)

    summed: dict[str, GroupFigures] = {}
    remarks = [f"{notes.OVER_SEEDS} Differences are paired by task, and take the groups' seeds as independent."]
    for name, runs in methods.items():
        figures = seeds.stage_figures(runs, tasks)
        summed[name] = {
            "folders": [str(run.folder) for run in runs],
            "figures": figures,
            "floor": runs[0].final["floor"],
            "warm_start": runs[0].warm_start,
            "gap_origin": runs[0].gap_origin,
        }
        about = [*notes.player_notes(runs), *notes.seed_notes(runs, figures), notes.floor_note(runs[0].final)]
        remarks += [f"{name}: {note}" for note in about if note]
    differences: list[GroupDifference] = []
    for first, second in itertools.combinations(methods, 2):
        apart = seeds.group_differences(methods[first], methods[second], tasks)
        differences.append({"first": first, "second": second, "figures": apart})
    if len(differences) > 1:
        remarks.append("Each interval holds by itself. None is widened for the number of pairs.")
    return {**heading(every[0].final, len(tasks)), "groups": summed, "differences": differences, "remarks": remarks}
