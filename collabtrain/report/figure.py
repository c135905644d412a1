"""A paper's figure: the learning curves of runs, and of methods over their seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from collabtrain.errors import UsageError
from collabtrain.evaluation import seeds
from collabtrain.evaluation.finished import Finished, first_difference, require_same_tasks
from collabtrain.evaluation.groups import Groups, find_groups, listed, require_seeds
from collabtrain.evaluation.store import CURVE, SUMMARY, by_short_name, read_outcome
from collabtrain.records import Curve, CurvePoint
from collabtrain.records.files import PathLike
from collabtrain.report import cells, notes, plots


def plot(folders: Sequence[PathLike] = (), *, groups: Groups | None = None, output: PathLike = "curve.pdf") -> None:
    """Draws validation curves of team and solo play beside the floor, with a caption on what was supervised.

    The figure is 5.5 inches wide, its text stays text in PDF and SVG, and its curves stay apart in greyscale.

    Args:
        folders: Finished runs, or folders of `evaluate_checkpoints`. Each gets its own curves.
        groups: Methods by name, as for `compare_groups`. Each gets the mean over its seeds, with a band that covers
            both seeds and tasks.
        output: A .pdf, .svg or .png file. Only an earlier figure of this function is overwritten.

    Example:
        >>> plot(groups={"grpo": "runs/grpo-*", "ppo": "runs/ppo-*"}, output="curve.pdf")  # doctest: +SKIP
    """
    target = Path(output).expanduser()
    form = target.suffix.lower().removeprefix(".")
    if form not in plots.FORMATS:
        raise UsageError(f"A figure's --output must end in .pdf, .svg or .png, and {output} does not.")
    if target.exists() and not (target.is_file() and plots.is_ours(target.read_bytes())):
        raise UsageError(f"{output} exists and is not a figure that collabtrain drew. Choose another --output.")
    folders = listed(folders, groups)
    methods = {name: [folder] for name, folder in by_short_name(folders).items()}
    for name, members in find_groups(groups or {}, beside=folders).items():
        methods[f"{name} ({cells.seed_count(len(members))})"] = members

    records = {folder: _curve_of(folder) for members in methods.values() for folder in members}
    first_folder, first = next(iter(records.items()))
    shared = {key: first.get(key) for key in ("game", "level", "metric", "seed", "floor")}
    for folder, record in records.items():
        if difference := first_difference(shared, record):
            raise UsageError(
                f"{first_folder} and {folder} differ in {difference}, so they cannot share axes. Make two plots."
            )
    runs = {folder: Finished.read(folder, SUMMARY) for folder in records if (folder / SUMMARY).exists()}
    for run in runs.values():
        require_same_tasks(next(iter(runs.values())), run)
    for members in methods.values():
        trained = [runs[folder] for folder in members if folder in runs]
        if 0 < len(trained) < len(members):  # a run and the curve of its checkpoints would count as two seeds
            raise UsageError(f"{trained[0].folder} is a run, but others of its group are not. Leave out one kind.")
        require_seeds(trained)

    by_name = {name: [records[folder] for folder in members] for name, members in methods.items()}
    curves = {name: _mean(name, members) for name, members in by_name.items()}
    picture = plots.learning_curves(curves, first["metric"], first["floor"], _caption(by_name), form)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(picture)


def _curve_of(folder: Path) -> Curve:
    name, record = read_outcome(folder, SUMMARY, CURVE)
    if not record["curve"]:
        raise UsageError(f"{folder} has no validation curve. Plot the output of `collabtrain eval --checkpoints`.")
    if name == SUMMARY:  # a run's tests say what it was validated on
        record = record["stages"]["final"] | {key: record[key] for key in ("curve", "warm_start", "gap_origin")}
    return cast(Curve, record)


def _mean(name: str, records: Sequence[Curve]) -> list[CurvePoint]:
    ends = [end for record in records for end in record["score_range"]]
    if curve := seeds.mean_curve([record["curve"] for record in records], (min(ends), max(ends))):
        return curve
    raise UsageError(f"The runs of {name} were never validated at the same step. Plot them one by one.")


def _caption(methods: Mapping[str, Sequence[Curve]]) -> list[str]:
    """A sentence that holds for several methods is given once."""
    about = defaultdict(list)
    for name, records in methods.items():
        sentences = [notes.supervision_note(record["warm_start"], record["gap_origin"]) for record in records]
        sentences += [f"Origin of the gap: {record['gap_origin']}." for record in records if record["gap_origin"]]
        if len({tuple(point["step"] for point in record["curve"]) for record in records}) > 1:
            sentences.append("Only the steps that every seed has are shown.")
        sentences += notes.curve_warnings([record["curve"] for record in records])
        for sentence in dict.fromkeys(filter(None, sentences)):
            about[sentence].append(name)
    first = next(iter(methods.values()))[0]
    over = "validation tasks"
    if any(len(records) > 1 for records in methods.values()):
        over += ", and over seeds where there are several"
    shared = [f"{first['game']}/{first['level']}. Bands are 95% intervals over {over}."]
    shared += [sentence for sentence, names in about.items() if len(names) == len(methods)]
    own = [f"{', '.join(names)}: {sentence}" for sentence, names in about.items() if len(names) < len(methods)]
    return [" ".join(shared), *own]
