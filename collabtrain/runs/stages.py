"""A whole run: measure, warm-start, measure, train, measure, and write it all up."""

import time
from pathlib import Path
from typing import Any, cast

from collabtrain import processes
from collabtrain.evaluation.store import EPISODES, RESULTS, SUMMARY
from collabtrain.games.game import Game
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Player
from collabtrain.records import Results, Summary
from collabtrain.records.files import discard_folder, read_json
from collabtrain.records.folders import JOB
from collabtrain.report.display import ProgressLines
from collabtrain.runs.callback import best_validated, passed_over
from collabtrain.runs.evaluate import evaluate
from collabtrain.runs.probe import probe
from collabtrain.runs.summary import present, write_summary
from collabtrain.runs.trackers import trackers_kept_open
from collabtrain.terminal import say
from collabtrain.training.checkpoints import keep_if_whole
from collabtrain.training.guards import RESUME_HINT, exit_on_sigterm
from collabtrain.training.reuse import take_over_accelerate
from collabtrain.training.trainer import CollabTrainer


def run(trainer: CollabTrainer) -> Summary:
    """Trains, with a test before and after each stage, and writes the adapter, the summary and the report.

    Args:
        trainer: With a `GapCallback`, the run ends with the step that was best on validation, and else with the last.

    Returns:
        The contents of `summary.json`. With `probe`, what that measured.

    Example:
        ```python
        summary = run(trainer)
        print(summary["stages"]["final"]["scores"]["team"], summary["gap_closed"])
        ```
    """
    take_over_accelerate(trainer.args)
    if trainer.args.probe:
        return cast(Summary, probe(trainer))
    args = trainer.args
    folder = Path(args.output_dir)
    began = time.monotonic()
    for entry in trainer.mix:
        for split, count in (("validation", args.validation_episodes), ("test", args.test_episodes)):
            draw_tasks(entry.game.env, split, args.eval_seed, count)  # a game with too few fails now
    with exit_on_sigterm(), trainer.claim_output(args.resume_from_checkpoint):
        try:
            if processes.on_first((folder / SUMMARY).exists):
                say(f"The run in {folder} is finished. To train it further, give a larger --max_steps.")
            else:
                with trackers_kept_open(trainer):
                    stages, adapter_step = _train(trainer)
                    processes.on_first(write_summary, trainer, stages, adapter_step, time.monotonic() - began)
        except (KeyboardInterrupt, OSError) as error:
            error.add_note(RESUME_HINT)
            raise
        summary = processes.on_first(read_json, folder / SUMMARY)
        processes.on_first(present, trainer, summary)
    if args.push_to_hub:
        trainer.push_to_hub()
    return summary


def _train(trainer: CollabTrainer) -> tuple[dict[str, list[Results]], int]:
    """By stage, the results of each game; and the step that the run ends with."""
    args = trainer.args
    stages = {"base": _test(trainer, "base")}
    if args.warm_start_steps:
        trainer.warm_start()
        stages["warm_start"] = _test(trainer, "warm_start")
        gap = stages["warm_start"][0]["gap"]
        trainer.supervision.left_gap = None if gap is None else gap["low"] > 0
    trainer.train()
    step = trainer.state.global_step
    _, best = best_validated(args.output_dir, trainer.state, trainer.mix)
    if best and args.save_strategy != "no":
        trainer.roles.load(best)
        step = int(Path(best).name.partition("checkpoint-")[2] or 0)
        if note := passed_over(trainer.state, trainer.mix):
            say(note)
    trainer.save_adapter(Path(args.output_dir, "adapter"))
    return stages | {"final": _test(trainer, "final")}, step


def _test(trainer: CollabTrainer, stage: str) -> list[Results]:
    names = [stage, *(f"{stage}-{entry.label}" for entry in trainer.mix[1:])]
    return [_test_game(trainer, stage, entry.game, name) for entry, name in zip(trainer.mix, names, strict=True)]


def _test_game(trainer: CollabTrainer, stage: str, game: Game, name: str) -> Results:
    args = trainer.args
    folder = Path(args.output_dir, "tests", name)
    player = trainer.policy(0.0, stage)
    processes.on_first(_drop_stale_test, folder, player, stage)
    if processes.on_first((folder / RESULTS).exists):
        return processes.on_first(read_json, folder / RESULTS)
    say(f"Testing the {stage} stage on {args.test_episodes} tasks of {game.name}")
    return evaluate(
        game,
        player,
        fixed_seats=trainer.pool.fixed,
        settings=args.final_settings if stage == "final" else (),
        wording="terse",  # the game as it is trained on
        episodes=args.test_episodes,
        seed=args.eval_seed,
        batch_size=args.per_device_eval_batch_size,
        output_dir=folder,
        progress=ProgressLines(),
        report=False,
    )


def _drop_stale_test(folder: Path, player: Player, stage: str) -> None:
    """A test is played anew if it is damaged, its weights were trained again, or it was half done on other hardware."""
    if not (folder / JOB).exists() or not keep_if_whole(folder, []):
        return
    if (folder / RESULTS).exists() and not _has_every_episode(folder):
        (folder / RESULTS).unlink()  # the evaluation then plays those that are missing
    keys = [] if stage == "base" else ["adapter_sha256"]  # the base stage's adapter does nothing, or is given
    if not (folder / RESULTS).exists():
        keys = ["adapter_sha256", "device", "dtype"]

    def identity(described: dict[str, Any]) -> list[object]:
        return [seat.get(key) for seat in described.get("seats", [described]) for key in keys]

    if identity(read_json(folder / JOB)["players"][0]) != identity(dict(player.describe())):
        discard_folder(folder)


def _has_every_episode(folder: Path) -> bool:
    results = read_json(folder / RESULTS)
    stored = (folder / EPISODES).read_bytes().count(b"\n") if (folder / EPISODES).exists() else 0
    return stored >= len(results["settings"]) * results["episodes"]
