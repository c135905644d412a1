"""Episodes in, rows with advantages out."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from collabtrain.episode import Episode, Tokens

TIE = 1e-6  # rewards this close are equal; dividing by the rounding between them would give huge advantages


@dataclass(frozen=True)
class Outcome:
    """What some turns of an episode earned, to be compared with the other outcomes of its group."""

    group: Hashable
    episode: Episode
    turns: Sequence[int]
    reward: float

    @property
    def seat(self) -> int:
        return self.episode.turns[self.turns[0]].seat


@dataclass
class Row:
    """One sequence to train on. Every list has an entry for each token."""

    ids: list[int] = field(default_factory=list)
    trained: list[bool] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # when it was sampled
    advantages: list[float] = field(default_factory=list)
    weight: int = 1  # the equal samples that it stands for
    seat: int = 0

    def continues(self, tokens: Tokens) -> bool:
        return tokens.prompt[: len(self.ids)] == self.ids

    def add(self, tokens: Tokens, advantage: float) -> None:
        context = tokens.prompt[len(self.ids) :]
        self.ids += context + tokens.completion
        self.trained += [False] * len(context) + tokens.sampled
        self.logprobs += [0.0] * len(context) + tokens.logprobs
        self.advantages += [0.0] * len(context) + [advantage * sampled for sampled in tokens.sampled]


def group_advantages(outcomes: Sequence[Outcome], scale: bool) -> tuple[list[float], list[bool]]:
    """Each outcome's reward less its group's mean, over the group's deviation if `scale`; and which groups tied."""
    groups = defaultdict(list)
    for index, outcome in enumerate(outcomes):
        groups[outcome.group].append(index)
    advantages, tied = np.zeros(len(outcomes)), []
    for members in groups.values():
        rewards = np.array([outcomes[index].reward for index in members])
        samples = np.repeat(rewards, [outcomes[index].episode.weight for index in members])
        tied.append(bool(np.ptp(samples) <= TIE))
        if not tied[-1]:
            advantages[members] = (rewards - samples.mean()) / (samples.std(ddof=1) + 1e-4 if scale else 1.0)
    return advantages.tolist(), tied


def gae(rewards: Sequence[float], values: Sequence[float], gamma: float, lam: float) -> list[float]:
    """Generalised advantages of one seat's messages. The last is final: a score stands however its episode ended."""
    advantages, advantage, next_value = [], 0.0, 0.0
    for reward, value in zip(reversed(rewards), reversed(values), strict=True):
        advantage = reward + gamma * next_value - value + gamma * lam * advantage
        advantages.append(advantage)
        next_value = value
    return advantages[::-1]


def to_rows(turns: Iterable[tuple[Tokens, float]], weight: int = 1, seat: int = 0) -> list[Row]:
    """One seat's turns and their advantages. A turn whose prompt does not extend the row so far opens a new one."""
    rows: list[Row] = []
    for tokens, advantage in turns:
        if not rows or not rows[-1].continues(tokens):
            rows.append(Row(weight=weight, seat=seat))
        rows[-1].add(tokens, advantage)
    return rows


def group_rows(outcomes: Sequence[Outcome], scale: bool) -> tuple[list[Row], list[bool]]:
    """GRPO's rows, and which groups tied."""
    advantages, tied = group_advantages(outcomes, scale)
    rows = []
    for outcome, advantage in zip(outcomes, advantages, strict=True):
        sampled = [tokens for turn in outcome.turns if (tokens := outcome.episode.turns[turn].tokens)]
        rows += to_rows([(tokens, advantage) for tokens in sampled], outcome.episode.weight, outcome.seat)
    return rows, tied
