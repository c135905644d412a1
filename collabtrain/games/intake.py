"""Playing a trained level on a caller's own rows, with none of the data that it was trained on."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from collabtrain.games.environment import State, Task

if TYPE_CHECKING:  # its abilities import this module
    from collabtrain.games.game import Game


class Intake(Protocol):
    """What `Game.intake` gives. Cards read only `example` and `withheld`, so those must be quick and never fail."""

    @property
    def example(self) -> Mapping[str, str | list[str]]:
        """A row with each column that a call needs. Each text names its column, as in `<question>`."""

    @property
    def withheld(self) -> Sequence[str]:
        """The settings that it needs, and that publishing left out."""

    @property
    def game(self) -> "Game":
        """The level with the prompts of training. It is always the same one, so that nothing recompiles."""

    def reads(self, column: str) -> bool:
        """Whether an agent is shown this column."""

    def tasks(self, rows: Mapping[str, Mapping[str, Any]]) -> list[Task]:
        """A task for each row, good until the next call. A `UsageError` calls a faulty row by its key."""

    def answer(self, state: State, reply: str) -> str:
        """What the last message gives as its answer."""
