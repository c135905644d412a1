"""Evaluating every checkpoint of a run on the same validation tasks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from collabtrain import processes
from collabtrain.errors import UsageError
from collabtrain.evaluation.finished import Finished, heading, origin_of
from collabtrain.evaluation.store import CURVE, START_FOLDER, SUMMARY
from collabtrain.games.game import Game
from collabtrain.players import Player
from collabtrain.players.loading import load_player
from collabtrain.records import Curve, CurvePoint, Results
from collabtrain.records.files import PathLike, write_json
from collabtrain.records.folders import claim
from collabtrain.records.migrate import FORMER_START
from collabtrain.report.page import REPORT, write_report
from collabtrain.report.plots import learning_curve
from collabtrain.runs.evaluate import evaluate


def checkpoints_of(run: PathLike) -> dict[int, Path]:
    """A run's checkpoints by step. Step 0 is the policy that reinforcement learning began with."""
    numbered = {path.name.removeprefix("checkpoint-"): path for path in Path(run).glob("checkpoint-*")}
    found = {int(step): path for step, path in numbered.items() if step.isdecimal()}
    if not found:
        raise UsageError(f"{run} has no checkpoint-N folders. Name the --output_dir of a training run.")
    for start in (Path(run, FORMER_START), Path(run, START_FOLDER)):
        if start.exists():
            found[0] = start
    return dict(sorted(found.items()))


def curve_point(step: int, results: Results) -> CurvePoint:
    """One step's validation, as a learning curve holds it."""
    details = results["details"].items()
    unscored = {setting: played["unscored"] for setting, played in details if played["unscored"]}
    cut_rates = {setting: played["cut_rate"] for setting, played in details if played["cut_rate"]}
    point: dict[str, object] = {"step": step, **results["scores"], "gap": results["gap"]}
    if unscored:
        point["unscored"] = unscored
    if cut_rates:
        point["cut_rates"] = cut_rates
    return cast(CurvePoint, point)


def evaluate_checkpoints(
    game: Game,
    run: PathLike,
    output_dir: PathLike,
    load: Callable[[str], Player] = load_player,
    *,
    report: bool = True,
    **options: Any,
) -> Curve:
    """Evaluates every checkpoint of a run on the same validation tasks.

    Args:
        game: The level to play.
        run: The output folder of a training run.
        output_dir: Gets the files of `collabtrain eval --checkpoints`, with an evaluation's folder for each step.
        load: Makes a player of a checkpoint's path.
        report: Whether to write `report.html` and `curve.png`.
        **options: Passed to `evaluate`.

    Returns:
        The contents of `curve.json`.

    Example:
        >>> curve = evaluate_checkpoints(load_game("maze", "local"), "runs/maze-cpu", "runs/curve", episodes=50)
        >>> [(point["step"], point["team"]["mean"]) for point in curve["curve"]]  # doctest: +SKIP
    """
    folder = Path(output_dir)
    checkpoints = checkpoints_of(run)
    points = []
    with claim(folder, {"checkpoints_of": str(run)}):
        for step, path in checkpoints.items():
            results = evaluate(
                game, load(str(path)), split="validation", output_dir=folder / f"step-{step}", report=False, **options
            )
            points.append(curve_point(step, results))
        player = results["players"][0]
        finished = Path(run, SUMMARY).exists()
        record: Curve = {
            **heading(results, results["episodes"]),
            "curve": points,
            "score_range": results["score_range"],
            "floor": results["floor"],
            "warm_start": Finished.read(run).warm_start if finished else player.get("warm_start"),
            "gap_origin": origin_of(player),
            "unmeasured": results["unmeasured"],
        }
        processes.on_first(write_json, folder / CURVE, record)
        if report:
            picture = learning_curve(points, record["metric"], record["floor"], record["warm_start"])
            processes.on_first((folder / "curve.png").write_bytes, picture)
            processes.on_first(write_report, [folder], folder / REPORT)
    return record
