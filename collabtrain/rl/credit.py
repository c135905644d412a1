"""Advantages: how much each message is trained, given what the samples of its group earned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from collabtrain.games.game import Game
from collabtrain.rl.rows import Advantage
from collabtrain.rl.types import Group

Advantages = Sequence[Sequence[float | Sequence[Advantage]]]  # by group, sample, and optionally message

DAMPING = 0.5  # for values in nats; keeps a group of near ties from being blown up


class Credit(Protocol):
    """Turns rewards into advantages. Pass one as `CollabTrainer(..., credit=...)`.

    `--credit` still decides what a group is: whole episodes, or the messages at a fork. With `state_dict()` and
    `load_state_dict(state)`, what it has learnt is kept in checkpoints.

    Example:
        ```python
        class BestOnly:
            def advantages(self, game, groups):
                return [
                    [float(not group.tied and sample.reward == max(group.rewards)) for sample in group.samples]
                    for group in groups
                ]
        ```
    """

    def advantages(self, game: Game, groups: Sequence[Group]) -> Advantages:
        """Called once a rollout for each game, by every process, with that process's groups.

        Args:
            game: The game. Solo groups have `sample.episode.twin` set.
            groups: The samples to compare. There may be none.

        Returns:
            A list for each group, with an entry for each sample: a number that all its messages share, or a list with
            an entry for each of `sample.messages`. That entry is a number, or a list with one for each token of
            `message.tokens.completion`. A token with advantage 0 is not trained.
        """


@dataclass(frozen=True)
class GroupCredit:
    """GRPO's `Credit`, which `--credit episode` and `--credit message` choose: a reward less its group's mean.

    Example:
        ```python
        from collabtrain import GroupCredit


        class OnlyGains(GroupCredit):
            def advantages(self, game, groups):
                return [[max(0.0, value) for value in values] for values in super().advantages(game, groups)]
        ```
    """

    scale: bool = True
    """Divide by the group's standard deviation."""
    max_forks: int | None = None
    """Fork each episode at this many messages. None leaves what a group is to `--credit`."""

    def advantages(self, game: Game, groups: Sequence[Group]) -> list[list[float]]:
        """A number for each sample of each group. A tied group gets exactly 0."""
        return [group_advantages(group, 1e-4 if self.scale else None) for group in groups]


def group_advantages(group: Group, damping: float | None) -> list[float]:
    """Each sample's reward less the group's mean, over the group's deviation plus `damping` unless that is None."""
    if group.tied:
        return [0.0] * len(group.samples)
    rewards = np.array(group.rewards)
    spread = 1.0 if damping is None else rewards.std(ddof=1) + damping
    return [float((sample.reward - rewards.mean()) / spread) for sample in group.samples]
