"""The keys and values of a prefix tree's nodes, within a bound. The leaves that were used longest ago go first."""

import math
import mmap
from collections.abc import Sequence

import numpy as np
import torch

from collabtrain.engine.prefixes import PrefixTree
from collabtrain.processes import release_freed_memory

SPARE = 1 / 16  # of the capacity, freed beyond the need, since every eviction moves all that stays
LARGE = 16384  # nodes, which take far longer to compute than freed memory takes to get back


class PrefixCache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.tree = PrefixTree()
        self._layers: dict[int, torch.Tensor] = {}
        self._used = np.zeros(capacity, np.int64)  # when each node last was, which is never after its ancestors
        self._clock = 0
        self._is_large = False

    def enter(self, prompts: Sequence[Sequence[int]], reserved: int) -> tuple[int, list[list[int]]]:
        """Makes room for prompts and `reserved` further nodes. Returns how many nodes are computed, and the paths."""
        known = len(self.tree)
        paths = [self.tree.extend([], prompt) for prompt in prompts]
        if len(self.tree) + reserved > self.capacity:
            known = self._evict(known, np.unique(np.concatenate(paths)), reserved)
            paths = [self.tree.extend([], prompt) for prompt in prompts]
        if not self._is_large and len(self.tree) + reserved > LARGE:
            self._is_large = True
            release_freed_memory()  # or this would come on top of what the last update left behind
        return known, paths

    def touch(self, paths: Sequence[Sequence[int]]) -> None:
        """Marks paths as just used."""
        self._clock += 1
        for path in paths:
            self._used[path] = self._clock

    def update(self, layer: int, nodes: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        """Stores these nodes' states, and gives those of all."""
        store = self._layers[layer] if layer in self._layers else states[:0]
        if store.shape[0] < len(self.tree):  # it grows with the data, since most steps need a fraction of the bound
            store = self._layers[layer] = self._grown(store)
        return store.index_copy_(0, nodes, states)

    def _grown(self, store: torch.Tensor) -> torch.Tensor:
        if store.is_cpu:  # room is free there until it is written to
            grown = _off_heap(min(self.capacity, 16 * len(self.tree)), store)
        else:
            grown = store.new_empty(min(self.capacity, 2 * len(self.tree)), *store.shape[1:])
        grown[: len(store)] = store
        return grown

    def _evict(self, known: int, needed: np.ndarray, reserved: int) -> int:
        if len(needed) + reserved > self.capacity:  # one sequence may be longer than the bound
            self.capacity = len(needed) + reserved
            self.tree, self._layers, self._used = PrefixTree(), {}, np.zeros(self.capacity, np.int64)
            return 0
        others = np.setdiff1d(np.arange(known), needed, assume_unique=True)
        room = max(0, int(self.capacity * (1 - SPARE)) - len(needed) - reserved)
        recent = others[np.argsort(-self._used[others], kind="stable")[:room]]
        kept = np.union1d(recent, needed[needed < known])
        self.tree.keep(kept.tolist())
        self._used[: len(kept)] = self._used[kept]
        self._used[len(kept) :] = 0  # a draft that was not drawn is never marked
        for store in self._layers.values():
            store[: len(kept)] = store[torch.as_tensor(kept, device=store.device)]
        return len(kept)


def _off_heap(length: int, like: torch.Tensor) -> torch.Tensor:
    """A store whose pages go back to the system with it. The heap's gaps are too small for one, so it would grow."""
    shape = (length, *like.shape[1:])
    pages = mmap.mmap(-1, math.prod(shape) * like.itemsize, access=mmap.ACCESS_COPY)
    return torch.frombuffer(pages, dtype=like.dtype).view(shape)
