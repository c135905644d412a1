"""Guessing how a text goes on, from the text itself: messages quote their prompts."""

from collections.abc import Sequence

import numpy as np

SHORTEST_MATCH = 2
LONGEST_MATCH = 8


def draft(ids: Sequence[int], most: int) -> list[int]:
    """What followed the longest ending of `ids` that also stands earlier. A longer match earns a longer guess."""
    tokens = np.asarray(ids)
    ends = np.flatnonzero(tokens[:-1] == tokens[-1])
    matched = 1
    while matched < min(LONGEST_MATCH, len(ids)):
        longer = ends[(ends >= matched) & (tokens[ends - matched] == tokens[-1 - matched])]
        if not len(longer):
            break
        ends = longer
        matched += 1
    if matched < SHORTEST_MATCH:
        return []
    return tokens[ends[-1] + 1 :][: min(most, matched)].tolist()
