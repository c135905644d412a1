"""Measuring the collaboration gap while a model trains."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from transformers import TrainerCallback

from collabtrain.evaluation.evaluate import evaluate
from collabtrain.game import Game
from collabtrain.players import Player
from collabtrain.players.local import LocalModel
from collabtrain.rl.mix import Part

CURVE = ("solo", "team", "silent", "gap")


class GapCallback(TrainerCallback):
    """Logs solo, team, silent floor, gap and invalid-message rate on validation tasks, through `report_to`.

    It works with any Transformers trainer of a chat model: `trainer.add_callback(GapCallback(trainer, game))`.
    It runs at the start, every `steps` steps (default: `eval_steps`) and at the end. Unless saving is off, it has
    the step with the best team score saved and recorded as the trainer's `best_model_checkpoint`. In a mix it
    plays every game, and the best step has the highest weighted mean.
    """

    def __init__(self, trainer: Any, game: Game, episodes: int = 100, steps: int | None = None, seed: int = 0) -> None:
        self.trainer, self.game, self.episodes, self.steps, self.seed = trainer, game, episodes, steps, seed

    def on_train_begin(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        if state.global_step == 0:
            self._validate(control)

    def on_step_end(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        if (
            state.global_step % (self.steps or state.eval_steps or state.max_steps)
            and state.global_step < state.max_steps
        ):
            return
        team = self._validate(control)
        if args.save_strategy != "no" and (state.best_metric is None or team >= state.best_metric):
            state.best_metric = team
            state.best_model_checkpoint = str(Path(args.output_dir, f"checkpoint-{state.global_step}"))
            control.should_save = True

    def _validate(self, control: Any) -> float:
        trainer = self.trainer
        if hasattr(trainer, "policy"):
            player, fixed = trainer.policy(0.0), trainer.pool.fixed
        else:
            player, fixed = LocalModel(trainer.model, trainer.processing_class), {}
        mix = trainer.mix if getattr(trainer, "game", None) == self.game else [Part("", self.game, 1.0)]
        by_game = [self._measure(part.game, player, fixed) for part in mix]
        logs = {f"eval_{name}": value for name, value in by_game[0].items()}
        for part, own in zip(mix, by_game, strict=True) if len(mix) > 1 else ():
            logs |= {f"eval_{part.label}/{name}": value for name, value in own.items()}

        # TRL's trainers add their pending training metrics to an entry made in training mode, and any entry
        # cancels the step's own.
        should_log, was_training = control.should_log, trainer.model.training
        trainer.model.eval()
        trainer.log(logs)
        trainer.model.train(was_training)
        control.should_log = should_log
        return fmean([own["team"] for own in by_game], [part.weight for part in mix])

    def _measure(self, game: Game, player: Player, fixed: Mapping[int, Player]) -> dict[str, float]:
        tasks: dict[str, Any] = {"episodes": self.episodes, "seed": self.seed, "split": "validation"}
        at_once = self.trainer.args.per_device_eval_batch_size
        results = evaluate(game, player, fixed_seats=fixed, batch_size=at_once, **tasks)
        estimates = results["scores"] | {"gap": results["gap"]}
        measures = {"invalid_rate": results["details"]["team"]["invalid_rate"] or 0.0}
        for name in CURVE:
            measures |= {f"{name}_{part}".removesuffix("_mean"): value for part, value in estimates[name].items()}
        return measures


def validation_curve(log_history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The callback's entries, with an estimate for each measure."""
    return [
        {"step": entry["step"]}
        | {
            name: {"mean": entry[f"eval_{name}"], "low": entry[f"eval_{name}_low"], "high": entry[f"eval_{name}_high"]}
            for name in CURVE
        }
        for entry in log_history
        if "eval_team" in entry
    ]
