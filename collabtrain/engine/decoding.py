"""Sampling continuations of token ids, from the plain softmax and with a random stream for each sequence."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from peft import PeftModel
from transformers import PreTrainedModel

from collabtrain.engine.logprobs import without_router_loss
from collabtrain.engine.runner import ModelRunner
from collabtrain.engine.sampler import Continuation
from collabtrain.engine.scorer import reply_logprobs
from collabtrain.engine.tree import leaf_inputs


class ModelSampler:
    """The `Sampler` that draws tokens from a Transformers model in this process.

    Prefixes stay cached from call to call, across turns, seats and forks, so make a new one whenever the weights
    change. The model's `generation_config` has no effect.

    Args:
        model: A causal language model, with or without adapters.
        share_prefixes: Whether a prefix of several prompts is computed once. Architectures that cannot do that, and
            `False`, get padded batches, which draw the same tokens.
        cache_tokens: The most tokens whose keys and values are kept. By default, what fits 1 GiB on a CPU, or its share
            of 40% of a GPU's free memory.
        adapter: The adapter to sample with, of a model that has several. By default, the active one.
        cpu_bf16: Whether to multiply in bf16 on a CPU that has instructions for it. Results then depend slightly on
            how requests are batched.

    Example:
        ```python
        from transformers import AutoModelForCausalLM

        from collabtrain import Continuation, ModelSampler

        model = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
        request = Continuation([1, 2, 3], budget=8, temperature=1.0, seed=0, finished=lambda ids: False)
        ModelSampler(model).sample([request])
        print(request.ids, request.logprobs)
        ```
    """

    def __init__(
        self,
        model: PreTrainedModel | PeftModel,
        share_prefixes: bool = True,
        cache_tokens: int | None = None,
        adapter: str | None = None,
        cpu_bf16: bool = False,
    ) -> None:
        self.model = model
        self.runner = ModelRunner(model, share_prefixes, cache_tokens, adapter, cpu_bf16)

    def sample(self, continuations: Sequence[Continuation]) -> None:
        """Draws from the plain softmax, with a random stream for each continuation.

        Args:
            continuations: The requests. Each is filled in place until it is finished or its budget is spent.
        """
        prompts = [continuation.prompt for continuation in continuations]
        budgets = [continuation.budget for continuation in continuations]
        with self.runner.inferring():
            for indices in self.runner.batches(prompts, budgets):
                self._decode([continuations[index] for index in indices])

    def reply_logprobs(self, pairs: Sequence[tuple[list[int], list[int]]], temperature: float) -> list[list[float]]:
        """How likely given replies are. What is computed for them stays cached for sampling, and the other way round.

        Args:
            pairs: The token ids of each prompt and of its reply.
            temperature: Divides the logits.

        Returns:
            For each pair, the log-probability of each token of the reply.
        """
        return reply_logprobs(self.runner, pairs, temperature)

    @property
    def cache_room(self) -> int | None:
        """The tokens that stay cached from one call to the next."""
        return self.runner.cache.capacity if self.runner.share_prefixes else None

    def _decode(self, batch: Sequence[Continuation]) -> None:
        decoder = _TreeDecoder(self.runner, batch) if self.runner.share_prefixes else _PaddedDecoder(self.model, batch)
        streams = [np.random.default_rng(continuation.seed) for continuation in batch]
        live = list(range(len(batch)))
        logits = decoder.prefill()
        while True:
            draws = [streams[row].random() for row in live]
            tokens, logprobs = _pick(*logits, [batch[row].temperature for row in live], draws)
            for row, token, logprob in zip(live, tokens, logprobs, strict=True):
                batch[row].ids.append(token)
                batch[row].logprobs.append(logprob)
            live = [row for row in live if _goes_on(batch[row])]
            if not live:
                break
            logits = decoder.decode(live)
        if isinstance(decoder, _TreeDecoder):
            self.runner.cache.touch(decoder.paths.nodes)


class _Logits(NamedTuple):
    values: torch.Tensor  # (lines, vocabulary)
    lines: list[int]  # of each live row; rows that have drawn alike share one


class _TreeDecoder:
    """A batch's next logits, from the prefix cache."""

    def __init__(self, runner: ModelRunner, batch: Sequence[Continuation]) -> None:
        self.runner = runner
        self.batch = batch
        self.paths = runner.enter([each.prompt for each in batch], [each.budget for each in batch])
        width = max(len(each.prompt) + each.budget for each in batch)
        padded = [path + [-1] * (width - len(path)) for path in self.paths.nodes]
        self.table = torch.tensor(padded, device=runner.model.device)  # the paths again, on the device

    def prefill(self) -> _Logits:
        ends = [path[-1] for path in self.paths.nodes]
        passes = list(self.runner.prefill(self.paths, list(map(len, self.paths.nodes)), set(ends)))
        computed = [node for nodes, _ in passes for node in nodes]
        line_of = {node: line for line, node in enumerate(computed)}
        return _Logits(torch.cat([logits for _, logits in passes]), [line_of[node] for node in ends])

    def decode(self, live: list[int]) -> _Logits:
        cache = self.runner.cache
        paths = self.paths.nodes
        device = self.table.device
        leaves = [cache.tree.extend(paths[row], self.batch[row].ids[-1:])[-1] for row in live]
        rows, columns, nodes = torch.tensor([live, [len(paths[row]) - 1 for row in live], leaves], device=device)
        self.table[rows, columns] = nodes

        row_of = dict(zip(leaves, live, strict=True))
        rows, tokens = torch.tensor([[row, self.batch[row].ids[-1]] for row in row_of.values()], device=device).T
        logits = self.runner.model(**leaf_inputs(tokens, self.table[rows], cache)).logits[0]
        line_of = {leaf: line for line, leaf in enumerate(row_of)}
        return _Logits(logits, [line_of[leaf] for leaf in leaves])


class _PaddedDecoder:
    """A batch's next logits, from the model's own cache. Finished rows stay, since not every cache can drop them."""

    def __init__(self, model: PreTrainedModel | PeftModel, batch: Sequence[Continuation]) -> None:
        self.model = model
        self.batch = batch
        self.cache = None
        self.mask = self._padded([[1] * len(each.prompt) for each in batch])

    def prefill(self) -> _Logits:
        return _Logits(self._run(self._padded([each.prompt for each in self.batch])), list(range(len(self.batch))))

    def decode(self, live: list[int]) -> _Logits:
        is_live = self._padded([[int(row in live)] for row in range(len(self.batch))])
        self.mask = torch.cat([self.mask, is_live], dim=1)
        return _Logits(self._run(self._padded([each.ids[-1:] for each in self.batch])), live)

    def _padded(self, rows: Sequence[list[int]]) -> torch.Tensor:
        width = max(map(len, rows))
        return torch.tensor([[0] * (width - len(row)) + row for row in rows], device=self.model.device)

    def _run(self, ids: torch.Tensor) -> torch.Tensor:
        positions = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = self.model(
            input_ids=ids,
            attention_mask=self.mask,
            position_ids=positions,
            cache=self.cache,
            use_cache=True,
            logits_to_keep=1,
            **without_router_loss(self.model),
        )
        self.cache = output.cache
        return output.logits[:, -1]


def _goes_on(continuation: Continuation) -> bool:
    return len(continuation.ids) < continuation.budget and not continuation.finished(continuation.ids)


def _pick(
    logits: torch.Tensor, lines: list[int], temperatures: list[float], draws: list[float]
) -> tuple[list[int], list[float]]:
    """Each row's token, by inverting the cumulative distribution at its draw. Temperature 0 takes the likeliest."""
    tokens = [0] * len(lines)
    logprobs = [0.0] * len(lines)
    for temperature in set(temperatures):
        rows = [row for row in range(len(lines)) if temperatures[row] == temperature]
        chosen_lines = torch.tensor([lines[row] for row in rows], device=logits.device)
        log_softmax = (logits.float() / (temperature or 1.0)).log_softmax(-1)
        if temperature:
            # The draws of one line stand side by side, so that its distribution is not copied for each.
            places = defaultdict[int, Iterator[int]](itertools.count)
            columns = [next(places[lines[row]]) for row in rows]
            cumulative = log_softmax.exp().cumsum(-1)
            targets = cumulative.new_zeros(len(logits), max(columns) + 1)
            targets[chosen_lines, columns] = cumulative.new_tensor([draws[row] for row in rows])
            found = torch.searchsorted(cumulative, targets * cumulative[:, -1:])
            chosen = found[chosen_lines, columns].clamp(max=logits.shape[1] - 1)
        else:
            chosen = log_softmax.argmax(-1)[chosen_lines]
        for row, token, logprob in zip(rows, chosen.tolist(), log_softmax[chosen_lines, chosen].tolist(), strict=True):
            tokens[row] = token
            logprobs[row] = logprob
    return tokens, logprobs
