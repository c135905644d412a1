"""What each message earned, against the other samples of its group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from collabtrain.game import Game
from collabtrain.rl.groups import Group, GroupSpec, Play, episode_groups, message_groups

Advantages = Sequence[Sequence[float | Sequence[float]]]  # by group and sample: one for all its messages, or one each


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
            a number for each of `sample.messages`. A message with advantage 0 is not trained.
        """


class FlagCredit(Credit, Protocol):
    """A credit that the flags can choose. It also plays the groups."""

    def play(self, game: Game, specs: Sequence[GroupSpec], size: int) -> Play: ...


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

    def play(self, game: Game, specs: Sequence[GroupSpec], size: int) -> Play:
        if self.max_forks is None:
            return episode_groups(game, specs, size)
        return message_groups(game, specs, size, self.max_forks)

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
