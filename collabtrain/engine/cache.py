"""The keys and values of a prefix tree's nodes, within a bound. The leaves that were used longest ago go first."""

from collections.abc import Sequence

import numpy as np
import torch

from collabtrain.engine.prefixes import PrefixTree

SPARE = 1 / 16  # of the capacity, freed beyond the need, since every eviction moves all that stays


class PrefixCache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.tree = PrefixTree()
        self._layers: dict[int, list[torch.Tensor]] = {}
        self._used = np.zeros(capacity, np.int64)  # when each node last was, which is never after its ancestors
        self._clock = 0

    def enter(self, prompts: Sequence[Sequence[int]], reserved: int) -> tuple[int, list[list[int]]]:
        """Makes room for prompts and `reserved` further nodes. Returns how many nodes are computed, and the paths."""
        known = len(self.tree)
        paths = [self.tree.extend([], prompt) for prompt in prompts]
        if len(self.tree) + reserved > self.capacity:
            known = self._evict(known, np.unique(np.concatenate(paths)), reserved)
            paths = [self.tree.extend([], prompt) for prompt in prompts]
        return known, paths

    def touch(self, paths: Sequence[Sequence[int]]) -> None:
        """Marks paths as just used."""
        self._clock += 1
        for path in paths:
            self._used[path] = self._clock

    def update(self, layer: int, nodes: torch.Tensor, *states: torch.Tensor) -> list[torch.Tensor]:
        stores = self._layers.get(layer) or [state[:0] for state in states]
        if len(stores[0]) < len(self.tree):  # it grows with the data, since most steps need a fraction of the bound
            stores = self._layers[layer] = [_grown(store, min(self.capacity, 2 * len(self.tree))) for store in stores]
        return [store.index_copy_(0, nodes, state) for store, state in zip(stores, states, strict=True)]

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
        for stores in self._layers.values():
            for store in stores:
                store[: len(kept)] = store[torch.as_tensor(kept, device=store.device)]
        return len(kept)


def _grown(store: torch.Tensor, length: int) -> torch.Tensor:
    grown = store.new_empty(length, *store.shape[1:])
    grown[: len(store)] = store
    return grown
