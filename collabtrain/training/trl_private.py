"""Every use of TRL's and Transformers' private trainer methods. `tests/training/test_trainer.py` guards them."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers.trainer_utils import sort_checkpoints
from trl import GRPOTrainer

from collabtrain import processes
from collabtrain.errors import first_line
from collabtrain.files import commit_folder, discard_folder
from collabtrain.models.scoring import token_logprobs

DRAFTS = ".saving"


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    """Torch and safetensors report a full disk as errors of their own."""
    try:
        yield
    except (RuntimeError, SafetensorError) as error:
        raise OSError(f"Cannot write {folder}: {first_line(error).rstrip('.')}. Is the disk full?") from error


class WholeCheckpoints:
    """A trainer mixin: `checkpoint-N` appears only once it is complete, and older ones go only after that."""

    args: Any
    state: Any
    accelerator: Any
    _saving = False

    def save_extras(self, folder: Path) -> None:
        """Adds files to the checkpoint being written. Every process is called."""

    def _get_output_dir(self, trial: Any) -> str:
        return str(Path(self.args.output_dir, DRAFTS if self._saving else ""))

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        run, name = Path(self.args.output_dir), f"checkpoint-{self.state.global_step}"
        if self.args.should_save:
            shutil.rmtree(run / DRAFTS, ignore_errors=True)
        self.accelerator.wait_for_everyone()
        self._saving = True
        try:
            with disk_errors(run / name):
                super()._save_checkpoint(model, trial)  # type: ignore[misc]
                self.save_extras(run / DRAFTS / name)
            self.accelerator.wait_for_everyone()
            if self.args.should_save:
                commit_folder(run / DRAFTS / name, run / name)
                self._drop_old_checkpoints(run)
        finally:
            self._saving = False
            if self.args.should_save:
                shutil.rmtree(run / DRAFTS, ignore_errors=True)
        self.accelerator.wait_for_everyone()

    def _drop_old_checkpoints(self, run: Path) -> None:
        if self.args.save_total_limit:
            for old in map(Path, sort_checkpoints(str(run), use_mtime=False)[: -self.args.save_total_limit]):
                if str(old) != self.state.best_model_checkpoint:
                    discard_folder(old)

    def init_hf_repo(self, *args: Any, **kwargs: Any) -> None:
        """The Trainer would create a public repository, and fill it with checkpoints."""

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """A run is published once, with its evidence."""

    def _finish_current_push(self) -> None:
        pass

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """TRL's card would say that this is its own method, trained on a dataset."""


class RowTrainer(WholeCheckpoints, GRPOTrainer):
    """`GRPOTrainer`, scoring only the trained tokens of a batch and each shared prefix once."""

    share_prefixes: bool

    def record(self, name: str, value: float) -> None:
        """Adds a value to the next log entry, which averages them."""
        self._metrics["train"][name].append(value)

    def record_means(self, measures: Mapping[str, Sequence[float]]) -> None:
        """Records each measure's mean over all processes."""
        shares = processes.from_all(measures)
        for name in measures:
            if values := [value for share in shares for value in share[name]]:
                self.record(name, sum(values) / len(values))

    def recorded(self, name: str) -> float | None:
        return (self._metrics["train"].get(name) or [None])[-1]

    def load_checkpoint(self, folder: Path) -> None:
        """Reads the weights back. The Trainer's own loading skips the default adapter when there are others."""

    def logprobs(self, inputs: dict[str, Any]) -> torch.Tensor:
        """Of a batch's trained tokens, under the active adapter."""
        self._trained = inputs["tool_mask"].bool()
        ids, mask = (torch.cat([inputs[f"prompt_{part}"], inputs[f"completion_{part}"]], 1) for part in ("ids", "mask"))
        return self._get_per_token_logps_and_entropies(self.model, ids, mask, self._trained.shape[1])[0]

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> torch.Tensor:
        self._trained = inputs["tool_mask"].bool()
        loss = super().compute_loss(model, inputs, *args, **kwargs)
        if "old_per_token_logps" in inputs:  # how far the epochs have moved the policy from the one that sampled
            log_ratio = (self._scored - inputs["old_per_token_logps"])[self._trained]
            self.record_means({"approx_kl": (log_ratio.expm1() - log_ratio).tolist()})
        return loss

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        self.load_checkpoint(Path(resume_from_checkpoint))

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, logits_to_keep: int, **unused: Any
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        wanted = torch.nn.functional.pad(self._trained, (input_ids.shape[1] - logits_to_keep, 0))
        with self.accelerator.autocast():
            logprobs, entropy = token_logprobs(
                model, input_ids, attention_mask, wanted, self.temperature, self.share_prefixes
            )
        self._scored = logprobs[:, -logits_to_keep:].detach()
        return logprobs[:, -logits_to_keep:], entropy[:, -logits_to_keep:], None
