"""The one batcher, for sampling, scoring and training."""

from collections.abc import Sequence

from collabtrain.engine.prefixes import new_tokens


def batches(
    sequences: Sequence[list[int]],
    tree: bool,
    max_tokens: int,
    max_rows: int,
    max_distinct: int | None = None,
    reserved: Sequence[int] | None = None,
) -> list[list[int]]:
    """The sequences' indices, in batches. A sequence that is over the limits by itself gets a batch of its own.

    In a `tree`, sequences that share a prefix go together, and a shared token counts once. `reserved` is further room
    for each, and `max_distinct` bounds those that differ. Otherwise like lengths go together, and padding counts.
    """
    order = sorted(range(len(sequences)), key=lambda index: sequences[index] if tree else [len(sequences[index])])
    reserved = reserved or [0] * len(sequences)
    max_distinct = max_distinct or max_rows
    found: list[list[int]] = []
    batch: list[int] = []
    tokens = distinct = 0
    for index, unshared in zip(order, new_tokens([sequences[index] for index in order]), strict=True):
        length = len(sequences[index])
        if tree:
            tokens += unshared + reserved[index]
        else:
            tokens = length * (len(batch) + 1)
        if unshared or not tree:
            distinct += 1
        if batch and tokens <= max_tokens and distinct <= max_distinct and len(batch) < max_rows:
            batch.append(index)
        else:
            batch = [index]
            found.append(batch)
            tokens = length + reserved[index]
            distinct = 1
    return found
