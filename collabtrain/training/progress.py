"""Showing how far a trainer is."""

import re
import time
from typing import Any

from transformers import (
    PrinterCallback,
    ProgressCallback,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)

from collabtrain.terminal import duration, say

_SHOWN = {
    "loss": "loss",
    "reward": "reward",
    "listener/key_logprob": "log-probability of the key",
    "twin/key_logprob": "log-probability of the key",
    "twin/quote_rate": "quotes",
    "frac_reward_zero_std": "zero-variance groups",
    "critic/explained_variance": "explained variance",
    "eval_solo": "solo",
    "eval_team": "team",
    "eval_silent": "silent",
    "eval_gap": "gap",
    "eval_invalid_rate": "invalid",
    "eval_team_cut_rate": "cut off",
    "eval_team_unscored_count": "episodes lost",
}


class _Progress(TrainerCallback):
    """A line for each log entry, which reads the same in a terminal and in a log file."""

    def __init__(self, title: str) -> None:
        self.title = title

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **unused: Any
    ) -> None:
        self.began: float | None = None
        self.first_step = state.global_step

    def on_step_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **unused: Any
    ) -> None:
        self.began = self.began or time.monotonic()  # after the first validation, which would swamp the estimate

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, logs: dict[str, Any], **unused: Any
    ) -> None:
        shown = {label: logs[key] for key, label in _SHOWN.items() if logs.get(key) is not None}
        for key, value in logs.items():  # a mix's, by game
            if (game := re.fullmatch(r"(?:eval_)?([\w-]+)/(reward|team)", key)) and value is not None:
                shown[" ".join(game.groups())] = value
        if "time/update" in logs and len(shown) > 1:
            shown.pop("loss", None)  # a policy-gradient loss says nothing about progress
        if not shown or args.disable_tqdm or not state.is_world_process_zero:
            return
        line = f"{self.title} {state.global_step}/{state.max_steps}: "
        line += ", ".join(f"{label} {value:.2f}" for label, value in shown.items())
        if self.began and (done := state.global_step - self.first_step):
            seconds_a_step = (time.monotonic() - self.began) / done
            line += f" ({duration(seconds_a_step * (state.max_steps - state.global_step))} left)"
        say(line)


def show_progress(trainer: Trainer, title: str) -> None:
    trainer.remove_callback(PrinterCallback)
    trainer.remove_callback(ProgressCallback)
    trainer.add_callback(_Progress(title))
