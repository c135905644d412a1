"""The trainer that users build: it warm-starts a model, and has games fill each step with rows."""

import functools
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback, TrainerState
from transformers.trainer_utils import TrainOutput

from collabtrain import processes
from collabtrain.engine.sampler import Sampler
from collabtrain.errors import UsageError
from collabtrain.evaluation.store import START_FOLDER, SUMMARY
from collabtrain.games.game import Game, message_tokens_of
from collabtrain.games.registry import address_of
from collabtrain.games.tasks import derive_seed
from collabtrain.models.adapters import adapter_folder
from collabtrain.models.chat import ChatEncoder
from collabtrain.players import Player
from collabtrain.players.loading import TRAINED_WITH, model_folder, trained_with
from collabtrain.players.spending import Meter
from collabtrain.players.trained_levels import levels_trained
from collabtrain.records import TrainedWith
from collabtrain.records.files import write_json
from collabtrain.report.card import write_card
from collabtrain.rl.checks import name_of
from collabtrain.rl.credit import Credit
from collabtrain.rl.demonstrations import demonstrations
from collabtrain.rl.mix import read_mix, shares
from collabtrain.rl.partners import SNAPSHOTS, START
from collabtrain.rl.quoting import Quoting
from collabtrain.rl.rewards import RewardFunc, Rewards
from collabtrain.rl.starts import Starts
from collabtrain.rl.types import Row
from collabtrain.rl.values import Value
from collabtrain.training import engines, resuming, warm_start
from collabtrain.training.checkpoints import WEIGHTS, keep_if_whole, state_of
from collabtrain.training.components import (
    check_states,
    load_components,
    save_components,
    sft_data_for,
    stateful_components,
    steps_for,
)
from collabtrain.training.config import CollabConfig
from collabtrain.training.guards import FiniteGuard, SaveOnSigterm
from collabtrain.training.job_checks import check_components, check_job, check_lengths
from collabtrain.training.limits import limits_from_tasks
from collabtrain.training.memory import check_memory
from collabtrain.training.origins import begin_from_adapter, inherit_roles, prepare_model
from collabtrain.training.policies import Policies
from collabtrain.training.progress import show_progress
from collabtrain.training.pushing import check_push, push
from collabtrain.training.reuse import take_over_accelerate
from collabtrain.training.roles import seat_roles
from collabtrain.training.rollouts import write_rollout
from collabtrain.training.row_trainer import RowTrainer
from collabtrain.training.stopping import has_stalled
from collabtrain.training.supervision import Supervision
from collabtrain.training.twin_sft import TwinSft


class CollabTrainer(RowTrainer):
    """Trains LoRA adapters on a game, with GRPO or PPO. It is a `GRPOTrainer`.

    Args:
        model: A Hub id, a folder or a loaded model. If it names an adapter, training begins from that.
        game: The game to train on.
        args: The settings.
        peft_config: The new adapter's shape. Leave it out for a `PeftModel`, or with `args.init_adapter`.
        processing_class: The tokenizer. Default: the model's.
        callbacks: As for `GRPOTrainer`.
        optimizers: As for `GRPOTrainer`.
        reward_funcs: Each a `Reward`, a function in TRL's style, or the `module:function` of either.
        credit: A `Credit`, in place of the advantages that `args.credit` and `args.algo` would give.
        starts: A `Starts`, in place of those that `args.hard_share` and `args.lead_in` would draw.
        sampler: A `Sampler`, which draws the policy's tokens in rollouts.
        value: A `Value`, in place of the game's reward, the listener or the twin.

    Example:
        ```python
        from peft import LoraConfig

        from collabtrain import CollabConfig, CollabTrainer, load_game

        lora = LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM")
        trainer = CollabTrainer("Qwen/Qwen3-1.7B", load_game("maze"), CollabConfig("runs/mine"), lora)
        trainer.train()
        ```
    """

    def __init__(
        self,
        model: str | PreTrainedModel | PeftModel,
        game: Game,
        args: CollabConfig,
        peft_config: PeftConfig | None = None,
        processing_class: PreTrainedTokenizerBase | None = None,
        callbacks: list[TrainerCallback] | None = None,
        optimizers: tuple[torch.optim.Optimizer | None, torch.optim.lr_scheduler.LRScheduler | None] = (None, None),
        reward_funcs: Sequence[RewardFunc | str] = (),
        *,
        credit: Credit | None = None,
        starts: Starts | None = None,
        sampler: Sampler | None = None,
        value: Value | None = None,
    ) -> None:
        model = begin_from_adapter(model, args)
        self._saved_roles = inherit_roles(args, game.seats)
        self.game = game
        self.meter = Meter(Path(args.output_dir))
        self.mix = read_mix(game, args.mix)
        check_components(args, credit, starts, sampler, value)
        check_job(self.mix, args)
        if isinstance(model, str):
            check_lengths(self.mix, model, args)
        if args.push_to_hub:
            processes.on_first(check_push, model if isinstance(model, str) else model.config.name_or_path, args)
        self.rewards = Rewards(reward_funcs, args.reward_weights)
        self.steps = steps_for(self.mix, args, self.rewards, credit, starts, value)
        self.pool = self.steps[self.mix[0].label].pool
        self._has_twin = isinstance(self.steps[self.mix[0].label].explore, Quoting)
        # Several roles are no one policy to teach, and a frozen seat is to keep the adapter that it was given.
        is_kept = self._saved_roles or (args.init_adapter and args.frozen_seats)
        self._teaches_twin = self._has_twin and args.twin_steps > 0 and not is_kept
        self.supervision = Supervision.of(game, args, self.steps[self.mix[0].label].explore)
        parts = {"credit": credit, "starts": starts, "sampler": sampler, "value": value}
        self._component_names = {kind: name_of(part) for kind, part in parts.items() if part is not None}

        vllm = engines.connect(args)
        if isinstance(model, str) and args.device.type == "cuda":
            check_memory(model, args, torch.cuda.get_device_properties(args.device).total_memory / 1e9)

        model, tokenizer, peft_config = prepare_model(model, processing_class, peft_config, args)
        for_trl = {"processing_class": tokenizer, "callbacks": callbacks, "optimizers": optimizers}
        super().__init__(model, args, game.seats, peft_config=peft_config, **for_trl)
        self._rows: list[Row] | None = None
        self._finite = FiniteGuard(self.model, self.save_adapter, "reinforcement learning", "--learning_rate")
        self._sigterm = SaveOnSigterm(every=args.num_iterations)  # a checkpoint holds no rollout
        self.add_callback(self._finite)
        self.add_callback(self._sigterm)
        show_progress(self, "Step")
        if vllm is None and sampler is None:
            vllm = engines.colocate(self.model, args, game.seats)
        self.use_vllm = args.use_vllm = vllm is not None  # TRL's loss then corrects for the sampler's drift
        limits = []
        if self._has_twin and not (args.mix or args.max_completion_length):
            limits = limits_from_tasks(game, ChatEncoder(self.processing_class))
        self._policies = Policies(self.model, self.processing_class, self.roles, args, vllm, sampler, limits)
        self._policies.serve_guests(self.pool)
        longest = max(sampling.max_new_tokens or message_tokens_of(game) for sampling in self._policies.sampling())
        self.max_completion_length = longest + max(args.thinking_tokens)  # what Dr. GRPO divides by
        merged_from = trained_with(self.model.config.name_or_path) if self.model.config.name_or_path else {}
        self._earlier_levels = levels_trained(self.supervision.earlier) + levels_trained(merged_from)
        self._warm = False
        self._claimed = False
        if args.init_adapter:
            self.roles.load(model_folder(args.init_adapter))
        self._untaught = self.roles.weights() if args.warm_start_roles else {}
        self._fingerprint = resuming.starting_fingerprint(self.model, args)
        if not (args.warm_start_steps or self._teaches_twin) or args.probe:
            self._begin_reinforcement()

    @property
    def taught(self) -> str | None:
        """What the policy was taught by supervision, in a few sentences."""
        return self.supervision.note

    def policy(self, temperature: float | None = None, name: str = "policy") -> Player:
        """The model as a player for `evaluate`, good until its weights next change."""
        return self._policies.player(self.roles.adapters, name, temperature)

    @contextmanager
    def claim_output(self, resume: str | bool | None) -> Iterator[None]:
        """Holds `output_dir`, and refuses one that has another run in it."""
        claimed = self._claimed
        job = resuming.describe_job(
            self.mix, self.model, self.args, self.rewards, self.pool, self._component_names, self._fingerprint
        )
        with nullcontext() if claimed else resuming.claim_run(Path(self.args.output_dir), job, resume):
            self._claimed = True
            try:
                yield
            finally:
                self._claimed = claimed

    def warm_start(self) -> None:
        """Runs the supervised stages, or loads their results if the run has them. `train` calls this."""
        if self._warm:
            return
        if self.args.warm_start_steps:
            self._imitate()
        if self._teaches_twin:
            games = [entry.game for entry in self.mix]
            twin = functools.partial(self._policies.twin, self.roles.adapters)
            sft = TwinSft(games, self.args, self.roles, twin, self.backward_supervised, self.save_adapter)
            self.supervision.twin_was_taught = sft.run()
        self._begin_reinforcement()

    def _imitate(self) -> None:
        adapter = Path(self.args.output_dir, warm_start.FOLDER, "adapter")
        if processes.on_first(keep_if_whole, adapter, [WEIGHTS]):
            self.roles.load(adapter)
        else:
            encoder = ChatEncoder(self.processing_class)
            rows = demonstrations(self.mix, encoder, sft_data_for(self.args), warm_start.rows_needed(self.args))
            warm_start.imitate(self.model, self.processing_class, rows, self.args, self.save_adapter)
            self.save_adapter(adapter)

    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> TrainOutput:
        """Warm-starts the model if the settings ask for that, and then trains it by reinforcement learning.

        Args:
            resume_from_checkpoint: True for the run's last whole checkpoint, the path of one, or "auto", which also
                starts a run that has not begun. Default: that of the settings.
            **options: Those of `Trainer.train`.

        Returns:
            As `Trainer.train`. The model has the last step's weights; `run` ends with the best.
        """
        if self.args.probe:
            raise UsageError("probe=True is for `run(trainer)`, which then measures and does not train.")
        take_over_accelerate(self.args)
        resume = resume_from_checkpoint or self.args.resume_from_checkpoint
        folder = Path(self.args.output_dir)
        with self.claim_output(resume):
            self.warm_start()
            weights = [str(Path(adapter_folder("", adapter), WEIGHTS)) for adapter in self.roles.distinct]
            if self.args.save_strategy != "no" and not processes.on_first(
                keep_if_whole, folder / START_FOLDER, weights
            ):
                self.save_adapter(folder / START_FOLDER)
            extras = list(stateful_components(self.steps))
            checkpoint = processes.on_first(resuming.find_checkpoint, folder, resume, weights, extras)
            if checkpoint and self._is_last(state_of(checkpoint)):
                self.load_checkpoint(checkpoint)
                self.state = state_of(checkpoint)
                output = TrainOutput(self.state.global_step, 0.0, {})
            else:
                self._rows = None
                with self._sigterm.listening(), self._finite.watching(self):
                    output = super().train(checkpoint and str(checkpoint), **options)
            self.meter.update()
        if self.args.push_to_hub and not self._claimed:  # `run` holds the folder, and publishes after its tests
            self.push_to_hub()
        return output

    def push_to_hub(self) -> str:
        """Publishes the policy to `hub_model_id`, with the run's tests if they are of these weights."""
        folder = Path(self.args.output_dir)
        if not processes.on_first((folder / SUMMARY).exists):
            self.save_adapter(folder / "adapter")
        return processes.on_first(push, self.args)

    def training_step(self, model: PreTrainedModel, inputs: object, num_items_in_batch: object = None) -> torch.Tensor:
        """Collects a rollout, unless the last has epochs left, and takes its gradient."""
        step = self.state.global_step
        if SNAPSHOTS in self.pool.weights and step % self.args.snapshot_steps == 0:
            self.save_adapter(Path(self.args.output_dir, SNAPSHOTS, f"step-{step}"))
        began = time.perf_counter()
        number, epoch = divmod(step, self.args.num_iterations)
        if epoch == 0 or self._rows is None:
            self._rows = self.collect(number)
        played = time.perf_counter()
        self.meter.update()
        loss = self.update(model, self._rows)
        self._finite.check_loss(loss, self.args, self.state)
        self._record({"time/rollout": [played - began], "time/update": [time.perf_counter() - played]})
        return loss

    def collect(self, number: int) -> list[Row]:
        """Plays this process's share of the rollout with that number, and returns its rows."""
        args = self.args
        seed = derive_seed(args.seed, "rollout", number)
        policy = self._policies.for_rollout(list(self.pool.weights), self.state, seed, self._has_twin)
        counts = shares(args.tasks_per_step, [entry.weight for entry in self.mix], random.Random(seed).random())
        plays = []
        for index, (label, step) in enumerate(self.steps.items()):
            play = step.play(policy, counts[index], derive_seed(seed, label) if index else seed, number)
            self._record({"entropy": play.measures.pop("entropy", [])})
            prefix = f"{label}/" if args.mix else ""  # the games' rewards are on different scales
            self._record({prefix + name: values for name, values in play.measures.items()})
            plays.append(play)
        if number == 0:
            check_states(self.steps)
        if args.log_completions and not args.probe:
            write_rollout(plays, Path(args.output_dir, "rollouts"), self.state.global_step + 1)
        rows = [row for play in plays for row in play.rows]
        return [replace(row, seat=0) for row in rows] if args.mix else rows  # games differ in their seats

    def save_model(self, output_dir: str | None = None, **unused: Any) -> None:
        """Writes the policy as plain PEFT adapters, with the tokenizer and what it was trained with."""
        if not self.args.should_save:
            return
        folder = Path(output_dir or self.args.output_dir)
        trained: TrainedWith = {
            "game": address_of(self.game),
            "level": self.game.level,
            "game_args": self.game.args,
            "mix": self.args.mix,
            "roles": self.roles.names,
            "fixed_seats": self.args.fixed_seats,
            "max_new_tokens": [sampling.max_new_tokens for sampling in self._policies.sampling()],
            "thinking_tokens": self.args.thinking_tokens,
            "warm_start": self.taught,
            "gap_origin": self.supervision.gap_origin,
            "earlier": self._earlier_levels,
        }
        write_card(folder, trained, self.model.config.name_or_path)  # first, or PEFT would write its blank one
        self.roles.save(folder)
        self.processing_class.save_pretrained(folder)
        write_json(folder / TRAINED_WITH, dict(trained))

    def save_extras(self, folder: Path) -> None:
        """Adds the components' state to a checkpoint."""
        save_components(self.steps, folder)

    def load_checkpoint(self, folder: Path) -> None:
        """Reads back the policy and the components' state."""
        super().load_checkpoint(folder)
        load_components(self.steps, folder, self.args.process_index)

    def _is_last(self, state: TrainerState) -> bool:
        is_extended = self.args.max_steps > state.max_steps
        stalled = has_stalled(state, self.mix, self.args.patience) and not is_extended
        return stalled or state.global_step >= self.args.max_steps

    def _begin_reinforcement(self) -> None:
        args = self.args
        self.roles.split(seat_roles(args.roles, args.frozen_seats, self.game.seats), args.frozen_seats)
        if args.warm_start_roles:
            seats = [seat for seat, role in enumerate(args.roles) if role not in args.warm_start_roles]
            self.roles.restore(seats, self._untaught)
        if args.init_adapter and self._saved_roles:
            self.roles.load(model_folder(args.init_adapter), saved_roles=self._saved_roles)
        for label in (START, SNAPSHOTS):
            if label in self.pool.weights or (label == START and (args.beta or self._has_twin)):
                self.roles.keep(label)
        self._warm = True
