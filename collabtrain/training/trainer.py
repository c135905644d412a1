"""TRL's `GRPOTrainer`, fed by games. `tests/training/test_trainer.py` guards the private names that it overrides."""

import copy
import functools
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import PeftConfig, PeftModel
from torch.utils.data import DataLoader
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback, TrainerState, set_seed
from transformers.trainer_utils import TrainOutput
from trl import GRPOTrainer

from collabtrain import processes
from collabtrain.engine.fused import fused_forwards
from collabtrain.engine.linears import replaced_forwards
from collabtrain.engine.logprobs import token_logprobs
from collabtrain.engine.sampler import Sampler
from collabtrain.engine.tree import use_trees
from collabtrain.errors import UsageError, first_line
from collabtrain.evaluation.store import START_FOLDER, SUMMARY
from collabtrain.games.game import Game, message_tokens_of
from collabtrain.games.registry import address_of
from collabtrain.games.tasks import derive_seed
from collabtrain.models.adapters import active_adapter, adapter_folder
from collabtrain.models.chat import ChatEncoder
from collabtrain.models.precision import cpu_autocast, cpu_has_bf16
from collabtrain.models.towers import trains_a_tower
from collabtrain.players import Player
from collabtrain.players.loading import TRAINED_WITH, model_folder, trained_with
from collabtrain.players.spending import Meter
from collabtrain.players.trained_levels import levels_trained
from collabtrain.records import TrainedWith
from collabtrain.records.files import whole_folder, write_json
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
from collabtrain.training.checkpoints import WEIGHTS, disk_errors, keep_if_whole, state_of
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
from collabtrain.training.loss import Pass, plan_passes
from collabtrain.training.memory import check_memory
from collabtrain.training.muon import Muon
from collabtrain.training.origins import begin_from_adapter, inherit_roles, prepare_model
from collabtrain.training.policies import Policies
from collabtrain.training.progress import show_progress
from collabtrain.training.pushing import check_push, push
from collabtrain.training.reuse import take_over_accelerate
from collabtrain.training.roles import Roles, seat_roles
from collabtrain.training.rollouts import write_rollout
from collabtrain.training.saving import WholeCheckpoints
from collabtrain.training.stopping import has_stalled
from collabtrain.training.supervision import Supervision
from collabtrain.training.twin_sft import TwinSft


class CollabTrainer(WholeCheckpoints, GRPOTrainer):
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

    args: CollabConfig
    optimizer: torch.optim.Optimizer | None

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
        self._init_trl(
            model, args, processing_class=tokenizer, callbacks=callbacks, optimizers=optimizers, peft_config=peft_config
        )
        self.roles = Roles(self.model, game.seats)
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

    def _init_trl(self, model: PreTrainedModel, args: CollabConfig, **options: Any) -> None:
        take_over_accelerate(args)
        set_seed(args.seed)
        for_trl = copy.copy(args)
        for_trl.log_completions = False  # it would log an empty table of prompts
        for_trl.reward_weights = None  # they weigh our rewards
        for_trl.use_vllm = False  # it would merge the adapter into vLLM's weights, which rounds small updates away
        for_trl.beta = 0.0  # it would take the KL against the base model
        for_trl.router_aux_loss_coef = 0.0  # balancing experts is no part of a game's reward
        for_trl.bf16 = False  # it would round a 4-bit model's adapter to bf16; autocast follows `mixed_precision`
        no_prompts = Dataset.from_dict({"prompt": [""]})
        try:
            super().__init__(model, reward_funcs=_from_the_rows, args=for_trl, train_dataset=no_prompts, **options)
        except ValueError as error:  # such as target modules that the model lacks
            raise UsageError(first_line(error)) from error
        self.args = args
        self.beta = args.beta
        self.current_gradient_accumulation_steps = 1  # TRL's loss reads this, and a probe runs outside its loop
        if len(set(args.roles)) > 1 or trains_a_tower(self.model):  # a pass then leaves some weights unused
            args.ddp_find_unused_parameters = self.accelerator.ddp_handler.find_unused_parameters = True

        self._share_prefixes = args.share_prefixes and use_trees(self.model)
        self._cpu_bf16 = args.cpu_bf16 and args.use_cpu and cpu_has_bf16()
        in_bf16 = self._cpu_bf16 or (self.model.dtype == torch.bfloat16 and not args.fp16)
        fuses = in_bf16 or (args.device.type == "cpu" and not (args.bf16 or args.fp16))
        self._fused = fused_forwards(self.model, self._cpu_bf16) if fuses else {}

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
            self.supervision.twin_was_taught = self._teach_twin()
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

    def _teach_twin(self) -> bool:
        def backward(rows: Sequence[Row]) -> float:
            total = 0.0
            for each in plan_passes(rows, self.roles.adapters, self.args, self._share_prefixes):
                if each.loss == "cross_entropy":
                    with replaced_forwards(self._fused):
                        loss = self._loss(self.model, each)
                        (loss * each.scale).backward()
                    total += loss.item()
            return total

        games = [entry.game for entry in self.mix]
        twin = functools.partial(self._policies.twin, self.roles.adapters)
        return TwinSft(games, self.args, self.roles, twin, backward, self.save_adapter).run()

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

    def update(self, model: PreTrainedModel, rows: Sequence[Row]) -> torch.Tensor:
        """Accumulates the gradient of the rows' losses, however they are spread over processes."""
        passes = plan_passes(rows, self.roles.adapters, self.args, self._share_prefixes)
        total = torch.zeros((), device=self.args.device)
        model.train()
        for each in passes:
            syncing = nullcontext() if each is passes[-1] else self.accelerator.no_sync(model)
            with active_adapter(self.model, self.roles.adapters[each.seat]), replaced_forwards(self._fused), syncing:
                loss = self._loss(model, each) * each.scale
                self.accelerator.backward(loss)
            total += loss.detach()
        return total

    def recorded(self, name: str) -> float | None:
        """The last value that waits to be logged under this name."""
        return (self._metrics["train"].get(name) or [None])[-1]

    def create_optimizer(self, model: PreTrainedModel | None = None) -> torch.optim.Optimizer:
        """Adds Muon to the optimisers of Transformers."""
        if self.optimizer is None and self.args.optim == "muon":
            trained = [weight for weight in self.model.parameters() if weight.requires_grad]
            self.optimizer = Muon(trained, self.args.learning_rate, self.args.weight_decay)
        return super().create_optimizer(model)

    def get_train_dataloader(self) -> DataLoader[Any]:
        """A step's rows follow from the seed and the step's number, so the loader has only to count."""
        steps: Any = [{"step": step} for step in range(self.args.max_steps)]
        return DataLoader(steps, generator=torch.Generator())

    def save_adapter(self, folder: Path) -> None:
        """As `save_model`, but whole or not at all. All processes call this."""

        def save() -> None:
            with whole_folder(Path(folder)) as draft, disk_errors(folder):
                self.save_model(str(draft))

        processes.on_first(save)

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
        self.roles.load(folder)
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

    def _loss(self, model: PreTrainedModel, planned: Pass) -> torch.Tensor:
        inputs = {name: values.to(self.args.device) for name, values in planned.inputs.items()}
        if planned.loss == "cross_entropy":
            return -(inputs["advantages"] * self._logprobs(model, inputs, temperature=1.0)).sum()
        if self.args.beta:
            with torch.no_grad(), active_adapter(self.model, self.roles.copies(START)[planned.seat]):
                inputs["ref_per_token_logps"] = self._logprobs(self.model, inputs, self.temperature)
        self._scored = self._logprobs(model, inputs, self.temperature)
        if self.args.num_iterations > 1:  # the ratio to the sampler then also covers any drift of vLLM's
            inputs["old_per_token_logps"] = inputs["sampling_per_token_logps"]
            log_ratio = (self._scored.detach() - inputs["old_per_token_logps"])[inputs["tool_mask"].bool()]
            self._record({"approx_kl": (log_ratio.expm1() - log_ratio).tolist()})

        # TRL's entropy would leave out the groups that tie, and so hide a collapse. `collect` has logged ours.
        metrics = self._metrics["train"]
        entropy = metrics.pop("entropy", None)
        loss = self.compute_loss(model, inputs)
        del metrics["entropy"]
        if entropy:
            metrics["entropy"] = entropy
        return loss

    def _logprobs(self, model: PreTrainedModel, inputs: dict[str, torch.Tensor], temperature: float) -> torch.Tensor:
        """Of a batch's trained tokens, shaped like its completions. Each shared prefix is computed once."""
        ids = torch.cat([inputs["prompt_ids"], inputs["completion_ids"]], dim=1)
        present = torch.cat([inputs["prompt_mask"], inputs["completion_mask"]], dim=1)
        wanted = torch.nn.functional.pad(inputs["tool_mask"].bool(), (1, 0))
        with self.accelerator.autocast(), cpu_autocast(self._cpu_bf16):
            return token_logprobs(model, ids, present, wanted, temperature, self._share_prefixes)[:, 1:]

    def _get_per_token_logps_and_entropies(self, *unused: Any, **others: Any) -> tuple[Any, Any, None]:
        """TRL's loss asks for what `_loss` has just computed."""
        return self._scored, torch.zeros_like(self._scored), None

    def _record(self, measures: Mapping[str, Sequence[float]]) -> None:
        """Adds each measure's mean over all processes to the next log entry."""
        shares = processes.from_all(measures)
        for name in dict.fromkeys(name for share in shares for name in share):
            if values := [value for share in shares for value in share.get(name, ())]:
                self._metrics["train"][name].append(sum(values) / len(values))

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: PreTrainedModel | None = None) -> None:
        """The Trainer's own loading skips the default adapter when there are others."""
        self.load_checkpoint(Path(resume_from_checkpoint))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        # A finished run stored the rate of its schedule's end, mostly 0. With more steps, the schedule has another.
        schedule = self.lr_scheduler
        if checkpoint and self.optimizer and isinstance(schedule, torch.optim.lr_scheduler.LambdaLR):
            groups = self.optimizer.param_groups
            for group, peak, factor in zip(groups, schedule.base_lrs, schedule.lr_lambdas, strict=True):
                group["lr"] = peak * factor(schedule.last_epoch)
            schedule._last_lr = [group["lr"] for group in groups]  # which is what is logged


def _from_the_rows(**unused: Any) -> None:
    raise AssertionError("TRL's constructor wants a reward function, but the rows bring their advantages")
