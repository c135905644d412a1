"""Every use of TRL's and Transformers' private trainer names. `tests/training/test_trainer.py` guards them."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from transformers import PreTrainedModel, TrainerState, TrainingArguments
from trl import GRPOTrainer

from collabtrain import processes
from collabtrain.files import commit_folder
from collabtrain.models.precision import cpu_autocast
from collabtrain.models.scoring import token_logprobs
from collabtrain.training.checkpoints import disk_errors, drop_old_checkpoints

DRAFTS = ".saving"


class WholeCheckpoints:
    """A trainer mixin: `checkpoint-N` appears only once it is complete, and older ones go only after that."""

    args: TrainingArguments
    state: TrainerState
    accelerator: Accelerator

    def save_extras(self, folder: Path) -> None:
        """Adds files to the checkpoint being written. Every process is called."""

    def _get_output_dir(self, trial: object) -> str:
        # The Trainer also deletes checkpoints here, at the end even the last, which a longer run would go on from.
        return str(Path(self.args.output_dir, DRAFTS))

    def _save_checkpoint(self, model: PreTrainedModel, trial: object) -> None:
        run = Path(self.args.output_dir)
        name = f"checkpoint-{self.state.global_step}"
        if self.args.should_save:
            shutil.rmtree(run / DRAFTS, ignore_errors=True)
        self.accelerator.wait_for_everyone()
        try:
            with disk_errors(run / name):
                super()._save_checkpoint(model, trial)  # type: ignore[misc]
                self.save_extras(run / DRAFTS / name)
            self.accelerator.wait_for_everyone()
            if self.args.should_save:
                commit_folder(run / DRAFTS / name, run / name)
                drop_old_checkpoints(run, self.args.save_total_limit, self.state.best_model_checkpoint)
        finally:
            if self.args.should_save:
                shutil.rmtree(run / DRAFTS, ignore_errors=True)
        self.accelerator.wait_for_everyone()

    def init_hf_repo(self, *args: Any, **kwargs: Any) -> None:
        """The Trainer would create a public repository, and fill it with checkpoints."""

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """A run is published once, with its evidence."""

    def _finish_current_push(self) -> None:
        pass

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """TRL's card would say that this is its own method, trained on a dataset."""


class ScoringTrainer(WholeCheckpoints, GRPOTrainer):
    """`GRPOTrainer`, scoring only the trained tokens of a batch and each shared prefix once."""

    share_prefixes: bool
    cpu_bf16: bool

    def correct_for_sampler(self) -> None:
        """Has the loss weigh each token by our probability over the sampler's, as it does for TRL's own vLLM."""
        self.use_vllm = True

    def record(self, name: str, value: float) -> None:
        """Adds a value to the next log entry, which averages them."""
        self._metrics["train"][name].append(value)

    def record_means(self, measures: Mapping[str, Sequence[float]]) -> None:
        """Records each measure's mean over all processes."""
        shares = processes.from_all(measures)
        for name in dict.fromkeys(name for share in shares for name in share):
            if values := [value for share in shares for value in share.get(name, ())]:
                self.record(name, sum(values) / len(values))

    def recorded(self, name: str) -> float | None:
        """The last value that waits to be logged under this name."""
        return (self._metrics["train"].get(name) or [None])[-1]

    def load_checkpoint(self, folder: Path) -> None:
        """Reads the weights back. The Trainer's own loading skips the default adapter when there are others."""

    def logprobs(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """Of a batch's trained tokens, under the active adapter."""
        self._trained = inputs["tool_mask"].bool()
        ids, mask = (torch.cat([inputs[f"prompt_{part}"], inputs[f"completion_{part}"]], 1) for part in ("ids", "mask"))
        return self._get_per_token_logps_and_entropies(self.model, ids, mask, self._trained.shape[1])[0]

    def compute_loss(
        self, model: PreTrainedModel, inputs: dict[str, torch.Tensor], *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        """TRL's loss on a batch of rows."""
        self._trained = inputs["tool_mask"].bool()
        loss = super().compute_loss(model, inputs, *args, **kwargs)
        if "old_per_token_logps" in inputs:  # how far the epochs have moved the policy from the one that sampled
            log_ratio = (self._scored - inputs["old_per_token_logps"])[self._trained]
            self.record_means({"approx_kl": (log_ratio.expm1() - log_ratio).tolist()})
        return loss

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: PreTrainedModel | None = None) -> None:
        self.load_checkpoint(Path(resume_from_checkpoint))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        # A finished run stored the rate of its schedule's end, mostly 0. With more steps, the schedule has another.
        schedule = self.lr_scheduler
        if checkpoint and isinstance(schedule, torch.optim.lr_scheduler.LambdaLR):
            for group, peak, factor in zip(
                self.optimizer.param_groups, schedule.base_lrs, schedule.lr_lambdas, strict=True
            ):
                group["lr"] = peak * factor(schedule.last_epoch)
            schedule._last_lr = [group["lr"] for group in self.optimizer.param_groups]  # which is what is logged

    def _get_per_token_logps_and_entropies(
        self,
        model: PreTrainedModel,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        **unused: Any,
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        wanted = torch.nn.functional.pad(self._trained, (input_ids.shape[1] - logits_to_keep, 0))
        with self.accelerator.autocast(), cpu_autocast(self.cpu_bf16):
            logprobs, entropy = token_logprobs(
                model, input_ids, attention_mask, wanted, self.temperature, self.share_prefixes
            )
        self._scored = logprobs[:, -logits_to_keep:].detach()
        return logprobs[:, -logits_to_keep:], entropy[:, -logits_to_keep:], None
