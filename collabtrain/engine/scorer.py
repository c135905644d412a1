"""How likely a model is to give a reply, without sampling."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from collabtrain.engine.logprobs import token_logprobs
from collabtrain.engine.runner import ModelRunner
from collabtrain.errors import UsageError
from collabtrain.games.game import Chat
from collabtrain.models.chat import ChatEncoder

if TYPE_CHECKING:
    from collabtrain.engine.decoding import ModelSampler


class PromptAndReply(NamedTuple):
    prompt: list[int]
    reply: list[int]

    def fits(self, context: int) -> bool:
        return len(self.prompt) + len(self.reply) <= context


class Scorer:
    """Gives the log-probability of a reply under a model as it is now. A `Value` is handed the policy's.

    It scores at the model's sampling temperature, without thinking.

    Example:
        ```python
        chat = [{"role": "user", "content": "The key is in the hall. Where is the key?"}]
        right, wrong = scorer.logprobs([(chat, "In the hall."), (chat, "In the attic.")])
        ```
    """

    def __init__(self, sampler: "ModelSampler", encoder: ChatEncoder, temperature: float, context: int) -> None:
        self.sampler = sampler
        self.encoder = encoder
        self.temperature = temperature or 1.0
        self.context = context

    def logprobs(self, pairs: Sequence[tuple[Chat, str]]) -> list[float]:
        """Scores whole replies, with the token that ends them. Ask for many at once.

        Args:
            pairs: Each a chat and a reply to it.

        Returns:
            The log-probability of each reply, in nats.

        Raises:
            UsageError: If a pair is longer than the model's context.
        """
        encoded = [PromptAndReply(self.encoder.prompt(chat), self.encoder.reply(text)) for chat, text in pairs]
        if not all(pair.fits(self.context) for pair in encoded):
            raise UsageError(f"A chat and its reply overflow the model's {self.context} tokens. Score a shorter chat.")
        return self.token_id_logprobs(encoded)

    def token_id_logprobs(self, pairs: Sequence[PromptAndReply]) -> list[float]:
        """As `logprobs`, for token ids."""
        return list(map(sum, self.sampler.reply_logprobs(pairs, self.temperature)))


def reply_logprobs(
    runner: ModelRunner, pairs: Sequence[tuple[list[int], list[int]]], temperature: float
) -> list[list[float]]:
    """The log-probability of each token of each reply."""
    score = _from_cache if runner.share_prefixes else _from_padded_batch
    logprobs: dict[int, list[float]] = {}
    with runner.inferring():
        for indices in runner.batches([prompt for prompt, _ in pairs], [len(reply) for _, reply in pairs]):
            batch = [PromptAndReply(*pairs[index]) for index in indices]
            logprobs.update(zip(indices, score(runner, batch, temperature), strict=True))
    return [logprobs[index] for index in range(len(pairs))]


def _from_cache(runner: ModelRunner, batch: Sequence[PromptAndReply], temperature: float) -> list[list[float]]:
    paths = runner.enter([pair.prompt for pair in batch], [len(pair.reply) for pair in batch])
    edges = []  # by reply: each token, with the node that it follows
    tokens_after = defaultdict(set)
    for pair, path in zip(batch, paths.nodes, strict=True):
        runner.cache.tree.extend(path, pair.reply[:-1])
        edges.append(list(zip(path[len(pair.prompt) - 1 :], pair.reply, strict=True)))
        for node, token in edges[-1]:
            tokens_after[node].add(token)
    runner.cache.touch(paths.nodes)

    logprob_of: dict[tuple[int, int], float] = {}
    for nodes, logits in runner.prefill(paths, [len(pair.prompt) for pair in batch], tokens_after):
        for start in range(0, len(nodes), runner.batch_rows):  # in fp32, a whole pass's logits are large
            part = slice(start, start + runner.batch_rows)
            lines = [line for line, node in enumerate(nodes[part]) for _ in tokens_after[node]]
            asked = [(node, token) for node in nodes[part] for token in tokens_after[node]]
            found = (logits[part].float() / temperature).log_softmax(-1)[lines, [token for _, token in asked]]
            logprob_of.update(zip(asked, found.tolist(), strict=True))
    return [[logprob_of[edge] for edge in reply] for reply in edges]


def _from_padded_batch(runner: ModelRunner, batch: Sequence[PromptAndReply], temperature: float) -> list[list[float]]:
    def padded(rows: Sequence[Sequence[int]]) -> torch.Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), batch_first=True).to(runner.model.device)

    ids = padded([prompt + reply for prompt, reply in batch])
    present = padded([[1] * (len(prompt) + len(reply)) for prompt, reply in batch])
    wanted = padded([[False] * len(prompt) + [True] * len(reply) for prompt, reply in batch])
    logprobs = token_logprobs(runner.model, ids, present, wanted, temperature, tree=False)
    return [logprobs[row, wanted[row]].tolist() for row in range(len(batch))]
