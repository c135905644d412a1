"""Turning messages and their advantages into rows, for reinforcement learning and the warm start alike."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from collabtrain.episode import Tokens
from collabtrain.rl.types import Row, ScoredTurns, Source

Advantage = float | Sequence[float]  # of a message: one for all its tokens, or one for each


def sample_rows(sample: ScoredTurns, advantages: Sequence[Advantage]) -> list[Row]:
    """`advantages` has an entry for each of the sample's messages."""
    tokens = [message.tokens for message in sample.messages if message.tokens]
    return to_rows(zip(tokens, advantages, strict=True), sample.episode.weight, sample.seat, sample.source)


def to_rows(
    messages: Iterable[tuple[Tokens, Advantage]], weight: int = 1, seat: int = 0, source: Source = "policy"
) -> list[Row]:
    """One seat's messages. One whose prompt does not extend the row so far opens a new row."""
    rows: list[Row] = []
    for tokens, advantage in messages:
        if not rows or tokens.prompt[: len(rows[-1].ids)] != rows[-1].ids:
            rows.append(
                Row(weight=weight, seat=seat, loss="policy_gradient" if source == "policy" else "cross_entropy")
            )
        _extend(rows[-1], tokens, advantage)
    return rows


def by_message(row: Row) -> list[Row]:
    """A row for each message, in which the earlier ones are only context."""
    return [
        replace(
            row,
            ids=row.ids[:end],
            trained=[False] * start + row.trained[start:end],
            logprobs=[0.0] * start + row.logprobs[start:end],
            advantages=[0.0] * start + row.advantages[start:end],
            ends=[end],
        )
        for start, end in itertools.pairwise([0, *(row.ends or [len(row.ids)])])
    ]


def _extend(row: Row, tokens: Tokens, advantage: Advantage) -> None:
    context = tokens.prompt[len(row.ids) :]
    row.ids += context + tokens.completion
    row.trained += [False] * len(context)
    row.logprobs += [0.0] * len(context)
    row.advantages += [0.0] * len(context)
    by_token = advantage if isinstance(advantage, Sequence) else [advantage] * len(tokens.completion)
    for sampled, logprob, value in zip(tokens.sampled, tokens.logprobs, by_token, strict=True):
        trained = sampled and math.isfinite(logprob)  # vLLM has no log-probability for a token that it forced
        row.trained.append(trained)
        row.logprobs.append(logprob if trained else 0.0)
        row.advantages.append(value if trained else 0.0)
    row.ends.append(len(row.ids))
