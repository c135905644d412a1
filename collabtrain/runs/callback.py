"""Measuring the collaboration gap while a model trains."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from collabtrain.evaluation.store import START_FOLDER
from collabtrain.games.game import Game
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Player
from collabtrain.players.local import LocalModel
from collabtrain.records import CurvePoint, Unscored
from collabtrain.report.display import show_dialogues
from collabtrain.rl.mix import MixEntry
from collabtrain.rl.types import TIE
from collabtrain.rollout import Match, begin, rollout
from collabtrain.runs.curve import curve_point
from collabtrain.runs.evaluate import evaluate
from collabtrain.terminal import say
from collabtrain.training.config import DEFAULTS
from collabtrain.training.stopping import Entry, has_stalled, lost_solo, validation_score

CURVE = ("solo", "team", "silent", "gap")


class GapCallback(TrainerCallback):
    """Logs solo, team, floor, gap and invalid rate on validation tasks through `report_to`, and shows one dialogue.

    It works with any Transformers trainer of a chat model, and runs at the start, every `steps` steps and at the end.
    Unless saving is off, the step with the best team score is saved, and becomes the trainer's
    `best_model_checkpoint`. The later of equals wins, and a step whose solo score has clearly fallen cannot. With a
    `CollabTrainer`, step 0 competes too, as the folder `start`. In a mix it plays every game, and the best step has the
    highest weighted mean share of the games' score ranges. With `patience`, it stops a run that no longer gains.

    Args:
        trainer: The trainer that it is added to.
        game: The game to play.
        episodes: Validation tasks. Default: the trainer's `validation_episodes`, or 100.
        steps: Steps between validations. Default: `eval_steps`.
        seed: Picks the tasks. Default: the trainer's `eval_seed`, or 0.

    Example:
        ```python
        trainer.add_callback(GapCallback(trainer, game))
        ```
    """

    def __init__(
        self,
        trainer: Trainer,
        game: Game,
        episodes: int | None = None,
        steps: int | None = None,
        seed: int | None = None,
    ) -> None:
        def setting(name: str) -> int:
            return getattr(trainer.args, name, DEFAULTS[name])

        self.trainer = trainer
        self.game = game
        self.episodes = setting("validation_episodes") if episodes is None else episodes
        self.steps = steps
        self.seed = setting("eval_seed") if seed is None else seed

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **unused: Any
    ) -> None:
        if state.global_step == 0:
            self._validate(control)
        if args.save_strategy != "no":
            state.best_metric, state.best_model_checkpoint = best_validated(args.output_dir, state, self._mix)

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **unused: Any) -> None:
        every = self.steps or getattr(self.trainer.args, "eval_steps", None) or state.max_steps
        if state.global_step % (state.eval_steps if every < 1 else every) and state.global_step < state.max_steps:
            return
        self._validate(control)
        patience = getattr(args, "patience", 0)
        if state.global_step < state.max_steps and has_stalled(state, self._mix, patience):
            say("Validation has stopped rising. To train on, resume with --patience 0 and a larger --max_steps.")
            control.should_training_stop = True
        if args.save_strategy == "no":
            return
        control.should_save |= control.should_training_stop
        best = _best(_candidates(args.output_dir, state, self._mix, unsaved=state.global_step), self._mix)
        if best and best["step"] == state.global_step:
            state.best_metric = validation_score(best, self._mix, "team")
            state.best_model_checkpoint = str(_folder(args.output_dir, best["step"]))
            control.should_save = True

    @property
    def _mix(self) -> Sequence[MixEntry]:
        return self.trainer.mix if getattr(self.trainer, "game", None) == self.game else [MixEntry("", self.game, 1.0)]

    def _validate(self, control: TrainerControl) -> None:
        trainer = self.trainer
        if hasattr(trainer, "policy"):
            player, fixed = trainer.policy(0.0), trainer.pool.fixed
        else:
            player, fixed = LocalModel(trainer.model, trainer.processing_class), {}
        by_game = [self._measure(entry.game, player, fixed) for entry in self._mix]
        logs = {f"eval_{name}": value for name, value in by_game[0].items()}
        if len(by_game) > 1:
            for entry, measures in zip(self._mix, by_game, strict=True):
                logs |= {f"eval_{entry.label}/{name}": value for name, value in measures.items()}

        # TRL's trainers add their pending training metrics to an entry made in training mode, and any entry
        # cancels the step's own.
        should_log = control.should_log
        was_training = trainer.model.training
        trainer.model.eval()
        trainer.log(logs)
        trainer.model.train(was_training)
        control.should_log = should_log
        if trainer.is_world_process_zero() and not trainer.args.disable_tqdm and not self.game.is_program:
            self._show_dialogue(player, fixed)

    def _show_dialogue(self, player: Player, fixed: Mapping[int, Player]) -> None:
        """The first validation task's, so that one can watch the talk change. Its greedy replies are cached."""
        (start,) = begin(self.game, draw_tasks(self.game.env, "validation", self.seed, 1))
        players = [fixed.get(seat, player) for seat in range(self.game.seats)]
        show_dialogues(rollout(self.game, [Match(start, players, self.seed)]), self.game.metric, max_turns=6)
        say()

    def _measure(self, game: Game, player: Player, fixed: Mapping[int, Player]) -> dict[str, float]:
        results = evaluate(
            game,
            player,
            fixed_seats=fixed,
            wording="terse",  # the game as it is trained on
            episodes=self.episodes,
            seed=self.seed,
            split="validation",
            batch_size=self.trainer.args.per_device_eval_batch_size,
        )
        point: Any = curve_point(0, results)
        measures = {"invalid_rate": results["details"]["team"]["invalid_rate"] or 0.0}
        for name in CURVE:  # trackers take only numbers, so the point is flattened
            for part, value in (point[name] or {}).items():
                measures[name if part == "mean" else f"{name}_{part}"] = value
            for part, value in point.get("unscored", {}).get(name, {}).items():
                measures[f"{name}_unscored_{part}"] = value
            if rate := point.get("cut_rates", {}).get(name):
                measures[f"{name}_cut_rate"] = rate
        return measures


def best_validated(run: str, state: TrainerState, mix: Sequence[MixEntry]) -> tuple[float | None, str | None]:
    """The best team score among the steps that are still on disk, and its folder."""
    best = _best(_candidates(run, state, mix), mix)
    return (validation_score(best, mix, "team"), str(_folder(run, best["step"]))) if best else (None, None)


def passed_over(state: TrainerState, mix: Sequence[MixEntry]) -> str | None:
    """Says so if the step with the best team score cannot be the run's result."""
    best = _best(state.log_history, mix)
    if best is None or not lost_solo(best, state, mix):
        return None
    return (
        f"Step {best['step']} had the best team score, but its solo score had clearly fallen, so the run does not end "
        "with it. To keep solo skill, train with a higher --solo_share."
    )


def _candidates(run: str, state: TrainerState, mix: Sequence[MixEntry], unsaved: int | None = None) -> list[Entry]:
    kept = [entry for entry in state.log_history if entry["step"] == unsaved or _folder(run, entry["step"]).is_dir()]
    return [entry for entry in kept if not lost_solo(entry, state, mix)]


def _best(entries: Sequence[Entry], mix: Sequence[MixEntry]) -> Entry | None:
    """The later of equals. Lost episodes count at their worst, or a step could win on the few that it finished."""

    def at_worst(entry: Entry) -> float | None:
        return validation_score({key: entry.get(f"{key}_unscored_low", entry[key]) for key in entry}, mix, "team")

    scored = [(score, entry) for entry in entries if (score := at_worst(entry)) is not None]
    highest = max((score for score, _ in scored), default=0.0)
    return next((entry for score, entry in reversed(scored) if score >= highest - TIE), None)


def _folder(run: str, step: int) -> Path:
    return Path(run, f"checkpoint-{step}" if step else START_FOLDER)


def validation_curve(log_history: Sequence[Entry]) -> list[CurvePoint]:
    """The callback's entries, with an estimate for each measure."""
    return [_logged_point(entry) for entry in log_history if "eval_invalid_rate" in entry]


def _logged_point(entry: Entry) -> CurvePoint:
    point: Any = {"step": entry["step"]}
    for name in CURVE:
        key = f"eval_{name}"
        point[name] = None  # if every episode was lost
        if key in entry:
            point[name] = {"mean": entry[key], "low": entry[f"{key}_low"], "high": entry[f"{key}_high"]}
        if f"{key}_unscored_count" in entry:
            unscored = {part: entry[f"{key}_unscored_{part}"] for part in Unscored.__annotations__}
            point.setdefault("unscored", {})[name] = unscored
        if f"{key}_cut_rate" in entry:
            point.setdefault("cut_rates", {})[name] = entry[f"{key}_cut_rate"]
    return point
