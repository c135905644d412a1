"""TRL's `GRPOTrainer`, fed by games."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback
from transformers.trainer_utils import TrainOutput

from collabtrain import processes
from collabtrain.episode import Episode, episode_lines
from collabtrain.errors import UsageError
from collabtrain.evaluation.checkpoints import START_FOLDER
from collabtrain.evaluation.store import SUMMARY
from collabtrain.files import write_json, write_text
from collabtrain.game import Game, message_tokens_of
from collabtrain.models.adapters import adapter_folder
from collabtrain.models.chat import ChatEncoder
from collabtrain.models.sampler import Sampler
from collabtrain.players import Player
from collabtrain.players.loading import TRAINED_WITH, model_folder
from collabtrain.records import TrainedWith
from collabtrain.registry import address_of
from collabtrain.rl.collector import Policy
from collabtrain.rl.credit import Credit
from collabtrain.rl.critic import Critic
from collabtrain.rl.demonstrations import demonstrations
from collabtrain.rl.mix import read_mix, shares
from collabtrain.rl.part_checks import name_of
from collabtrain.rl.partners import SNAPSHOTS, START
from collabtrain.rl.rewards import RewardFunc, Rewards
from collabtrain.rl.rows import Row
from collabtrain.rl.starts import Starts
from collabtrain.runs import resuming
from collabtrain.runs.checks import check_job, check_lengths, check_parts
from collabtrain.runs.memory import check_memory
from collabtrain.runs.origins import begin_from_adapter, inherit_roles, prepare_model
from collabtrain.runs.parts import check_states, collectors_for, learning_parts, lesson_for, load_parts, save_parts
from collabtrain.runs.policies import Policies
from collabtrain.runs.pushing import check_push, push
from collabtrain.runs.teaching import Teaching
from collabtrain.tasks import derive_seed
from collabtrain.training.checkpoints import WEIGHTS, keep_if_whole, state_of
from collabtrain.training.config import CollabConfig
from collabtrain.training.roles import seat_roles
from collabtrain.training.row_trainer import RowTrainer
from collabtrain.training.server import ServerSampler
from collabtrain.training.vllm import VllmSampler
from collabtrain.warm_start import imitation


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
    ) -> None:
        model = begin_from_adapter(model, args)
        self._saved_roles = inherit_roles(args, game.seats)
        self.game = game
        self.mix = read_mix(game, args.mix)
        check_parts(args, credit, starts, sampler)
        check_job(self.mix, args)
        if isinstance(model, str):
            check_lengths(self.mix, model, args)
        if args.push_to_hub:
            processes.on_first(check_push, model if isinstance(model, str) else model.config.name_or_path, args)
        self.rewards = Rewards(reward_funcs, args.reward_weights)
        self.collectors = collectors_for(self.mix, args, self.rewards, credit, starts)
        self.pool = self.collectors[self.mix[0].label].pool
        self.critics = {
            label: collector.credit
            for label, collector in self.collectors.items()
            if isinstance(collector.credit, Critic)
        }
        self.teaching = Teaching.of(game, args, credit)
        parts = {"credit": credit, "starts": starts, "sampler": sampler}
        self._part_names = {kind: name_of(part) for kind, part in parts.items() if part is not None}

        if args.rollout_server:
            sampler = ServerSampler(args.rollout_server, Path(args.output_dir, "served"), args.vllm_server_timeout)
        if isinstance(model, str) and args.device.type == "cuda":
            check_memory(model, args, torch.cuda.get_device_properties(args.device).total_memory / 1e9)

        model, tokenizer, peft_config = prepare_model(model, processing_class, peft_config, args)
        args.ddp_find_unused_parameters |= len(set(args.roles)) > 1  # a pass runs one role
        budget = max(args.seat_max_tokens or [args.max_completion_length or message_tokens_of(game)])
        super().__init__(
            model,
            args,
            game.seats,
            budget + max(args.thinking_tokens),
            processing_class=tokenizer,
            callbacks=callbacks,
            optimizers=optimizers,
            peft_config=peft_config,
        )
        engine = VllmSampler(self.vllm_generation) if args.use_vllm else sampler
        self._policies = Policies(self.model, self.processing_class, self.roles, args, engine)
        self._warm = False
        self._claimed = False
        if args.init_adapter:
            self.roles.load(model_folder(args.init_adapter))
        self._untaught = self.roles.weights() if args.warm_start_roles else {}
        self._fingerprint = resuming.starting_fingerprint(self.model, args)
        if not args.warm_start_steps or args.probe:
            self._begin_reinforcement()

    @property
    def taught(self) -> str | None:
        """What the policy was taught by supervision, in a few sentences."""
        return self.teaching.note

    def policy(self, temperature: float | None = None, name: str = "policy") -> Player:
        """The model as a player for `evaluate`, good until its weights next change."""
        return self._policies.player(self.roles.adapters, name, temperature)

    @contextmanager
    def claim_output(self, resume: str | bool | None) -> Iterator[None]:
        """Holds `output_dir`, and refuses one that has another run in it."""
        claimed = self._claimed
        job = resuming.describe_job(self.mix, self.model, self.args, self.rewards, self._part_names, self._fingerprint)
        with nullcontext() if claimed else resuming.claim_run(Path(self.args.output_dir), job, resume):
            self._claimed = True
            try:
                yield
            finally:
                self._claimed = claimed

    def warm_start(self) -> None:
        """Runs the supervised stage, or loads its result if the run has one. `train` calls this."""
        if self._warm:
            return
        adapter = Path(self.args.output_dir, imitation.FOLDER, "adapter")
        if processes.on_first(keep_if_whole, adapter, [WEIGHTS]):
            self.roles.load(adapter)
        else:
            encoder = ChatEncoder(self.processing_class)
            rows = demonstrations(self.mix, encoder, lesson_for(self.args), imitation.rows_needed(self.args))
            imitation.imitate(self.model, self.processing_class, rows, self.args, self.save_adapter)
            self.save_adapter(adapter)
        self._begin_reinforcement()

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
        resume = resume_from_checkpoint or self.args.resume_from_checkpoint
        folder = Path(self.args.output_dir)
        with self.claim_output(resume):
            self.warm_start()
            weights = [str(Path(adapter_folder("", adapter), WEIGHTS)) for adapter in self.roles.distinct]
            if self.args.save_strategy != "no" and not processes.on_first(
                keep_if_whole, folder / START_FOLDER, weights
            ):
                self.save_adapter(folder / START_FOLDER)
            extras = list(learning_parts(self.collectors))
            checkpoint = processes.on_first(resuming.find_checkpoint, folder, resume, weights, extras)
            if checkpoint and state_of(checkpoint).global_step >= self.args.max_steps:  # stopped after its last step
                self.load_checkpoint(checkpoint)
                self.state = state_of(checkpoint)
                output = TrainOutput(self.state.global_step, 0.0, {})
            else:
                output = super().train(checkpoint and str(checkpoint), **options)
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
        """Saves a snapshot for the pool if one is due, and takes the step."""
        step = self.state.global_step
        if SNAPSHOTS in self.pool.weights and step % self.args.snapshot_steps == 0:
            self.save_adapter(Path(self.args.output_dir, SNAPSHOTS, f"step-{step}"))
        return super().training_step(model, inputs, num_items_in_batch)

    def collect(self, number: int) -> list[Row]:
        """Plays this process's share of the rollout with that number, and gives credit for it."""
        args = self.args
        seed = derive_seed(args.seed, "rollout", number)
        player = self.policy()
        seated = self._policies.for_rollout(player, list(self.pool.weights), self.state.global_step, seed)
        policy = Policy(player, seated, self._policies.end_play, {"trainer_state": self.state})
        counts = shares(args.tasks_per_step, [entry.weight for entry in self.mix], random.Random(seed).random())
        episodes: list[Episode] = []
        rows: list[Row] = []
        for index, (label, collector) in enumerate(self.collectors.items()):
            play = collector.collect(counts[index], policy, derive_seed(seed, label) if index else seed)
            # The games' rewards are on different scales, so a mix logs no mean over them.
            prefix = f"{label}/" if args.mix else ""
            self.record_means({prefix + name: values for name, values in play.measures.items()})
            episodes += play.episodes
            rows += [replace(row, seat=0) for row in play.rows] if args.mix else play.rows
        if number == 0:
            check_states(self.collectors)
        if args.log_completions and not args.probe:
            path = Path(args.output_dir, "rollouts", f"step-{self.state.global_step + 1}.jsonl")
            processes.on_first(write_text, path, "".join(processes.from_all(episode_lines(episodes))))
        return rows

    def save_model(self, output_dir: str | None = None, **unused: Any) -> None:
        """Writes the policy as plain PEFT adapters, with the tokenizer and what it was trained with."""
        super().save_model(output_dir)
        trained: TrainedWith = {
            "game": address_of(self.game),
            "level": self.game.level,
            "game_args": self.game.args,
            "mix": self.args.mix,
            "roles": self.roles.names,
            "max_new_tokens": [sampling.max_new_tokens for sampling in self.args.seat_sampling(self.game.seats)],
            "thinking_tokens": self.args.thinking_tokens,
            "warm_start": self.taught,
            "gap_origin": self.teaching.gap_origin,
        }
        if self.args.should_save:
            write_json(Path(output_dir or self.args.output_dir, TRAINED_WITH), dict(trained))

    def save_extras(self, folder: Path) -> None:
        """Adds what the parts have learnt to a checkpoint."""
        save_parts(self.collectors, folder)

    def load_checkpoint(self, folder: Path) -> None:
        """Reads back the policy and what the parts have learnt."""
        self.roles.load(folder)
        load_parts(self.collectors, folder, self.args.process_index)

    def _begin_reinforcement(self) -> None:
        args = self.args
        self.roles.split(seat_roles(args.roles, args.frozen_seats, self.game.seats), args.frozen_seats)
        if args.warm_start_roles:
            seats = [seat for seat, role in enumerate(args.roles) if role not in args.warm_start_roles]
            self.roles.restore(seats, self._untaught)
        if args.init_adapter and self._saved_roles:
            self.roles.load(model_folder(args.init_adapter), saved_roles=self._saved_roles)
        for label in (START, SNAPSHOTS):
            if label in self.pool.weights or (label == START and args.beta):
                self.roles.keep(label)
        self._warm = True
