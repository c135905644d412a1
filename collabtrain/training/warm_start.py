"""Supervised training on scripted play, for models too small to follow the rules unaided."""

import random
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers.trainer_utils import get_last_checkpoint
from trl import SFTConfig, SFTTrainer

from collabtrain.episode import Episode, Tokens, Turn
from collabtrain.game import Game
from collabtrain.models.chat import END_THINK, ChatEncoder
from collabtrain.models.scoring import token_logprobs
from collabtrain.models.tree import use_trees
from collabtrain.players import Request, Sampling, Scripted
from collabtrain.rollout import rollout
from collabtrain.tasks import derive_seed
from collabtrain.training.config import CollabConfig
from collabtrain.training.credit import Row, to_rows
from collabtrain.training.progress import show_progress
from collabtrain.training.starts import Start, draw_starts
from collabtrain.training.trl_private import WholeCheckpoints

FOLDER = "warm_start"
SAVE_STEPS = 50
CHUNK = 256  # starts drawn at a time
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


class Demonstrator(Scripted):
    """A script whose turns carry the tokens that a model would have written."""

    def __init__(self, script: str, encoder: ChatEncoder, sampling: Sampling) -> None:
        super().__init__(script)
        self.encoder, self.sampling = encoder, sampling

    def _reply(self, request: Request) -> Turn:
        text = super()._reply(request).text
        thinking = bool(self.sampling.thinking_budget(request))
        prompt = self.encoder.prompt(request.chat, thinking, request.previous)
        # Scripts do not think. The block is closed but left untrained, so that the model is not taught to skip it.
        closing = self.encoder.encode(f"\n{END_THINK}\n\n") if thinking else []
        ids = [*self.encoder.encode(text), self.encoder.end_of_turn]
        sampled = [False] * len(closing) + [True] * len(ids)
        return Turn(text, tokens=Tokens(prompt, closing + ids, [0.0] * len(sampled), sampled))


def what_it_teaches(args: CollabConfig) -> str | None:
    if not args.warm_start_steps:
        return None
    solo, team = args.warm_start_solo_script, args.warm_start_team_script
    taught = f"The warm start imitated the {solo} script alone and the {team} script as a team"
    induced = ", so it induced the gap that reinforcement learning starts from" if solo != team else ""
    return f"{taught}{induced}. Its gain over the base model is supervised."


def demonstrations(game: Game, encoder: ChatEncoder, args: CollabConfig, count: int) -> list[Row]:
    """Shuffled rows of solo and team play on training tasks."""
    solo_count = round(count * args.warm_start_solo_share)
    rows: list[Row] = []
    for twin, script, wanted in [
        (game.alone(), args.warm_start_solo_script, solo_count),
        (game, args.warm_start_team_script, count),
    ]:
        players = [Demonstrator(script, encoder, args.sampling)] * twin.seats
        while len(rows) < wanted:
            seed = derive_seed(args.seed, "warm start", twin.twin, len(rows))
            starts = draw_starts(twin, min(CHUNK, wanted - len(rows)), seed, args.warm_start_hard_share, args.lead_in)
            played = rollout(
                twin, [start.match(players, derive_seed(seed, index)) for index, start in enumerate(starts)]
            )
            rows += [row for start, episode in zip(starts, played, strict=True) for row in _rows(twin, start, episode)]
        del rows[wanted:]
    random.Random(args.seed).shuffle(rows)
    return rows


def _rows(game: Game, start: Start, episode: Episode) -> list[Row]:
    turns = episode.turns[len(start.episode.turns) :]
    by_seat = [
        [(turn.tokens, 0.0) for turn in turns if turn.seat == seat and turn.tokens] for seat in range(game.seats)
    ]
    return [row for own in by_seat for row in to_rows(own)]


class _Imitation(WholeCheckpoints, SFTTrainer):
    share_prefixes: bool

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> torch.Tensor:
        # The same cross-entropy as TRL's, which on a CPU would project every position to the vocabulary.
        wanted = inputs["labels"] != -100
        logprobs, _ = token_logprobs(
            model, inputs["input_ids"], inputs["attention_mask"], wanted, 1.0, self.share_prefixes
        )
        return -logprobs.sum() * self.accelerator.num_processes / kwargs["num_items_in_batch"]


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
        **{name: getattr(args, name) for name in _INHERITED},
    )
    dataset = Dataset.from_dict({"input_ids": [row.ids for row in rows], "labels": labels})
    trainer = _Imitation(model, args=config, train_dataset=dataset, processing_class=tokenizer)
    trainer.share_prefixes = args.share_prefixes and use_trees(model)
    show_progress(trainer, "Warm start")
    trainer.train(resume_from_checkpoint=get_last_checkpoint(folder) if folder.exists() else None)
