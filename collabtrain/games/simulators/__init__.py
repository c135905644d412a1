"""Resetting, stepping and observing many states of an environment at once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from collabtrain.episode import World

Task = Any  # a pytree of numbers or texts, which is stored as JSON


class Simulator(Protocol):
    """What runs an `Environment`, and is its `simulator`. Ours run JAX under `jit` and `vmap`, and plain objects.

    A `World` has a state, each seat's observation, the scores so far and the ending, if any. It is a value: no method
    may change one that it is given, since forks share it.

    Example:
        ```python
        from collabtrain import load_game

        simulator = load_game("maze").env.simulator
        task, playable = next(simulator.draw(iter(range(1000))))
        [(world, reward)] = simulator.step(simulator.reset([task]), [1])
        ```
    """

    def draw(self, seeds: Iterator[int]) -> Iterator[tuple[Task, bool]]:
        """A task for each of these endless seeds, and whether it can be played."""

    def read_task(self, record: Mapping[str, Any]) -> Task:
        """The task that an episode stored. Raises `UsageError` if it does not fit."""

    def reset(self, tasks: Sequence[Task]) -> list[World]:
        """The first world of each task."""

    def step(self, worlds: Sequence[World], actions: Sequence[Any]) -> list[tuple[World, float]]:
        """The world after each action, and the team's reward for it."""

    def swap(self, worlds: Sequence[World], others: Sequence[Task], seat: int) -> list[World]:
        """The worlds with all that is private to `seat` taken from other tasks."""

    def stored_action(self, action: Any) -> Any:
        """An action as JSON values."""
