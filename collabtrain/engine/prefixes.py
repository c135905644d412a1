"""Numbering the distinct prefixes of token sequences."""

import itertools
from collections.abc import Sequence

import numpy as np


class PrefixTree:
    """Numbers every distinct prefix in order of first sight, so a node's number is above its ancestors'."""

    def __init__(self) -> None:
        self._children: dict[tuple[int, int], int] = {}
        self.tokens: list[int] = []

    def __len__(self) -> int:
        return len(self.tokens)

    def extend(self, path: list[int], tokens: Sequence[int]) -> list[int]:
        """Appends the nodes of `tokens` to a path from the root, and returns it."""
        node = path[-1] if path else -1
        for token in tokens:
            node = self._children.setdefault((node, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
            path.append(node)
        return path

    def keep(self, nodes: Sequence[int]) -> None:
        """Drops all others, and numbers these anew. They must be in order, and include their ancestors."""
        numbers = {node: number for number, node in enumerate(nodes)} | {-1: -1}
        self._children = {
            (numbers[parent], token): numbers[node]
            for (parent, token), node in self._children.items()
            if node in numbers
        }
        self.tokens = [self.tokens[node] for node in nodes]


def new_tokens(sequences: Sequence[Sequence[int]]) -> list[int]:
    """For sorted sequences, how many nodes each adds to the tree of those before it."""
    pairs = itertools.pairwise([(), *sequences])
    return [len(this) - _shared_length(last, this) for last, this in pairs]


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.asarray(first[:length]) != np.asarray(second[:length]))
    return int(differences[0]) if len(differences) else length
