"""`--probe`: is this run worth starting, and what will it cost?"""

import sys
import time
from dataclasses import replace
from typing import Any

import torch

from collabtrain import processes
from collabtrain.models.chat import ChatEncoder
from collabtrain.report.display import ProgressLines, show_results
from collabtrain.rl.demonstrations import demonstrations
from collabtrain.rl.types import Row
from collabtrain.runs.evaluate import evaluate
from collabtrain.terminal import duration, say
from collabtrain.training.components import sft_data_for
from collabtrain.training.config import CollabConfig
from collabtrain.training.trainer import CollabTrainer


def peak_memory_gb() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def probe(trainer: CollabTrainer) -> dict[str, Any]:
    """Validates the model as it is and times one step, without changing a weight or writing a file."""
    args = trainer.args
    results = evaluate(
        trainer.game,
        trainer.policy(0.0),
        fixed_seats=trainer.pool.fixed,
        wording="terse",  # the game as it is trained on
        episodes=args.validation_episodes,
        seed=args.eval_seed,
        split="validation",
        progress=ProgressLines(),
    )
    began = time.monotonic()
    rows = trainer.collect(0)
    rollout_seconds = time.monotonic() - began
    step_seconds = rollout_seconds / args.num_iterations + _time_update(trainer, rows)
    warm_start_seconds = 0.0
    if args.warm_start_steps:
        encoder = ChatEncoder(trainer.processing_class)
        shown = demonstrations(trainer.mix, encoder, sft_data_for(args), args.warm_start_batch_size)
        warm_start_seconds = args.warm_start_steps * _time_update(trainer, list(processes.own_share(shown)))
    validations = 1 + -(-args.max_steps // int(args.eval_steps or args.max_steps))
    tests = (3 if args.warm_start_steps else 2) * args.test_episodes / args.validation_episodes
    prefix = f"{trainer.mix[0].label}/" if args.mix else ""
    report = {
        "results": results,
        "rows": sum(processes.from_all(len(rows))),
        "tied_groups": trainer.recorded(f"{prefix}frac_reward_zero_std"),
        "step_seconds": step_seconds,
        "projected_seconds": warm_start_seconds
        + args.max_steps * step_seconds
        + (validations + tests) * results["seconds"],
        "peak_memory_gb": peak_memory_gb(),
        "peak_gpu_memory_gb": torch.cuda.max_memory_allocated() / 1e9 if args.device.type == "cuda" else None,
    }
    _show(report, args)
    return report


def _time_update(trainer: CollabTrainer, rows: list[Row]) -> float:
    # Tied rows would be skipped now, but not once the model starts to learn.
    rows = [replace(row, advantages=[float(trained) for trained in row.trained]) for row in rows]
    if trainer.args.activation_checkpointing:
        trainer.model.activation_checkpointing_enable()
    began = time.monotonic()
    trainer.update(trainer.model, rows).item()
    trainer.model.zero_grad()
    return time.monotonic() - began


def _show(report: dict[str, Any], args: CollabConfig) -> None:
    show_results(report["results"])
    tied = report["tied_groups"]
    if not report["rows"]:
        say("No group could be played: the prompts overflow the model's context.")
    elif tied is not None:
        say(f"Groups with zero reward variance: {tied:.0%}")
    if tied is not None and tied > 0.9 and args.algo != "ppo":
        say("Such groups give no gradient, so this model needs a warm start (--warm_start_steps) or an easier level.")
    for label, key in (("Peak memory", "peak_memory_gb"), ("Peak GPU memory", "peak_gpu_memory_gb")):
        if report[key] is not None:
            say(f"{label}: {report[key]:.1f} GB")
    say(f"A step takes {duration(report['step_seconds'])}. Projected time: {duration(report['projected_seconds'])},")
    if args.credit == "twin":
        say("without the twin's SFT or an early stop, and")
    say("if messages stay as long as the untrained model's. Nothing was trained or written.")
