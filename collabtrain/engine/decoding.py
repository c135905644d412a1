"""Sampling continuations of token ids, from the plain softmax and with a random stream for each sequence."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from peft import PeftModel
from transformers import PreTrainedModel

from collabtrain.engine.drafts import draft
from collabtrain.engine.logprobs import without_router_loss
from collabtrain.engine.runner import ModelRunner
from collabtrain.engine.sampler import Continuation
from collabtrain.engine.scorer import reply_logprobs
from collabtrain.engine.tree import leaf_inputs

DRAFTING_PASS = 64  # drafts fill a pass up to this many tokens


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
        live = set(range(len(batch)))
        logits = decoder.prefill()
        while True:
            rows = list(logits.lines)
            draws = [streams[row].random() for row in rows]
            temperatures = [batch[row].temperature for row in rows]
            tokens, logprobs = _pick(logits.values, list(logits.lines.values()), temperatures, draws)
            for row, token, logprob in zip(rows, tokens, logprobs, strict=True):
                batch[row].ids.append(token)
                batch[row].logprobs.append(logprob)
            live -= {row for row in rows if not _goes_on(batch[row])}
            if not live:
                break
            logits = decoder.decode(sorted(live))
        if isinstance(decoder, _TreeDecoder):
            self.runner.cache.touch(decoder.paths.nodes)


class _Logits(NamedTuple):
    values: torch.Tensor  # (lines, vocabulary)
    lines: dict[int, int]  # of each row that is to draw; rows that have drawn alike share one


class _TreeDecoder:
    """A batch's next logits, from the prefix cache.

    A pass with few rows costs little more with further tokens, so it also computes each row's draft. A row that then
    draws the draft's token finds its next logits ready. A draft never enters a draw, so it changes no sample.
    """

    def __init__(self, runner: ModelRunner, batch: Sequence[Continuation]) -> None:
        self.runner = runner
        self.batch = batch
        self.paths = runner.enter([each.prompt for each in batch], [each.budget for each in batch])
        width = max(len(each.prompt) + each.budget for each in batch)
        self.table = np.array([path + [-1] * (width - len(path)) for path in self.paths.nodes])  # the paths again
        self.values = torch.empty(0)  # the last pass's logits
        self.line_of: dict[int, int] = {}  # by node

    def prefill(self) -> _Logits:
        ends = [path[-1] for path in self.paths.nodes]
        passes = list(self.runner.prefill(self.paths, list(map(len, self.paths.nodes)), set(ends)))
        computed = [node for nodes, _ in passes for node in nodes]
        line_of = {node: line for line, node in enumerate(computed)}
        lines = {row: line_of[node] for row, node in enumerate(ends)}
        return _Logits(torch.cat([logits for _, logits in passes]), lines)

    def decode(self, live: list[int]) -> _Logits:
        tree = self.runner.cache.tree
        leaves = {}
        for row in live:
            path, each = self.paths.nodes[row], self.batch[row]
            leaves[row] = tree.extend(path, each.ids[len(path) - len(each.prompt) :])[-1]
            self.table[row, len(path) - 1] = leaves[row]
        if self.line_of.keys().isdisjoint(leaves.values()):
            self._run(list({leaf: row for row, leaf in leaves.items()}.values()), live)
        return _Logits(self.values, {row: self.line_of[leaf] for row, leaf in leaves.items() if leaf in self.line_of})

    def _run(self, distinct: list[int], live: list[int]) -> None:
        cache = self.runner.cache
        promised = sum(self.batch[row].budget - len(self.batch[row].ids) for row in live)
        spare = min(DRAFTING_PASS - len(distinct), cache.capacity - len(cache.tree) - promised)
        paths = {}  # by the node that each ends in
        for row in distinct:
            each, line = self.batch[row], self.table[row]
            length = len(self.paths.nodes[row])
            paths[int(line[length - 1])] = line
            most = min(spare // len(distinct), each.budget - len(each.ids) - 1)
            drafted = draft(each.prompt + each.ids, most) if most > 0 else []
            for place, node in enumerate(cache.tree.extend(self.paths.nodes[row][-1:], drafted)[1:], length):
                line = paths[node] = line.copy()
                line[place] = node
        tensor = functools.partial(torch.as_tensor, device=self.runner.model.device)
        tokens = tensor([cache.tree.tokens[node] for node in paths])
        self.values = self.runner.model(**leaf_inputs(tokens, tensor(np.stack(list(paths.values()))), cache)).logits[0]
        self.line_of = {node: line for line, node in enumerate(paths)}


class _PaddedDecoder:
    """A batch's next logits, from the model's own cache. Finished rows stay, since not every cache can drop them."""

    def __init__(self, model: PreTrainedModel | PeftModel, batch: Sequence[Continuation]) -> None:
        self.model = model
        self.batch = batch
        self.cache = None
        self.mask = self._padded([[1] * len(each.prompt) for each in batch])

    def prefill(self) -> _Logits:
        logits = self._run(self._padded([each.prompt for each in self.batch]))
        return _Logits(logits, {row: row for row in range(len(self.batch))})

    def decode(self, live: list[int]) -> _Logits:
        is_live = self._padded([[int(row in live)] for row in range(len(self.batch))])
        self.mask = torch.cat([self.mask, is_live], dim=1)
        return _Logits(self._run(self._padded([each.ids[-1:] for each in self.batch])), {row: row for row in live})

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
        used, chosen_lines = torch.tensor([lines[row] for row in rows], device=logits.device).unique(
            return_inverse=True
        )
        scaled = logits[used] if len(used) < len(logits) else logits
        if temperature not in (0, 1):
            scaled = scaled.float() / temperature
        probabilities = scaled.softmax(-1, dtype=torch.float32)
        if temperature:
            # The draws of one line stand side by side, so that its distribution is not copied for each.
            places = defaultdict[int, Iterator[int]](itertools.count)
            columns = [next(places[lines[row]]) for row in rows]
            cumulative = probabilities.cumsum(-1)
            targets = cumulative.new_zeros(len(used), max(columns) + 1)
            targets[chosen_lines, columns] = cumulative.new_tensor([draws[row] for row in rows])
            found = torch.searchsorted(cumulative, targets * cumulative[:, -1:])
            chosen = found[chosen_lines, columns].clamp(max=logits.shape[1] - 1)
        else:
            chosen = probabilities.max(-1).indices[chosen_lines]
        of_chosen = probabilities[chosen_lines, chosen].log()
        for row, token, logprob in zip(rows, chosen.tolist(), of_chosen.tolist(), strict=True):
            tokens[row] = token
            logprobs[row] = logprob
    return tokens, logprobs
