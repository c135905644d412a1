"""How our trainers save: whole checkpoints, and no uploads. A test guards the private names that this overrides."""

import shutil
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from transformers import PreTrainedModel, TrainerState, TrainingArguments

from collabtrain.records.files import commit_folder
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
