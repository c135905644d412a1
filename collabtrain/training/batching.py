"""Splitting rows into micro-batches under a token budget, in the form that TRL's loss reads."""

from collections.abc import Sequence
from itertools import zip_longest

import torch
from torch.nn.utils.rnn import pad_sequence

from collabtrain import processes
from collabtrain.models.prefixes import new_tokens
from collabtrain.rl.rows import Row
from collabtrain.training.config import CollabConfig

FILLER = Row([0, 0], [False, False], [0.0, 0.0], [0.0, 0.0])  # evens out the processes' batches, and trains nothing


def micro_batches(rows: Sequence[Row], budget: int, max_rows: int, tree: bool) -> list[list[Row]]:
    """Rows that share a prefix go together if the model takes trees, and rows of like length if not."""
    rows = sorted(rows, key=lambda row: row.ids if tree else [len(row.ids)])
    batches: list[list[Row]] = []
    tokens = 0
    for row, added in zip(rows, new_tokens([row.ids for row in rows]), strict=True):
        batch = batches[-1] if batches else []
        tokens = tokens + added if tree else len(row.ids) * (len(batch) + 1)
        if batch and tokens <= budget and len(batch) < max_rows:
            batch.append(row)
        else:
            batches.append([row])
            tokens = len(row.ids)
    return batches


def even_batches(rows: Sequence[Row], args: CollabConfig, tree: bool) -> list[list[Row]]:
    """Micro-batches that are as many and as large on every process, since TRL's loss gathers metrics by row."""
    batches = micro_batches(rows, args.tokens_per_batch, args.per_device_train_batch_size, tree)
    sizes = list(map(max, zip_longest([1], *processes.from_all(list(map(len, batches))), fillvalue=0)))
    batches += [[]] * (len(sizes) - len(batches))
    return [batch + [FILLER] * (size - len(batch)) for batch, size in zip(batches, sizes, strict=True)]


def collate(rows: Sequence[Row], device: torch.device) -> dict[str, torch.Tensor]:
    """Each row's first token is TRL's prompt and the rest its completion, so there is no padding on the left."""

    def padded(values: Sequence[Sequence[float]], dtype: torch.dtype) -> torch.Tensor:
        return pad_sequence([torch.tensor(line, dtype=dtype) for line in values], batch_first=True).to(device)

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
