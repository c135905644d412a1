"""TRL's `GRPOTrainer`, made to take the gradient of rows. A test guards the private names that this overrides."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch.utils.data import DataLoader
from transformers import PreTrainedModel, set_seed
from trl import GRPOTrainer

from collabtrain import processes
from collabtrain.engine.fused import fused_forwards
from collabtrain.engine.linears import replaced_forwards
from collabtrain.engine.logprobs import token_logprobs
from collabtrain.engine.tree import use_trees
from collabtrain.errors import UsageError, first_line
from collabtrain.models.adapters import active_adapter
from collabtrain.models.precision import cpu_autocast, cpu_has_bf16
from collabtrain.models.towers import trains_a_tower
from collabtrain.records.files import whole_folder
from collabtrain.rl.partners import START
from collabtrain.rl.types import Row
from collabtrain.training.checkpoints import disk_errors
from collabtrain.training.config import CollabConfig
from collabtrain.training.loss import Pass, plan_passes
from collabtrain.training.muon import Muon
from collabtrain.training.reuse import take_over_accelerate
from collabtrain.training.roles import Roles
from collabtrain.training.saving import WholeCheckpoints


class RowTrainer(WholeCheckpoints, GRPOTrainer):
    """All of `CollabTrainer` that knows no game."""

    args: CollabConfig
    optimizer: torch.optim.Optimizer | None

    def __init__(self, model: PreTrainedModel, args: CollabConfig, seats: int, **options: Any) -> None:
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
        self.roles = Roles(self.model, seats)
        self.beta = args.beta
        self.current_gradient_accumulation_steps = 1  # TRL's loss reads this, and a probe runs outside its loop
        if len(set(args.roles)) > 1 or trains_a_tower(self.model):  # a pass then leaves some weights unused
            args.ddp_find_unused_parameters = self.accelerator.ddp_handler.find_unused_parameters = True

        self._share_prefixes = args.share_prefixes and use_trees(self.model)
        self._cpu_bf16 = args.cpu_bf16 and args.use_cpu and cpu_has_bf16()
        in_bf16 = self._cpu_bf16 or (self.model.dtype == torch.bfloat16 and not args.fp16)
        fuses = in_bf16 or (args.device.type == "cpu" and not (args.bf16 or args.fp16))
        self._fused = fused_forwards(self.model, self._cpu_bf16) if fuses else {}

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

    def backward_supervised(self, rows: Sequence[Row]) -> float:
        """As `update`, but outside the training loop, and for cross-entropy alone. Gives the sum of the losses."""
        total = 0.0
        for each in plan_passes(rows, self.roles.adapters, self.args, self._share_prefixes):
            if each.loss == "cross_entropy":
                with replaced_forwards(self._fused):
                    loss = self._loss(self.model, each)
                    (loss * each.scale).backward()
                total += loss.item()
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

    def load_checkpoint(self, folder: Path) -> None:
        """Reads back the policy."""
        self.roles.load(folder)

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
