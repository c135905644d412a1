"""A whole run: measure, warm-start, measure, train, measure, and write it all up."""

import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from collabtrain import processes
from collabtrain.episode import episode_lines, read_episodes
from collabtrain.evaluation.display import ProgressLines, show_dialogues, show_summary
from collabtrain.evaluation.evaluate import evaluate
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.statistics import by_task, difference, gap_closed
from collabtrain.evaluation.store import EPISODES, RESULTS, SUMMARY
from collabtrain.files import FORMAT, read_json, write_json, write_text
from collabtrain.game import Game
from collabtrain.report.page import REPORT, write_report
from collabtrain.report.plots import learning_curve
from collabtrain.runs.callback import validation_curve
from collabtrain.runs.probe import peak_memory_gb, probe
from collabtrain.runs.trainer import CollabTrainer
from collabtrain.tasks import draw_tasks
from collabtrain.terminal import duration, say


def run(trainer: CollabTrainer) -> dict[str, Any]:
    """Trains, with a test before and after each stage. Returns the contents of `summary.json`."""
    if trainer.args.probe:
        return probe(trainer)
    args, folder, began = trainer.args, Path(trainer.args.output_dir), time.monotonic()
    for part in trainer.mix:
        for split, count in (("validation", args.validation_episodes), ("test", args.test_episodes)):
            draw_tasks(part.game.env, split, args.eval_seed, count + 1)  # a game with too few fails now
    with trainer.claim_output(args.resume_from_checkpoint):
        try:
            if not processes.on_first((folder / SUMMARY).exists):
                stages = _train(trainer)
                processes.on_first(_write_up, trainer, stages, time.monotonic() - began)
        except (KeyboardInterrupt, OSError) as error:
            error.add_note("The last checkpoint is whole: repeat the command with --resume_from_checkpoint.")
            raise
        summary = processes.on_first(read_json, folder / SUMMARY)
        processes.on_first(_present, trainer, summary)
    if args.push_to_hub:
        trainer.push_to_hub()
    return summary


def _train(trainer: CollabTrainer) -> dict[str, list[dict[str, Any]]]:
    """By stage, the results of each game."""
    folder = Path(trainer.args.output_dir)
    stages = {"base": _test(trainer, "base")}
    if trainer.args.warm_start_steps:
        trainer.warm_start()
        stages["warm_start"] = _test(trainer, "warm_start")
    trainer.train()
    if best := trainer.state.best_model_checkpoint:
        trainer.roles.load(folder / Path(best).name)
    trainer.save_adapter(folder / "adapter")
    return stages | {"final": _test(trainer, "final")}


def _test(trainer: CollabTrainer, stage: str) -> list[dict[str, Any]]:
    names = [stage, *(f"{stage}-{part.label}" for part in trainer.mix[1:])]
    return [_test_game(trainer, stage, part.game, name) for part, name in zip(trainer.mix, names, strict=True)]


def _test_game(trainer: CollabTrainer, stage: str, game: Game, name: str) -> dict[str, Any]:
    args, folder = trainer.args, Path(trainer.args.output_dir, "tests", name)
    if processes.on_first((folder / RESULTS).exists):
        return processes.on_first(read_json, folder / RESULTS)
    say(f"Testing the {stage} stage on {args.test_episodes} tasks of {game.name}")
    player = trainer.policy(0.0, stage)
    return evaluate(
        game,
        player,
        fixed_seats=trainer.pool.fixed,
        settings=args.final_settings if stage == "final" else (),
        episodes=args.test_episodes,
        seed=args.eval_seed,
        batch_size=args.per_device_eval_batch_size,
        output_dir=folder,
        progress=ProgressLines(),
    )


def _write_up(trainer: CollabTrainer, stages: dict[str, list[dict[str, Any]]], seconds: float) -> None:
    folder, metric = Path(trainer.args.output_dir), trainer.game.metric
    played = {stage: read_episodes(folder / "tests" / stage / EPISODES) for stage in stages}
    solo_before, team_before, solo_after, team_after = (
        by_task(by_setting(played[stage])[setting], metric)
        for stage in list(stages)[-2:]
        for setting in ("solo", "team")
    )
    closed, reason = gap_closed(solo_before, team_before, solo_after, team_after)
    best = trainer.state.best_model_checkpoint
    summary = {
        "format": FORMAT,
        "stages": {stage: results[0] for stage, results in stages.items()},
        "mix": {
            part.label: {"weight": part.weight, "stages": {stage: results[number] for stage, results in stages.items()}}
            for number, part in enumerate(trainer.mix)
            if number
        },
        "gap_closed": closed,
        "gap_closed_reason": reason,
        "team_gain": difference(team_after, team_before),
        "solo_gain": difference(solo_after, solo_before),
        "warm_start": trainer.taught,
        "curve": validation_curve(trainer.state.log_history),
        "adapter_step": int(best.rpartition("-")[2]) if best else trainer.state.global_step,
        "algo": trainer.args.algo,
        "seed": trainer.args.seed,
        "seconds": seconds,
        "threads": torch.get_num_threads(),
        "peak_memory_gb": peak_memory_gb(),
    }
    labelled = [
        replace(each, setting=f"{stage}/{each.setting}", id=f"{stage}/{each.id}")
        for stage in played
        for each in played[stage]
    ]
    write_text(folder / EPISODES, episode_lines(labelled))
    write_json(folder / SUMMARY, summary)


def _present(trainer: CollabTrainer, summary: dict[str, Any]) -> None:
    folder, game = Path(trainer.args.output_dir), trainer.game
    say()
    show_summary(summary)
    team = by_setting(read_episodes(folder / EPISODES))["final/team"]
    say("\nThe first two test episodes of the trained team:")
    show_dialogues(team[:2], game.metric)
    say(f"\nDone in {duration(summary['seconds'])}.")
    say(f"Adapter, from step {summary['adapter_step']}: {folder / 'adapter'}")
    if summary["curve"]:
        (folder / "curve.png").write_bytes(
            learning_curve(summary["curve"], game.metric, game.floor, summary["warm_start"])
        )
        say(f"Learning curve: {folder / 'curve.png'}")
    write_report([folder], folder / REPORT)
    say(f"Report: {folder / REPORT}")
    if not game.informants or summary["stages"]["final"]["losses"]:
        return
    say("Next, check that talking did it:")
    command = ["collabtrain", "eval", str(folder), "--settings", "muted,swapped"]
    command += ["--fixed_seats", *trainer.args.fixed_seats] if trainer.args.fixed_seats else []
    say("  " + shlex.join([*command, "--output_dir", f"{folder}-eval"]))
