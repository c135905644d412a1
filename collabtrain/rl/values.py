"""Valuing: what each sample earned."""

from collections.abc import Sequence
from typing import Protocol

from collabtrain.engine.scorer import Scorer
from collabtrain.games.game import Game
from collabtrain.rl.explore import play_on
from collabtrain.rl.types import Group


class Value(Protocol):
    """Says what each sample earned, in place of the game's reward. Pass one as `CollabTrainer(..., value=...)`.

    Reward functions are added to it, and the sum is each sample's `reward`. With listener or twin credit it is
    asked about one message at a time, and play goes on from the sample that earned most, which may be a quote.

    Example:
        ```python
        class Plausible:
            def values(self, game, groups, scorer):
                chat = [{"role": "user", "content": "Say something useful."}]
                return [
                    scorer.logprobs([(chat, sample.messages[-1].text) for sample in group.samples]) for group in groups
                ]
        ```
    """

    def values(self, game: Game, groups: Sequence[Group], scorer: Scorer) -> Sequence[Sequence[float]]:
        """Called by every process, with its own groups, any number of times a step.

        Args:
            game: The game, or its solo twin.
            groups: The samples to value. There may be none.
            scorer: The policy's; with roles, that of seat 0.

        Returns:
            A list for each group, with a number for each sample.
        """


class Outcome:
    """The game's own return. A sample that stops at its message is played on for it."""

    def values(self, game: Game, groups: Sequence[Group], scorer: Scorer | None = None) -> list[list[float]]:
        specs = [group.spec for group in groups if group.spec]
        endings = play_on(game, specs, [[sample.episode for sample in group.samples] for group in groups])
        return [
            [0.0 if episode.lost else spec.origin.earned(game, episode) for episode in episodes]
            for spec, episodes in zip(specs, endings, strict=True)
        ]
