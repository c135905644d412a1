"""Rows in, an update by TRL's loss out."""

import copy
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch.utils.data import DataLoader
from transformers import PreTrainedModel, set_seed

from collabtrain import processes
from collabtrain.errors import UsageError, first_line
from collabtrain.files import whole_folder
from collabtrain.models.adapters import active_adapter
from collabtrain.models.fused import fused_forwards
from collabtrain.models.merged import replaced_forwards
from collabtrain.models.precision import cpu_has_bf16
from collabtrain.models.towers import trains_a_tower
from collabtrain.models.tree import use_trees
from collabtrain.rl.rows import Row
from collabtrain.training.batching import collate, even_batches
from collabtrain.training.checkpoints import disk_errors
from collabtrain.training.config import CollabConfig
from collabtrain.training.guards import FiniteGuard, SaveOnSigterm
from collabtrain.training.muon import Muon
from collabtrain.training.progress import show_progress
from collabtrain.training.roles import Roles
from collabtrain.training.trl_private import ScoringTrainer

REFERENCE = "start"  # the label of the frozen copy that the KL term is taken against
_BY_MESSAGE = ("grpo", "dr_grpo")  # losses that average over sequences


class RowTrainer(ScoringTrainer):
    """Trains an adapter for each role on the rows that a subclass collects. `options` are those of `GRPOTrainer`."""

    args: CollabConfig
    optimizer: torch.optim.Optimizer | None

    def __init__(self, model: PreTrainedModel, args: CollabConfig, seats: int, budget: int, **options: Any) -> None:
        set_seed(args.seed)
        for_trl = copy.copy(args)
        for_trl.log_completions = False  # it would log an empty table of prompts
        for_trl.reward_weights = None  # they weigh our rewards
        for_trl.beta = 0.0  # it would take the KL against the base model
        for_trl.router_aux_loss_coef = 0.0  # balancing experts is no part of a game's reward
        try:
            super().__init__(
                model,
                reward_funcs=_from_the_rows,
                args=for_trl,
                train_dataset=Dataset.from_dict({"prompt": [""]}),
                **options,
            )
        except ValueError as error:  # such as target modules that the model lacks
            raise UsageError(first_line(error)) from error
        self.args = args
        args.ddp_find_unused_parameters |= trains_a_tower(self.model)
        self.beta = args.beta
        self.max_completion_length = budget  # what Dr. GRPO divides by
        self.share_prefixes = args.share_prefixes and use_trees(self.model)
        self.cpu_bf16 = args.cpu_bf16 and args.use_cpu and cpu_has_bf16()
        in_bf16 = self.cpu_bf16 or (self.model.dtype == torch.bfloat16 and not args.fp16)
        fuses = in_bf16 or (args.device.type == "cpu" and not (args.bf16 or args.fp16))
        self._fused = fused_forwards(self.model, self.cpu_bf16) if fuses else {}
        if args.rollout_server:
            self.correct_for_sampler()
        # TRL's loss reads this, and a probe runs outside the loop that sets it.
        self.current_gradient_accumulation_steps = 1
        self.roles = Roles(self.model, seats)
        self._rows: list[Row] | None = None
        self._finite = FiniteGuard(self.model, self.save_adapter, "reinforcement learning", "--learning_rate")
        self._sigterm = SaveOnSigterm(every=args.num_iterations)  # a checkpoint holds no rollout
        self.add_callback(self._finite)
        self.add_callback(self._sigterm)
        show_progress(self, "Step")

    def collect(self, number: int) -> list[Row]:
        """This process's rows of the rollout with that number."""
        raise NotImplementedError

    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> Any:
        self._rows = None
        with self._sigterm.listening(), self._finite.watching(self):
            return super().train(resume_from_checkpoint, **options)

    def create_optimizer(self, model: PreTrainedModel | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None and self.args.optim == "muon":
            trained = [weight for weight in self.model.parameters() if weight.requires_grad]
            self.optimizer = Muon(trained, self.args.learning_rate, self.args.weight_decay)
        return super().create_optimizer(model)

    def get_train_dataloader(self) -> DataLoader[Any]:
        """A step's rows follow from the seed and the step's number, so the loader has only to count."""
        steps: Any = [{"step": step} for step in range(self.args.max_steps)]
        return DataLoader(steps, generator=torch.Generator())

    def training_step(self, model: PreTrainedModel, inputs: object, num_items_in_batch: object = None) -> torch.Tensor:
        """Collects a rollout, unless the last has epochs left, and takes its gradient."""
        began = time.perf_counter()
        number, epoch = divmod(self.state.global_step, self.args.num_iterations)
        if epoch == 0 or self._rows is None:
            self._rows = self.collect(number)
        played = time.perf_counter()
        loss = self.update(model, self._rows)
        self._finite.check_loss(loss, self.args, self.state)
        self.record("time/rollout", played - began)
        self.record("time/update", time.perf_counter() - played)
        return loss

    def update(self, model: PreTrainedModel, rows: Sequence[Row]) -> torch.Tensor:
        """Accumulates the gradient of TRL's loss over the rows, however they are spread over processes."""
        args = self.args
        if args.loss_type in _BY_MESSAGE or args.importance_sampling_level == "sequence":
            rows = [message for row in rows for message in row.by_message()]
        tokens = sum(processes.from_all(sum(row.weight * sum(row.trained) for row in rows)))
        sequences = sum(processes.from_all(sum(row.weight for row in rows)))
        if args.beta:  # the KL term needs tied rows too, and knows no weights
            rows = [replace(row, weight=1) for row in rows for _ in range(row.weight)]
        else:
            rows = [row for row in rows if any(row.advantages)]
        temperatures = args.seat_temperatures or [args.temperature] * len(self.roles.adapters)
        kinds = list(zip(self.roles.adapters, temperatures, strict=True))
        passes = [
            (kinds.index(kind), batch)
            for kind in dict.fromkeys(kind for seat, kind in enumerate(kinds) if seat not in args.frozen_seats)
            for batch in even_batches([row for row in rows if kinds[row.seat] == kind], args, self.share_prefixes)
        ]
        total = torch.zeros((), device=args.device)
        model.train()
        for index, (seat, batch) in enumerate(passes):
            adapter, self.temperature = kinds[seat]
            inputs = self._inputs(batch, seat, tokens)
            syncing = nullcontext() if index == len(passes) - 1 else self.accelerator.no_sync(model)
            with active_adapter(self.model, adapter), replaced_forwards(self._fused), syncing:
                loss = self.compute_loss(model, inputs) * self._share_of_step(batch, tokens, sequences)
                self.accelerator.backward(loss)
            total += loss.detach()
        return total

    def save_model(self, output_dir: str | None = None, **unused: Any) -> None:
        """Writes the policy as plain PEFT adapters, with the tokenizer."""
        if self.args.should_save:
            folder = Path(output_dir or self.args.output_dir)
            self.roles.save(folder)
            self.processing_class.save_pretrained(folder)

    def save_adapter(self, folder: Path) -> None:
        """As `save_model`, but whole or not at all. All processes call this."""

        def save() -> None:
            with whole_folder(Path(folder)) as draft, disk_errors(folder):
                self.save_model(str(draft))

        processes.on_first(save)

    def _inputs(self, batch: Sequence[Row], seat: int, tokens: int) -> dict[str, torch.Tensor]:
        inputs = collate(batch, self.args.device)
        inputs["num_items_in_batch"] = torch.tensor(float(tokens), device=self.args.device)
        if self.args.num_iterations > 1:  # the ratio to the sampler then also covers any drift of vLLM's
            inputs["old_per_token_logps"] = inputs["sampling_per_token_logps"]
        if self.args.beta:
            with torch.no_grad(), active_adapter(self.model, self.roles.copies(REFERENCE)[seat]):
                inputs["ref_per_token_logps"] = self.logprobs(inputs)
        return inputs

    def _share_of_step(self, batch: Sequence[Row], tokens: int, sequences: int) -> float:
        """Turns TRL's mean over one batch into its part of the mean over the step. Processes are then averaged."""
        if self.args.loss_type in _BY_MESSAGE:
            return len(batch) / max(1, sequences) * self.accelerator.num_processes
        if self.args.loss_type == "bnpo":
            return sum(sum(row.trained) for row in batch) / max(1, tokens) * self.accelerator.num_processes
        return 1.0  # the others divide by the step's tokens themselves


def _from_the_rows(**unused: Any) -> None:
    raise AssertionError("TRL's constructor wants a reward function, but the rows bring their advantages")
