"""Supervised training on rows, for models too small to follow the rules unaided."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from transformers import PreTrainedTokenizerBase
from trl import SFTConfig, SFTTrainer

from collabtrain import processes
from collabtrain.engine.fused import fused_forwards
from collabtrain.engine.linears import replaced_forwards
from collabtrain.engine.logprobs import token_logprobs
from collabtrain.engine.tree import use_trees
from collabtrain.models.adapter_weights import load_weights
from collabtrain.models.adapters import DEFAULT
from collabtrain.models.precision import cpu_has_bf16
from collabtrain.models.towers import trains_a_tower
from collabtrain.rl.types import Row
from collabtrain.training.checkpoints import WEIGHTS, last_whole_checkpoint, state_of
from collabtrain.training.config import CollabConfig
from collabtrain.training.guards import FiniteGuard, SaveOnSigterm
from collabtrain.training.muon import Muon
from collabtrain.training.progress import show_progress
from collabtrain.training.saving import WholeCheckpoints

FOLDER = "warm_start"
SAVE_STEPS = 50
_INHERITED = (
    "seed",
    "use_cpu",
    "bf16",
    "fp16",
    "activation_checkpointing",
    "disable_tqdm",
    "ddp_backend",
    "ddp_timeout",
)


class _Imitation(WholeCheckpoints, SFTTrainer):
    share_prefixes: bool
    cpu_bf16: bool

    def compute_loss(
        self, model: PeftModel, inputs: dict[str, torch.Tensor], *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        # The same cross-entropy as TRL's, which on a CPU would project every position to the vocabulary.
        wanted = inputs["labels"] != -100
        with torch.autocast("cpu", torch.bfloat16, self.cpu_bf16):
            logprobs = token_logprobs(
                model, inputs["input_ids"], inputs["attention_mask"], wanted, 1.0, self.share_prefixes
            )
        return -logprobs.sum() * self.accelerator.num_processes / kwargs["num_items_in_batch"]


def rows_needed(args: CollabConfig) -> int:
    """Before each is drawn `warm_start_samples` times."""
    return args.warm_start_steps * _rows_per_process(args) * args.world_size


def imitate(
    model: PeftModel,
    tokenizer: PreTrainedTokenizerBase,
    rows: Sequence[Row],
    args: CollabConfig,
    save: Callable[[Path], None],
) -> None:
    """Trains the model's adapter in place, from its last whole checkpoint if the run has one."""
    folder = Path(args.output_dir, FOLDER)
    checkpoint = processes.on_first(last_whole_checkpoint, folder, [WEIGHTS])
    if checkpoint and state_of(checkpoint).global_step >= args.warm_start_steps:
        load_weights(model, checkpoint, DEFAULT)
        return
    labels = [[token if trained else -100 for token, trained in zip(row.ids, row.trained, strict=True)] for row in rows]
    dataset = Dataset.from_dict({"input_ids": [row.ids for row in rows], "labels": labels})
    sigterm = SaveOnSigterm()
    finite = FiniteGuard(model, save, "the warm start", "--warm_start_learning_rate")
    trainer = _Imitation(
        model,
        args=_config(folder, args, trains_a_tower(model)),
        train_dataset=dataset,
        processing_class=tokenizer,
        callbacks=[finite, sigterm],
    )
    if args.warm_start_optim == "muon":
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        trainer.optimizer = Muon(trained, args.warm_start_learning_rate)
    trainer.model_accepts_loss_kwargs = True  # the loss is ours, and needs the count of tokens whatever the model
    trainer.share_prefixes = args.share_prefixes and use_trees(model)
    trainer.cpu_bf16 = args.warm_start_bf16 and args.use_cpu and cpu_has_bf16()
    show_progress(trainer, "Warm start")
    fuses = args.device.type == "cpu" and not (args.bf16 or args.fp16)
    fused = fused_forwards(model, trainer.cpu_bf16) if fuses else {}
    with sigterm.listening(), finite.watching(trainer), replaced_forwards(fused):
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))


def _config(folder: Path, args: CollabConfig, has_unused_weights: bool) -> SFTConfig:
    config = SFTConfig(
        output_dir=str(folder),
        max_steps=args.warm_start_steps,
        per_device_train_batch_size=_rows_per_process(args) * args.warm_start_samples,
        learning_rate=args.warm_start_learning_rate,
        lr_scheduler_type="warmup_stable_decay",
        lr_scheduler_kwargs={"num_decay_steps": args.warm_start_steps // 3, "decay_type": "linear"},
        warmup_steps=args.warm_start_steps // 20,
        adam_beta2=0.98,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        logging_steps=10,
        save_steps=SAVE_STEPS,
        save_total_limit=2,  # so that a damaged one has one before it
        ddp_find_unused_parameters=has_unused_weights,
        train_sampling_strategy="sequential" if args.warm_start_curriculum or args.warm_start_samples > 1 else "random",
        **{name: getattr(args, name) for name in _INHERITED},
    )
    config.bf16 = False  # TRL would round a 4-bit model's adapter to bf16; autocast follows `mixed_precision`
    return config


def _rows_per_process(args: CollabConfig) -> int:
    return max(1, args.warm_start_batch_size // args.world_size)
