"""Training for a given CPU time, so that methods can be compared at equal cost."""

import shutil
import time
from pathlib import Path

from peft import LoraConfig
from transformers import TrainerCallback
from transformers.trainer_utils import get_last_checkpoint

from collabtrain import CollabTrainer, evaluate, load_game, parse_arguments
from collabtrain.records.files import read_json, write_json
from collabtrain.training.checkpoints import state_of

UNLIMITED = 10_000  # steps


class Budget(TrainerCallback):
    """Ends training after so many CPU seconds in steps. A learning rate that is not constant falls to zero by then."""

    def __init__(self, seconds):
        self.seconds, self.used = seconds, 0.0

    def on_step_begin(self, args, state, control, optimizer, **unused):
        self.began = time.process_time()
        if args.lr_scheduler_type != "constant":
            for group in optimizer.param_groups:
                group["lr"] = args.learning_rate * (1 - self.used / self.seconds)

    def on_step_end(self, args, state, control, **unused):
        self.used += time.process_time() - self.began
        # Stop where another step would overshoot by more than stopping falls short.
        control.should_training_stop |= self.used * (1 + 0.5 / state.global_step) > self.seconds


def step_seconds(run: Path) -> float:
    """The wall time of a finished run's rollouts and updates."""
    logs = state_of(Path(get_last_checkpoint(run))).log_history
    return sum(entry.get("time/rollout", 0) + entry.get("time/update", 0) for entry in logs)


def train_and_test(name: str, folder: Path, seconds: float, *flags: object) -> dict:
    """A game's `cpu` preset with these flags, for that long on one thread, and the test of its last step."""
    if not (folder / "arm.json").exists():
        shutil.rmtree(folder, ignore_errors=True)  # an arm's time counts only if it ran unbroken
        flags = ("--preset", "cpu", "--threads", 1, "--max_steps", UNLIMITED, "--save_strategy", "no", *flags)
        args, job = parse_arguments(name, list(map(str, [*flags, "--output_dir", folder / "training"])))
        game, budget = load_game(name, job.level, **job.game_args), Budget(seconds)
        trainer = CollabTrainer(job.model_name_or_path, game, args, LoraConfig(**job.lora), callbacks=[budget])
        trainer.train()
        results = evaluate(game, trainer.policy(0.0, folder.name), output_dir=folder / "test", report=False)
        cost = {"budget_seconds": seconds, "cpu_seconds": budget.used, "steps": trainer.state.global_step}
        write_json(folder / "arm.json", cost | {"results": results})
    return read_json(folder / "arm.json")
