"""Evaluating every checkpoint of a run on the same validation tasks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from collabtrain import processes
from collabtrain.errors import UsageError
from collabtrain.evaluation.evaluate import evaluate
from collabtrain.evaluation.store import CURVE, SUMMARY
from collabtrain.files import FORMAT, PathLike, read_json, write_json
from collabtrain.folders import claim
from collabtrain.game import Game
from collabtrain.players import Player
from collabtrain.players.loading import load_player


def checkpoints_of(run: PathLike) -> dict[int, Path]:
    """By step. The warm start's adapter, if there is one, is step 0."""
    numbered = {path.name.removeprefix("checkpoint-"): path for path in Path(run).glob("checkpoint-*")}
    found = {int(step): path for step, path in numbered.items() if step.isdecimal()}
    if not found:
        raise UsageError(f"{run} has no checkpoint-N folders. Name the --output_dir of a training run.")
    start = Path(run, "warm_start", "adapter")
    return dict(sorted((found | ({0: start} if start.exists() else {})).items()))


def evaluate_checkpoints(
    game: Game, run: PathLike, output_dir: PathLike, load: Callable[[str], Player] = load_player, **options: Any
) -> dict[str, Any]:
    """Returns the contents of `curve.json`. `options` are those of `evaluate`; each step gets a folder of its own."""
    folder, checkpoints, curve = Path(output_dir), checkpoints_of(run), []
    with claim(folder, {"checkpoints_of": str(run)}):
        for step, path in checkpoints.items():
            results = evaluate(game, load(str(path)), split="validation", output_dir=folder / f"step-{step}", **options)
            curve.append({"step": step, **results["scores"], "gap": results["gap"]})
        record = {"format": FORMAT, "curve": curve}
        record |= {key: results[key] for key in ("game", "level", "metric", "floor", "episodes", "split", "seed")}
        record["warm_start"] = read_json(Path(run, SUMMARY))["warm_start"] if Path(run, SUMMARY).exists() else None
        processes.on_first(write_json, folder / CURVE, record)
    return record
