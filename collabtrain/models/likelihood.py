"""How likely a model is to give a reply, without sampling."""

from collections.abc import Iterator, Sequence

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from collabtrain.models.prefixes import new_tokens
from collabtrain.models.scoring import token_logprobs

BATCH_TOKENS = 2048

PromptAndReply = tuple[list[int], list[int]]


@torch.no_grad()
def reply_logprobs(
    model: PreTrainedModel, pairs: Sequence[PromptAndReply], temperature: float, tree: bool
) -> list[list[float]]:
    """The log-probability of each token of each reply. With `tree`, what prompts share is computed once."""
    logprobs: dict[int, list[float]] = {}
    sequences = [prompt + reply for prompt, reply in pairs]
    for batch in _batches(sequences, tree):
        ids = pad_sequence([torch.tensor(sequences[index]) for index in batch], batch_first=True).to(model.device)
        columns = torch.arange(ids.shape[1], device=model.device)
        present = columns < ids.new_tensor([[len(sequences[index])] for index in batch])
        wanted = present & (columns >= ids.new_tensor([[len(pairs[index][0])] for index in batch]))
        scored, _ = token_logprobs(model, ids, present.long(), wanted, temperature, tree)
        for row, index in enumerate(batch):
            logprobs[index] = scored[row, wanted[row]].tolist()
    return [logprobs[index] for index in range(len(pairs))]


def _batches(sequences: Sequence[list[int]], tree: bool) -> Iterator[list[int]]:
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    ordered = [sequences[index] for index in order]
    batch: list[int] = []
    tokens = 0
    for index, added in zip(order, new_tokens(ordered) if tree else map(len, ordered), strict=True):
        if batch and tokens + added > BATCH_TOKENS:
            yield batch
            batch = []
        tokens = tokens + added if batch else len(sequences[index])
        batch.append(index)
    if batch:
        yield batch
