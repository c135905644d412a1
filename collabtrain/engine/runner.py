"""A model run without gradients: its fast layers, its prefix cache, and what fits one batch."""

import functools
import weakref
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from peft import PeftModel
from transformers import PretrainedConfig, PreTrainedModel

from collabtrain.engine.batching import batches
from collabtrain.engine.cache import PrefixCache
from collabtrain.engine.fused import inference_forwards
from collabtrain.engine.linears import Forwards, replaced_forwards
from collabtrain.engine.tree import last_mlp_only_at, tree_inputs, use_trees
from collabtrain.models.adapters import active_adapter
from collabtrain.models.precision import cpu_autocast, cpu_has_bf16

CPU_CACHE_BYTES = 1 << 30
GPU_CACHE_SHARE = 0.4  # of the free memory, for all the caches of a device together
COPY_ROWS = 512  # copies of a prompt cost nothing until they draw differently, so a batch with them may be this large


@dataclass
class Paths:
    """A batch's sequences, as nodes of the cache's tree."""

    nodes: list[list[int]]  # by row and position
    cached: int  # the nodes numbered below this have been computed


class ModelRunner:
    """Sampling and scoring share one, and so its cache. The arguments are those of `ModelSampler`."""

    _alive: ClassVar[weakref.WeakSet["ModelRunner"]] = weakref.WeakSet()

    def __init__(
        self,
        model: PreTrainedModel | PeftModel,
        share_prefixes: bool = True,
        cache_tokens: int | None = None,
        adapter: str | None = None,
        cpu_bf16: bool = False,
    ) -> None:
        on_cpu = model.device.type == "cpu"
        self.model = model
        self.adapter = adapter
        self.share_prefixes = share_prefixes and use_trees(model)
        self.cache_tokens = cache_tokens
        self.cpu_bf16 = cpu_bf16 and on_cpu and cpu_has_bf16()
        self.batch_rows = 128 if on_cpu else 512
        self.prefill_tokens = 8192 if on_cpu else 32768  # of a padded batch
        self._alive.add(self)

    @functools.cached_property
    def cache(self) -> PrefixCache:
        return PrefixCache(self.cache_tokens or self._tokens_that_fit())

    @contextmanager
    def inferring(self) -> Iterator[None]:
        was_training = self.model.training
        self.model.eval()
        try:
            with (
                torch.no_grad(),
                active_adapter(self.model, self.adapter),
                replaced_forwards(self._forwards),
                cpu_autocast(self.cpu_bf16),
            ):
                yield
        finally:
            self.model.train(was_training)

    def batches(self, prompts: Sequence[list[int]], budgets: Sequence[int]) -> list[list[int]]:
        """The prompts' indices, in batches that fit an empty cache with that many tokens after each."""
        capacity = self.cache.capacity
        if self.share_prefixes:
            return batches(prompts, True, capacity, max(self.batch_rows, COPY_ROWS), self.batch_rows, budgets)
        longest = max(map(len, prompts), default=1) + max(budgets, default=0)
        return batches(prompts, False, self.prefill_tokens, min(self.batch_rows, capacity // longest))

    def enter(self, prompts: Sequence[list[int]], budgets: Sequence[int]) -> Paths:
        """Makes room in the cache for a batch."""
        cached, nodes = self.cache.enter(prompts, sum(budgets))
        return Paths(nodes, cached)

    def prefill(
        self, paths: Paths, prompt_lengths: Sequence[int], wanted: Container[int]
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Caches the paths. For each pass, gives the `wanted` nodes among those that it computed, and their logits.

        From a prompt's last node on, a path is computed even if it is cached, since logits are not kept.
        """
        places: dict[int, tuple[int, int]] = {}  # a row and a position for each node
        for row, (path, prompt_length) in enumerate(zip(paths.nodes, prompt_lengths, strict=True)):
            first_new = int(np.searchsorted(path, paths.cached))
            for position in range(min(prompt_length - 1, first_new), len(path)):
                places.setdefault(path[position], (row, position))

        nodes = list(places)  # ancestors first, and a path's nodes together
        chunk = 8 * self.batch_rows
        device = self.model.device
        for start in range(0, len(nodes), chunk):
            part = nodes[start : start + chunk]
            inputs = tree_inputs(self.cache.tree, [places[node] for node in part], paths.nodes, device, self.cache)
            kept = [index for index, node in enumerate(part) if node in wanted]
            lines = torch.tensor(kept, dtype=torch.long, device=device)
            with last_mlp_only_at(self.model, lines):
                logits = self.model(**inputs, logits_to_keep=lines).logits
            yield [part[index] for index in kept], logits[0]

    @functools.cached_property
    def _forwards(self) -> Forwards:
        return inference_forwards(self.model, self.cpu_bf16, may_merge=not self.adapter)

    def _tokens_that_fit(self) -> int:
        device = self.model.device
        room: float = CPU_CACHE_BYTES
        if device.type == "cuda":
            room = GPU_CACHE_SHARE * _free_gpu_bytes(device) / sum(each.model.device == device for each in self._alive)
        dtype = torch.bfloat16 if self.cpu_bf16 else self.model.dtype
        return min(1 << 20, int(room) // (cached_values(self.model.config) * dtype.itemsize))


def cached_values(config: PretrainedConfig) -> int:
    """The size of one token's keys and values."""
    return sum(map(_cached_values, config.get_text_config().per_layer_config))


def _cached_values(layer: PretrainedConfig) -> int:
    """The size of one token's key and value in a layer. Gemma 4's layers differ in it."""
    heads = getattr(layer, "num_key_value_heads", None) or layer.num_attention_heads
    dim = getattr(layer, "head_dim", None) or layer.hidden_size // layer.num_attention_heads
    return 2 * heads * dim


def _free_gpu_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
