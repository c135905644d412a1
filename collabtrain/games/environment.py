"""A game's rules: pure JAX functions that know nothing of text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

import jax
import numpy as np
from jax.typing import ArrayLike

from collabtrain.games.simulators import Simulator

# Each environment has pytrees of its own, which the library passes on without looking inside.
Task = Any
State = Any
Observation = Any

TaskT = TypeVar("TaskT")
StateT = TypeVar("StateT")


class Environment(ABC, Generic[TaskT, StateT]):
    """Rules as pure functions of pytrees, for `jit` and `vmap`. Subclass as a frozen dataclass of settings.

    Name your types, as in `Environment[Task, State]`, and a type checker holds the methods to them.

    Example:
        ```python
        import jax

        from collabtrain import load_game

        env = load_game("maze").env
        state = env.reset(env.draw(jax.random.key(0)))
        state, reward = env.step(state, 1)
        ```
    """

    seats: ClassVar[int]
    """How many take part, from 2 to 16."""
    endings: ClassVar[tuple[str, ...]]
    """The ways an episode ends. The first is "", for one that goes on."""

    @abstractmethod
    def draw(self, key: jax.Array) -> TaskT:
        """A task. It holds all of an episode's randomness."""

    @abstractmethod
    def reset(self, task: TaskT) -> StateT:
        """The first state."""

    @abstractmethod
    def step(self, state: StateT, action: jax.Array) -> tuple[StateT, ArrayLike]:
        """The next state and the team's reward. An action is float32 if the referee gave floats, and else int32."""

    @abstractmethod
    def observe(self, state: StateT, seat: int) -> Observation:
        """What one seat may see."""

    @abstractmethod
    def ending(self, state: StateT) -> ArrayLike:
        """An index into `endings`."""

    @abstractmethod
    def scores(self, state: StateT) -> dict[str, Any]:
        """The scores if the episode ended here."""

    @abstractmethod
    def disguise(self, state: StateT, other: TaskT, seat: int) -> StateT:
        """The state with all that `seat` may not see taken from the task `other`.

        This declares what is private: `check_game` finds leaks with it, and a swapped seat's view comes from it.
        """

    # The rest is optional.

    batch: ClassVar[int] = 64
    """Worlds stepped at once. Fewer are padded, so that nothing recompiles."""

    @property
    def simulator(self) -> Simulator:
        """What runs these rules on many states at once."""
        from collabtrain.games.simulators.worlds import JaxSimulator  # which imports this module

        return JaxSimulator(self)

    @property
    def official_tasks(self) -> Sequence[TaskT]:
        """A benchmark's own test tasks, in order. They are then the test split, and no other split has them."""
        return ()

    def listed_tasks(self, split: str, seed: int, count: int) -> Sequence[TaskT] | None:
        """For a fixed stock of tasks, such as rows: a split's first `count`, or as many as it has. None uses `draw`.

        The seed picks their order, and a larger `count` extends the list. The split may also be "all".
        `held_out_split` must agree.
        """
        return None

    def playable(self, task: TaskT) -> ArrayLike:
        """False where `draw` gave up. Such tasks are skipped."""
        return True

    def identity(self, task: TaskT) -> object:
        """The part of a task that decides its split. Tasks that share it never land in two splits."""
        return task

    def held_out_split(self, task: TaskT) -> str | None:
        """For a game that holds something out, such as words: "train", "validation" or "test". None uses a hash."""
        return None


def choose(key: jax.Array, count: int | jax.Array, shape: Sequence[int] = ()) -> jax.Array:
    """Random whole numbers below `count`. Unlike `jax.random.randint`'s, they are the same on every supported JAX.

    Args:
        key: A JAX random key.
        count: How many values there are to choose from.
        shape: Of the result.

    Returns:
        An int32 array.
    """
    return (jax.random.uniform(key, shape) * count).astype(np.int32)
