"""Supervised training on demonstrations, for models too small to follow the rules unaided."""

from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers.trainer_utils import get_last_checkpoint
from trl import SFTConfig, SFTTrainer

from collabtrain.game import Game
from collabtrain.models.chat import ChatEncoder
from collabtrain.models.scoring import token_logprobs
from collabtrain.models.tree import use_trees
from collabtrain.rl.demonstrations import demonstrations
from collabtrain.training.config import CollabConfig
from collabtrain.training.progress import show_progress
from collabtrain.training.trl_private import WholeCheckpoints
from collabtrain.warm_start.muon import Muon

FOLDER = "warm_start"
SAVE_STEPS = 50
_INHERITED = "seed use_cpu bf16 fp16 activation_checkpointing disable_tqdm ddp_backend ddp_timeout".split()


class _Imitation(WholeCheckpoints, SFTTrainer):
    share_prefixes: bool
    cpu_bf16: bool

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> torch.Tensor:
        # The same cross-entropy as TRL's, which on a CPU would project every position to the vocabulary.
        wanted = inputs["labels"] != -100
        with torch.autocast("cpu", torch.bfloat16, self.cpu_bf16):
            logprobs, _ = token_logprobs(
                model, inputs["input_ids"], inputs["attention_mask"], wanted, 1.0, self.share_prefixes
            )
        return -logprobs.sum() * self.accelerator.num_processes / kwargs["num_items_in_batch"]


def _cpu_has_bf16() -> bool:
    """With the instructions, bf16 products take under half the time of fp32's. Without, they take 70 times as long."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def warm_start(model: Any, tokenizer: Any, game: Game, args: CollabConfig) -> None:
    """Trains the model's adapter in place. It goes on from its last checkpoint, if the run has one."""
    folder = Path(args.output_dir, FOLDER)
    rows_per_process = max(1, args.warm_start_batch_size // args.world_size)
    count = args.warm_start_steps * rows_per_process * args.world_size
    rows = demonstrations(game, ChatEncoder(tokenizer), args, count)
    labels = [[token if trained else -100 for token, trained in zip(row.ids, row.trained, strict=True)] for row in rows]
    config = SFTConfig(
        output_dir=str(folder),
        max_steps=args.warm_start_steps,
        per_device_train_batch_size=rows_per_process,
        learning_rate=args.warm_start_learning_rate,
        lr_scheduler_type="warmup_stable_decay",
        lr_scheduler_kwargs={"num_decay_steps": args.warm_start_steps // 3, "decay_type": "linear"},
        warmup_steps=args.warm_start_steps // 20,
        adam_beta2=0.98,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        logging_steps=10,
        save_steps=SAVE_STEPS,
        save_total_limit=1,
        ddp_find_unused_parameters=False,
        train_sampling_strategy="sequential" if args.warm_start_curriculum else "random",
        **{name: getattr(args, name) for name in _INHERITED},
    )
    dataset = Dataset.from_dict({"input_ids": [row.ids for row in rows], "labels": labels})
    trainer = _Imitation(model, args=config, train_dataset=dataset, processing_class=tokenizer)
    if args.warm_start_optim == "muon":
        trainer.optimizer = Muon([each for each in model.parameters() if each.requires_grad], config.learning_rate)
    trainer.share_prefixes = args.share_prefixes and use_trees(model)
    trainer.cpu_bf16 = args.warm_start_bf16 and args.use_cpu and _cpu_has_bf16()
    show_progress(trainer, "Warm start")
    trainer.train(resume_from_checkpoint=get_last_checkpoint(folder) if folder.exists() else None)
