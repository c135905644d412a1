"""Spending a step's rollouts on starts that teach."""

import random
from collections.abc import Sequence

from collabtrain.games.game import Game
from collabtrain.games.tasks import derive_seed
from collabtrain.players import Player
from collabtrain.rl.checks import checked_starts
from collabtrain.rl.starts import Starts
from collabtrain.rl.types import Group, Start

CANDIDATES = 3  # drawn for each start that is played
MEMORY = 0.99  # what is left of a kind's record after one more start of that kind


class RefillStarts:
    """The `Starts` of `--refill_rounds`: it replaces starts whose groups all tied, as DAPO's dynamic sampling does.

    It also favours the kinds of state (`Game.situation`) whose starts have lately taught something.

    Args:
        source: Draws the candidates.
        rounds: How often a step may draw again. So it plays at most `1 + rounds` times its starts.

    Example:
        ```python
        from collabtrain import RandomStarts, RefillStarts

        starts = RefillStarts(RandomStarts(lead_in="self"), rounds=2)
        ```
    """

    def __init__(self, source: Starts, rounds: int) -> None:
        self.source = source
        self.rounds = rounds
        self._records: dict[str, list[float]] = {}  # by kind: starts that taught, and starts played
        self._drawn: Sequence[Start] = ()
        self._rounds_used = 0

    def draw(self, game: Game, count: int, seed: int, policy: Player) -> list[Start]:
        """`count` of the source's starts, each as likely as its kind is to teach."""
        wanted = CANDIDATES * count
        candidates = checked_starts(self.source, game, wanted, self.source.draw(game, wanted, seed, policy))
        rng = random.Random(derive_seed(seed, "refill"))
        # The first arrivals at these rates are a weighted sample without replacement.
        self._drawn = sorted(candidates, key=lambda start: rng.expovariate(self._rate(game, start)))[:count]
        return list(self._drawn)

    def hear(self, game: Game, groups: Sequence[Group]) -> int:
        """Notes which starts taught, and returns how many to draw in place of the others."""
        teaching = {id(group.start) for group in groups if not group.tied}
        for start in self._drawn:
            taught, played = self._records.get(_kind(game, start), (0.0, 0.0))
            self._records[_kind(game, start)] = [MEMORY * taught + (id(start) in teaching), MEMORY * played + 1]
        missing = sum(id(start) not in teaching for start in self._drawn)
        if not missing or self._rounds_used == self.rounds:
            self._rounds_used = 0
            return 0
        self._rounds_used += 1
        return missing

    def state_dict(self) -> dict[str, list[float]]:
        return dict(self._records)

    def load_state_dict(self, state: dict[str, list[float]]) -> None:
        self._records = dict(state)

    def _rate(self, game: Game, start: Start) -> float:
        taught, played = self._records.get(_kind(game, start), (0.0, 0.0))
        return (taught + 1) / (played + 2)  # never 0, since a kind may teach once the policy has changed


def _kind(game: Game, start: Start) -> str:
    return f"{game.name}/{game.level}/{game.twin}/{start.situation(game)}"
