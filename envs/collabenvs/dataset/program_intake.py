"""A program on rows that a caller gives, for `load_team`. No data, scorer or judge is loaded."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from collabenvs.dataset import scoring
from collabenvs.dataset.columns import NONE, Row
from collabenvs.dataset.intake import GivenRows
from collabenvs.dataset.rules import Rules, State, Task, task_of
from collabtrain.games.program_game import OTHERS
from collabtrain.games.registry import WITHHELD

if TYPE_CHECKING:
    from collabenvs.dataset.game import DatasetGame
    from collabenvs.dataset.stock import Stock

_OF_PLAY = ("program", "agents", "max_calls", "program_timeout")


class _WholeRows(GivenRows):
    def __init__(self) -> None:
        self.named: list[tuple[str, Mapping[str, Any]]] = []

    def row(self, key: int) -> Row:
        return Row((), (), (), (), "")

    def original(self, key: int) -> Mapping[str, Any]:
        return self.named[key][1]

    def place(self, key: int) -> str:
        return self.named[key][0].lower()


class ProgramIntake:
    """A `collabtrain.games.intake.Intake`. Only the program knows which columns it reads."""

    example: Mapping[str, str] = {}

    def __init__(self, level: type["DatasetGame"], settings: Mapping[str, Any]) -> None:
        self._settings = {name: settings[name] for name in _OF_PLAY if name in settings}
        self.withheld = [name for name, value in self._settings.items() if value == WITHHELD]
        if settings.get("answer") != NONE:  # so that the program gets the columns that it was trained with
            self._settings["answer"] = settings.get("answer")
        self._level = level
        self._stock = _WholeRows()

    @cached_property
    def game(self) -> "DatasetGame":
        rules = Rules(
            cast("Stock", self._stock), len(self._settings.get("agents", [OTHERS])), ("unscored",), "unscored"
        )
        # It must be of the very class that was trained, whose constructor loads these two unless they are there.
        game = object.__new__(self._level)
        vars(game).update(env=rules, _scoring=scoring.Scoring(("unscored",), lambda answer, row: (0.0,)))
        self._level.__init__(game, dataset_name="the caller's rows", **self._settings)
        return game

    def reads(self, column: str) -> bool:
        return True

    def tasks(self, rows: Mapping[str, Mapping[str, Any]]) -> list[Task]:
        self._stock.named = list(rows.items())
        return [task_of(key) for key in range(len(rows))]

    def answer(self, state: State, reply: str) -> str:
        return reply
