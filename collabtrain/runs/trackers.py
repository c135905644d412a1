"""Sending a run's test scores and some test dialogues to the trackers that `report_to` names."""

import functools
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from transformers import Trainer, TrainerCallback
from transformers.integrations import INTEGRATION_TO_CALLBACK

from collabtrain.episode import Episode
from collabtrain.records import Results, Summary
from collabtrain.terminal import say

DIALOGUES = 20
TABLE = "test/dialogues"
COLUMNS = ["task", "score", "ending", "dialogue"]


@contextmanager
def trackers_kept_open(trainer: Trainer) -> Iterator[None]:
    """Most trackers close when training ends, which is before the final test."""
    closings: list[Callable[[], None]] = []

    def defer(close: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        closings.append(functools.partial(close, *arguments, **keywords))

    trackers = _trackers(trainer).values()
    for tracker in trackers:
        tracker.on_train_end = functools.partial(defer, tracker.on_train_end)
    try:
        yield
    finally:
        for tracker in trackers:
            del tracker.on_train_end
        for close in closings:
            close()


def log_tests(trainer: Trainer, summary: Summary, episodes: Sequence[Episode]) -> None:
    """`episodes` are the final team's."""
    logs = _stage_logs(summary["stages"], "test")
    for label, mixed in summary["mix"].items():
        logs |= _stage_logs(mixed["stages"], f"test_{label}")
    if summary["gap_closed"]:
        logs["test_gap_closed"] = summary["gap_closed"]["mean"]
    if summary["reached"]:
        logs["test_reached"] = summary["reached"]["mean"]
    trainer.callback_handler.on_log(trainer.args, trainer.state, trainer.control, logs)

    metric = summary["stages"]["final"]["metric"]
    rows = []
    for episode in episodes[:DIALOGUES]:
        dialogue = "\n".join(f"agent {turn.seat}: {turn.text}" for turn in episode.turns)
        rows.append([episode.task_id, episode.scores.get(metric), episode.ending, dialogue])
    for name, tracker in _trackers(trainer).items():
        _log_table(name, tracker, rows, trainer)


def _trackers(trainer: Trainer) -> dict[str, TrainerCallback]:
    names = {kind: name for name, kind in INTEGRATION_TO_CALLBACK.items()}
    return {names[type(each)]: each for each in trainer.callback_handler.callbacks if type(each) in names}


def _stage_logs(stages: Mapping[str, Results], prefix: str) -> dict[str, float]:
    logs: dict[str, float] = {}
    for stage, results in stages.items():
        for name, estimate in {**results["scores"], "gap": results["gap"], "lead": results["lead"]}.items():
            if estimate:
                key = f"{prefix}_{stage}_{name}"
                logs |= {key: estimate["mean"], f"{key}_low": estimate["low"], f"{key}_high": estimate["high"]}
    return logs


def _log_table(name: str, tracker: Any, rows: Sequence[list[Any]], trainer: Trainer) -> None:
    """Transformers has no call for tables, so each tracker gets its own."""
    if name == "wandb":
        import wandb

        wandb.log({TABLE: wandb.Table(columns=COLUMNS, data=rows)})
    elif name == "trackio":
        import trackio

        if trackio.context_vars.current_space_id.get() and not trainer.args.hub_private_repo:
            say("Trackio's Space is public, so it gets no dialogues: they may quote your data.")
            return
        trackio.log({TABLE: trackio.Table(columns=COLUMNS, data=rows)})
    elif name == "mlflow":
        import mlflow

        mlflow.log_table(dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True)), f"{TABLE}.json")
    elif name == "tensorboard":
        blocks = [f"task {task}: {score}, {ending}\n{dialogue}" for task, score, ending, dialogue in rows]
        as_code = textwrap.indent("\n\n".join(blocks), "    ")  # or it would be read as Markdown
        tracker.tb_writer.add_text(TABLE, as_code, trainer.state.global_step)
