"""Sampling continuations of token ids, from the plain softmax and with a random stream for each sequence."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from peft import PeftModel
from transformers import PretrainedConfig, PreTrainedModel

from collabtrain.models.adapters import active_adapter
from collabtrain.models.likelihood import PromptAndReply, reply_logprobs
from collabtrain.models.merged import Forwards, merged_forwards, replaced_forwards
from collabtrain.models.precision import cpu_autocast, cpu_has_bf16
from collabtrain.models.sampler import Continuation
from collabtrain.models.tree import KeyValueStore, PrefixTree, new_tokens, tree_inputs, use_trees

CPU_CACHE_BYTES = 1 << 30
GPU_CACHE_SHARE = 0.4  # of the memory that is free when sampling starts


class ModelSampler:
    """The `Sampler` that draws tokens from a Transformers model in this process.

    Prefixes stay cached from call to call, across turns, seats and forks, so make a new one whenever the weights
    change. The model's `generation_config` has no effect.

    Args:
        model: A causal language model, with or without adapters.
        share_prefixes: Whether a prefix of several prompts is computed once. Architectures that cannot do that, and
            `False`, get padded batches, which draw the same tokens.
        cache_tokens: The most tokens whose keys and values are kept. By default, what fits 1 GiB on a CPU, or 40% of
            a GPU's free memory.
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
        self.adapter = adapter
        self.share_prefixes = share_prefixes and use_trees(model)
        self.cache_tokens = cache_tokens
        self.cpu_bf16 = cpu_bf16 and model.device.type == "cpu" and cpu_has_bf16()
        self.batch_rows = 128 if model.device.type == "cpu" else 512
        # One of several adapters is not merged, so that they all share one copy of the base model.
        self._merged: Forwards | None = {} if adapter else None
        self._tree = PrefixTree()
        self._store: KeyValueStore | None = None

    def sample(self, continuations: Sequence[Continuation]) -> None:
        """Draws from the plain softmax, with a random stream for each continuation.

        Args:
            continuations: The requests. Each is filled in place until it is finished or its budget is spent.
        """
        with self._inferring():
            for batch in self._batches(sorted(continuations, key=lambda continuation: continuation.prompt)):
                self._decode(batch)

    def reply_logprobs(self, pairs: Sequence[PromptAndReply], temperature: float) -> list[list[float]]:
        """How likely given replies are. What is computed for them stays cached for sampling, and the other way round.

        Args:
            pairs: The token ids of each prompt and of its reply.
            temperature: Divides the logits.

        Returns:
            For each pair, the log-probability of each token of the reply.
        """
        with self._inferring():
            if not self.share_prefixes:
                return reply_logprobs(self.model, pairs, temperature, tree=False)
            replies = [Continuation(prompt, len(reply), temperature, 0, bool, ids=reply) for prompt, reply in pairs]
            for batch in self._batches(sorted(replies, key=lambda reply: reply.prompt)):
                self._score(batch)
        return [reply.logprobs for reply in replies]

    @contextmanager
    def _inferring(self) -> Iterator[None]:
        was_training = self.model.training
        self.model.eval()
        try:
            with torch.no_grad():
                self._merged = merged_forwards(self.model, self.cpu_bf16) if self._merged is None else self._merged
                with (
                    replaced_forwards(self._merged),
                    active_adapter(self.model, self.adapter),
                    cpu_autocast(self.cpu_bf16),
                ):
                    yield
        finally:
            self.model.train(was_training)

    def _capacity(self) -> int:
        if self._store is not None:
            return self._store.capacity
        if self.cache_tokens:
            return self.cache_tokens
        device = self.model.device
        room = GPU_CACHE_SHARE * _free_gpu_bytes(device) if device.type == "cuda" else CPU_CACHE_BYTES
        values = sum(map(_cached_values, self.model.config.get_text_config().per_layer_config))
        return min(1 << 20, int(room) // (values * self.model.dtype.itemsize))

    def _batches(self, continuations: Sequence[Continuation]) -> Iterator[list[Continuation]]:
        """Batches whose tokens fit an empty cache."""
        capacity = self._capacity()
        prompts = [continuation.prompt for continuation in continuations]
        costs = new_tokens(prompts) if self.share_prefixes else list(map(len, prompts))
        batch: list[Continuation] = []
        tokens = 0
        for continuation, cost in zip(continuations, costs, strict=True):
            if batch and (tokens + cost + continuation.budget > capacity or len(batch) == self.batch_rows):
                yield batch
                batch = []
                tokens = 0
            tokens += (cost if batch else len(continuation.prompt)) + continuation.budget
            batch.append(continuation)
        if batch:
            yield batch

    def _decode(self, batch: Sequence[Continuation]) -> None:
        streams = [np.random.default_rng(continuation.seed) for continuation in batch]
        next_logits = self._tree_steps(batch) if self.share_prefixes else self._padded_steps(batch)
        live = list(range(len(batch)))
        while live:
            logits, line_of_row = next_logits(live)
            draws = [streams[row].random() for row in live]
            tokens, logprobs = _pick(logits, line_of_row, [batch[row].temperature for row in live], draws)
            for row, token, logprob in zip(live, tokens, logprobs, strict=True):
                batch[row].ids.append(token)
                batch[row].logprobs.append(logprob)
            live = [
                row
                for row in live
                if len(batch[row].ids) < batch[row].budget and not batch[row].finished(batch[row].ids)
            ]

    def _score(self, batch: Sequence[Continuation]) -> None:
        known, paths = self._enter(batch)
        places: dict[int, tuple[int, int]] = {}
        for row, (reply, path) in enumerate(zip(batch, paths, strict=True)):
            self._tree.extend(path, reply.ids[:-1])
            for position in range(min(len(reply.prompt) - 1, int(np.searchsorted(path, known))), len(path)):
                places.setdefault(path[position], (row, position))
        before = [path[len(reply.prompt) - 1 :] for reply, path in zip(batch, paths, strict=True)]
        drawn = defaultdict(set)
        for reply, nodes in zip(batch, before, strict=True):
            for node, token in zip(nodes, reply.ids, strict=True):
                drawn[node].add(token)
        logprobs: dict[tuple[int, int], float] = {}
        for nodes, logits in self._compute(dict(sorted(places.items())), paths, drawn):
            log_softmax = (logits.float() / batch[0].temperature).log_softmax(-1)
            cells = [(line, token) for line, node in enumerate(nodes) for token in drawn[node]]
            values = log_softmax[[line for line, _ in cells], [token for _, token in cells]].tolist()
            logprobs |= {(nodes[line], token): value for (line, token), value in zip(cells, values, strict=True)}
        for reply, nodes in zip(batch, before, strict=True):
            reply.logprobs = [logprobs[cell] for cell in zip(nodes, reply.ids, strict=True)]

    def _enter(self, batch: Sequence[Continuation]) -> tuple[int, list[list[int]]]:
        """Makes room for a batch. Returns the number of nodes already computed, and each prompt's path."""
        known = len(self._tree)
        paths = [self._tree.extend([], continuation.prompt) for continuation in batch]
        needed = len(self._tree) + sum(continuation.budget for continuation in batch)
        if known and self._store and needed > self._store.capacity:
            self._tree = PrefixTree()  # the cache is full, so start it afresh
            return self._enter(batch)
        if self._store is None or needed > self._store.capacity:  # one sequence may be longer than the bound
            self._store = KeyValueStore(max(self._capacity(), needed))
        return known, paths

    def _tree_steps(self, batch: Sequence[Continuation]) -> Callable[[list[int]], tuple[torch.Tensor, list[int]]]:
        known, paths = self._enter(batch)

        def step(live: list[int]) -> tuple[torch.Tensor, list[int]]:
            nonlocal known
            places: dict[int, tuple[int, int]] = {}
            for row in live:
                path = self._tree.extend(paths[row], batch[row].ids[-1:])
                # The last node is computed even if it is cached, for its logits.
                first = min(len(path) - 1, int(np.searchsorted(path, known))) if not batch[row].ids else len(path) - 1
                for position in range(first, len(path)):
                    places.setdefault(path[position], (row, position))
            known = len(self._tree)
            ends = {paths[row][-1] for row in live}
            lines = {node: line for line, node in enumerate(node for node in places if node in ends)}
            logits = torch.cat([part for _, part in self._compute(places, paths, ends)])
            return logits, [lines[paths[row][-1]] for row in live]

        return step

    def _compute(
        self, places: dict[int, tuple[int, int]], paths: list[list[int]], ends: Container[int]
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Caches the nodes at `places`, ancestors first. For each pass, gives those among `ends` and their logits."""
        nodes = list(places)
        chunk = 8 * self.batch_rows
        device = self.model.device
        for start in range(0, len(nodes), chunk):
            part = nodes[start : start + chunk]
            inputs = tree_inputs(self._tree, [places[node] for node in part], paths, device, self._store)
            kept = [index for index, node in enumerate(part) if node in ends]
            logits = self.model(**inputs, logits_to_keep=torch.tensor(kept, dtype=torch.long, device=device)).logits
            yield [part[index] for index in kept], logits[0]

    def _padded_steps(self, batch: Sequence[Continuation]) -> Callable[[list[int]], tuple[torch.Tensor, list[int]]]:
        width = max(len(continuation.prompt) for continuation in batch)
        device = self.model.device
        ids = torch.tensor(
            [[0] * (width - len(continuation.prompt)) + continuation.prompt for continuation in batch], device=device
        )
        mask = torch.tensor(
            [[0] * (width - len(continuation.prompt)) + [1] * len(continuation.prompt) for continuation in batch],
            device=device,
        )
        cache = None

        def step(live: list[int]) -> tuple[torch.Tensor, list[int]]:
            nonlocal ids, mask, cache
            if cache is not None:  # finished rows stay in the batch, since not every cache can drop them
                ids = torch.tensor([continuation.ids[-1:] for continuation in batch], device=device)
                mask = torch.cat(
                    [mask, torch.tensor([[int(row in live)] for row in range(len(batch))], device=device)], 1
                )
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            output = self.model(
                input_ids=ids,
                attention_mask=mask,
                position_ids=positions,
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            cache = output.cache
            return output.logits[:, -1], live

        return step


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
            cumulative = log_softmax.exp().cumsum(-1)[chosen_lines]
            targets = cumulative.new_tensor([[draws[row]] for row in rows]) * cumulative[:, -1:]
            chosen = torch.searchsorted(cumulative, targets)[:, 0].clamp(max=logits.shape[1] - 1)
        else:
            chosen = log_softmax.argmax(-1)[chosen_lines]
        for row, token, logprob in zip(rows, chosen.tolist(), log_softmax[chosen_lines, chosen].tolist(), strict=True):
            tokens[row] = token
            logprobs[row] = logprob
    return tokens, logprobs


def _cached_values(layer: PretrainedConfig) -> int:
    """The size of one token's key and value in a layer. Gemma 4's layers differ in it."""
    heads = getattr(layer, "num_key_value_heads", None) or layer.num_attention_heads
    dim = getattr(layer, "head_dim", None) or layer.hidden_size // layer.num_attention_heads
    return 2 * heads * dim


def _free_gpu_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
