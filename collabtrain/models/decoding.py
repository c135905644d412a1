"""Sampling continuations of token ids, from the plain softmax and with a random stream for each sequence."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from peft import PeftModel
from transformers import PretrainedConfig, PreTrainedModel

from collabtrain.models.adapters import active_adapter
from collabtrain.models.cache import PrefixCache
from collabtrain.models.likelihood import PromptAndReply, reply_logprobs
from collabtrain.models.merged import Forwards, lean_forwards, packed_forwards, replaced_forwards
from collabtrain.models.precision import cpu_autocast, cpu_has_bf16
from collabtrain.models.prefixes import new_tokens
from collabtrain.models.sampler import Continuation
from collabtrain.models.scoring import without_router_loss
from collabtrain.models.tree import leaf_inputs, tree_inputs, use_trees

CPU_CACHE_BYTES = 1 << 30
GPU_CACHE_SHARE = 0.4  # of the memory that is free when sampling starts
COPY_ROWS = 512  # copies of a prompt cost nothing until they draw differently, so a batch with them may be this large

_NextLogits = Callable[[list[int]], tuple[torch.Tensor, list[int]]]  # live rows -> logits, and each row's line in them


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
        self.prefill_tokens = 8192 if model.device.type == "cpu" else 32768  # of a padded batch
        self._forwards: Forwards | None = None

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
            with torch.no_grad(), active_adapter(self.model, self.adapter):
                if self._forwards is None:
                    # One of several adapters is not packed, so that they all share one copy of the base model.
                    packed = {} if self.adapter else packed_forwards(self.model, self.cpu_bf16)
                    self._forwards = packed or lean_forwards(self.model)
                with replaced_forwards(self._forwards), cpu_autocast(self.cpu_bf16):
                    yield
        finally:
            self.model.train(was_training)

    @functools.cached_property
    def _cache(self) -> PrefixCache:
        return PrefixCache(self._capacity())

    @property
    def cache_room(self) -> int | None:
        """The tokens that stay cached from one call to the next."""
        return self._cache.capacity if self.share_prefixes else None

    def _capacity(self) -> int:
        if self.cache_tokens:
            return self.cache_tokens
        device = self.model.device
        room = GPU_CACHE_SHARE * _free_gpu_bytes(device) if device.type == "cuda" else CPU_CACHE_BYTES
        values = sum(map(_cached_values, self.model.config.get_text_config().per_layer_config))
        return min(1 << 20, int(room) // (values * self.model.dtype.itemsize))

    def _batches(self, continuations: Sequence[Continuation]) -> Iterator[list[Continuation]]:
        """Batches whose tokens fit an empty cache."""
        capacity = self._cache.capacity
        prompts = [continuation.prompt for continuation in continuations]
        costs = new_tokens(prompts) if self.share_prefixes else list(map(len, prompts))
        batch: list[Continuation] = []
        tokens = width = distinct = 0
        for continuation, cost in zip(continuations, costs, strict=True):
            width = max(width, len(continuation.prompt))
            too_wide = not self.share_prefixes and width * (len(batch) + 1) > self.prefill_tokens
            full = distinct + bool(cost) > self.batch_rows or len(batch) >= max(self.batch_rows, COPY_ROWS)
            if batch and (tokens + cost + continuation.budget > capacity or full or too_wide):
                yield batch
                batch = []
                tokens, width, distinct = 0, len(continuation.prompt), 0
            distinct += bool(cost) or not batch
            tokens += (cost if batch else len(continuation.prompt)) + continuation.budget
            batch.append(continuation)
        if batch:
            yield batch

    def _decode(self, batch: Sequence[Continuation]) -> None:
        streams = [np.random.default_rng(continuation.seed) for continuation in batch]
        known, paths = self._enter(batch) if self.share_prefixes else (0, [])
        next_logits = self._tree_steps(batch, known, paths) if self.share_prefixes else self._padded_steps(batch)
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
        self._cache.touch(paths)

    def _score(self, batch: Sequence[Continuation]) -> None:
        known, paths = self._enter(batch)
        places: dict[int, tuple[int, int]] = {}
        for row, (reply, path) in enumerate(zip(batch, paths, strict=True)):
            self._cache.tree.extend(path, reply.ids[:-1])
            for position in range(min(len(reply.prompt) - 1, int(np.searchsorted(path, known))), len(path)):
                places.setdefault(path[position], (row, position))
        self._cache.touch(paths)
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
        prompts = [continuation.prompt for continuation in batch]
        return self._cache.enter(prompts, sum(continuation.budget for continuation in batch))

    def _tree_steps(self, batch: Sequence[Continuation], known: int, paths: list[list[int]]) -> _NextLogits:
        device = self.model.device
        width = max(len(continuation.prompt) + continuation.budget for continuation in batch)
        table = torch.tensor([path + [-1] * (width - len(path)) for path in paths], device=device)

        def prefill() -> tuple[torch.Tensor, list[int]]:
            places: dict[int, tuple[int, int]] = {}
            for row, path in enumerate(paths):
                # The last node is computed even if it is cached, for its logits.
                for position in range(min(len(path) - 1, int(np.searchsorted(path, known))), len(path)):
                    places.setdefault(path[position], (row, position))
            nodes, logits = zip(*self._compute(places, paths, {path[-1] for path in paths}), strict=True)
            lines = {node: line for line, node in enumerate(itertools.chain(*nodes))}
            return torch.cat(logits), [lines[path[-1]] for path in paths]

        def step(live: list[int]) -> tuple[torch.Tensor, list[int]]:
            if not batch[live[0]].ids:
                return prefill()
            leaves = [self._cache.tree.extend(paths[row], batch[row].ids[-1:])[-1] for row in live]
            rows, columns, nodes = torch.tensor([live, [len(paths[row]) - 1 for row in live], leaves], device=device)
            table[rows, columns] = nodes
            row_of = dict(zip(leaves, live, strict=True))  # rows that have drawn alike are computed once
            rows, tokens = torch.tensor([[row, batch[row].ids[-1]] for row in row_of.values()], device=device).T
            lines = {leaf: line for line, leaf in enumerate(row_of)}
            return self.model(**leaf_inputs(tokens, table[rows], self._cache)).logits[0], [
                lines[leaf] for leaf in leaves
            ]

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
            inputs = tree_inputs(self._cache.tree, [places[node] for node in part], paths, device, self._cache)
            kept = [index for index, node in enumerate(part) if node in ends]
            logits = self.model(**inputs, logits_to_keep=torch.tensor(kept, dtype=torch.long, device=device)).logits
            yield [part[index] for index in kept], logits[0]

    def _padded_steps(self, batch: Sequence[Continuation]) -> _NextLogits:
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
                **without_router_loss(self.model),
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


def _cached_values(layer: PretrainedConfig) -> int:
    """The size of one token's key and value in a layer. Gemma 4's layers differ in it."""
    heads = getattr(layer, "num_key_value_heads", None) or layer.num_attention_heads
    dim = getattr(layer, "head_dim", None) or layer.hidden_size // layer.num_attention_heads
    return 2 * heads * dim


def _free_gpu_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
