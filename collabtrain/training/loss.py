"""From a step's rows to the passes that take its gradient. A row takes TRL's policy loss, or cross-entropy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import torch
from torch.nn.utils.rnn import pad_sequence

from collabtrain import processes
from collabtrain.engine.batching import batches
from collabtrain.rl.rows import by_message
from collabtrain.rl.types import Loss, Row
from collabtrain.training.config import CollabConfig

FILLER = Row([0, 0], [False, False], [0.0, 0.0], [0.0, 0.0])  # evens out the processes' batches, and trains nothing
_OVER_SEQUENCES = ("grpo", "dr_grpo")  # losses that average over sequences, each of which is one message


@dataclass(frozen=True)
class Pass:
    """One forward and backward pass."""

    seat: int  # whose adapter it trains
    loss: Loss
    inputs: dict[str, torch.Tensor]  # as TRL's loss reads them
    scale: float  # turns its loss into its part of the step's mean, before the processes are averaged


def plan_passes(rows: Sequence[Row], adapters: Sequence[str], args: CollabConfig, tree: bool) -> list[Pass]:
    """As many on every process, and at least one. `adapters` has each seat's. All processes call this."""
    if args.loss_type in _OVER_SEQUENCES or args.importance_sampling_level == "sequence":
        rows = [message for row in rows for message in by_message(row)]
    tokens = max(1, sum(processes.from_all(sum(row.weight * sum(row.trained) for row in rows))))
    sampled = [row for row in rows if row.loss == "policy_gradient"]
    supervised = [row for row in rows if row.loss == "cross_entropy"]
    sequences = max(1, sum(processes.from_all(sum(row.weight for row in sampled))))
    if args.beta:  # the KL term needs tied rows too, and knows no weights
        sampled = [replace(row, weight=1) for row in sampled for _ in range(row.weight)]
    else:
        sampled = [row for row in sampled if any(row.advantages)]

    def scale(loss: Loss, batch: Sequence[Row]) -> float:
        if loss == "cross_entropy":
            return args.world_size / tokens
        if args.loss_type in _OVER_SEQUENCES:
            return args.world_size * len(batch) / sequences
        if args.loss_type == "bnpo":
            return args.world_size * sum(sum(row.trained) for row in batch) / tokens
        return 1.0  # the others divide by the step's tokens themselves

    passes = []
    by_loss: dict[Loss, list[Row]] = {"cross_entropy": supervised, "policy_gradient": sampled}
    for adapter in dict.fromkeys(name for seat, name in enumerate(adapters) if seat not in args.frozen_seats):
        for loss, candidates in by_loss.items():
            own = [row for row in candidates if adapters[row.seat] == adapter]
            for batch in _even_batches(own, args, tree, at_least_one=loss == "policy_gradient"):
                inputs = collate(batch) | {"num_items_in_batch": torch.tensor(float(tokens))}
                passes.append(Pass(adapters.index(adapter), loss, inputs, scale(loss, batch)))
    return passes


def _even_batches(rows: Sequence[Row], args: CollabConfig, tree: bool, at_least_one: bool) -> list[list[Row]]:
    """Batches that are as many and as large on every process, since TRL's loss gathers metrics by row."""
    found = batches([row.ids for row in rows], tree, args.tokens_per_batch, args.per_device_train_batch_size)
    least = [1] if at_least_one else []
    sizes = map(max, zip_longest(least, *processes.from_all(list(map(len, found))), fillvalue=0))
    even = []
    for number, size in enumerate(sizes):
        batch = [rows[index] for index in found[number]] if number < len(found) else []
        even.append(batch + [FILLER] * (size - len(batch)))
    return even


def collate(rows: Sequence[Row]) -> dict[str, torch.Tensor]:
    """Each row's first token is TRL's prompt and the rest its completion, so there is no padding on the left."""

    def padded(values: Sequence[Sequence[float]], dtype: torch.dtype) -> torch.Tensor:
        return pad_sequence([torch.tensor(line, dtype=dtype) for line in values], batch_first=True)

    ids = padded([row.ids for row in rows], torch.long)
    present = padded([[1] * len(row.ids) for row in rows], torch.long)
    advantages = padded([[row.weight * advantage for advantage in row.advantages] for row in rows], torch.float32)
    return {
        "prompt_ids": ids[:, :1],
        "prompt_mask": present[:, :1],
        "completion_ids": ids[:, 1:],
        "completion_mask": present[:, 1:],
        "tool_mask": padded([row.trained for row in rows], torch.long)[:, 1:],
        "advantages": advantages[:, 1:],
        "sampling_per_token_logps": padded([row.logprobs for row in rows], torch.float32)[:, 1:],
    }
