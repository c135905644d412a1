"""Token sequences with advantages: what reinforcement learning and the warm start both train on."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from collabtrain.episode import Tokens


@dataclass
class Row:
    """One sequence to train on. Every list has an entry for each token."""

    ids: list[int] = field(default_factory=list)
    trained: list[bool] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # when it was sampled
    advantages: list[float] = field(default_factory=list)
    weight: int = 1  # the equal samples that it stands for
    seat: int = 0
    ends: list[int] = field(default_factory=list)  # the row's length after each message

    def continues(self, tokens: Tokens) -> bool:
        return tokens.prompt[: len(self.ids)] == self.ids

    def add(self, tokens: Tokens, advantage: float) -> None:
        for token in tokens.prompt[len(self.ids) :]:
            self._append(token)
        for token, sampled, logprob in zip(tokens.completion, tokens.sampled, tokens.logprobs, strict=True):
            if sampled and math.isfinite(logprob):  # vLLM has no log-probability for a token that it forced
                self._append(token, True, logprob, advantage)
            else:
                self._append(token)
        self.ends.append(len(self.ids))

    def by_message(self) -> list["Row"]:
        """A row for each message, in which the earlier ones are only context."""
        return [
            replace(
                self,
                ids=self.ids[:end],
                trained=[False] * start + self.trained[start:end],
                logprobs=[0.0] * start + self.logprobs[start:end],
                advantages=[0.0] * start + self.advantages[start:end],
                ends=[end],
            )
            for start, end in itertools.pairwise([0, *(self.ends or [len(self.ids)])])
        ]

    def _append(self, token: int, trained: bool = False, logprob: float = 0.0, advantage: float = 0.0) -> None:
        self.ids.append(token)
        self.trained.append(trained)
        self.logprobs.append(logprob)
        self.advantages.append(advantage)


def to_rows(turns: Iterable[tuple[Tokens, float]], weight: int = 1, seat: int = 0) -> list[Row]:
    """One seat's turns and their advantages. A turn whose prompt does not extend the row so far opens a new one."""
    rows: list[Row] = []
    for tokens, advantage in turns:
        if not rows or not rows[-1].continues(tokens):
            rows.append(Row(weight=weight, seat=seat))
        rows[-1].add(tokens, advantage)
    return rows
