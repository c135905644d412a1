"""Running rules that are ordinary Python: one state at a time, and each step on a copy."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from collabtrain.episode import World
from collabtrain.errors import UsageError, first_line

if TYPE_CHECKING:
    from collabtrain.games.python_game import PythonGame


class Seeded(NamedTuple):
    """A task, as the seed that sets it up."""

    seed: int
    identity: str  # a hash of its content, which picks its split


@dataclass(frozen=True)
class _Played(World):
    actions: tuple[Any, ...]


@dataclass(frozen=True)
class ObjectSimulator:
    game: "PythonGame"

    def draw(self, seeds: Iterator[int]) -> Iterator[tuple[Seeded, bool]]:
        # JSON readers that have only doubles would round a longer seed.
        return ((self.game.task_of(seed % 2**48), True) for seed in seeds)

    def read_task(self, record: Mapping[str, Any]) -> Seeded:
        if type(record.get("seed")) is not int or not isinstance(record.get("identity"), str):
            raise UsageError("A stored task has no seed and identity, so it is not of this game.")
        return Seeded(record["seed"], record["identity"])

    def reset(self, tasks: Sequence[Seeded]) -> list[World]:
        return [self._world(self._setup(task), ()) for task in tasks]

    def step(self, worlds: Sequence[Any], actions: Sequence[Any]) -> list[tuple[World, float]]:
        stepped = []
        for world, action in zip(worlds, actions, strict=True):
            state = self._copy(world.state)
            self.game.step(state, action)
            after = self._world(state, (*world.actions, action))
            stepped.append((after, after.scores[self.game.metric] - world.scores[self.game.metric]))
        return stepped

    def swap(self, worlds: Sequence[Any], others: Sequence[Seeded], seat: int) -> list[World]:
        return [
            self._world(self.game.swapped(self._copy(world.state), self._setup(other), world.actions, seat), ())
            for world, other in zip(worlds, others, strict=True)
        ]

    def stored_action(self, action: Any) -> Any:
        """As text, since a game's actions may be of several types, and a column of episodes has one."""
        try:
            return action if isinstance(action, str) else json.dumps(action, allow_nan=False)
        except (TypeError, ValueError):
            return repr(action) if type(action).__repr__ is not object.__repr__ else type(action).__name__

    def _setup(self, task: Seeded) -> Any:
        return self.game.setup(random.Random(task.seed))

    def _copy(self, state: Any) -> Any:
        try:
            return self.game.copy(state)
        except TypeError as error:
            raise UsageError(
                f"A state cannot be copied: {first_line(error).rstrip('.')}. Keep files, locks and generators out of "
                "it, or give the game a method `copy`."
            ) from error

    def _world(self, state: Any, actions: tuple[Any, ...]) -> World:
        return _Played(**vars(self.game.world_of(state)), actions=actions)
