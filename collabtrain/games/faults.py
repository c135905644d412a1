"""Errors that a game's own code raises on one task, which must not cost the tasks that are played beside it."""

import json
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from collabtrain.episode import Episode
from collabtrain.errors import UsageError, first_line

T = TypeVar("T")


class GameError(UsageError):
    """A game failed on a task. `episodes` are the others that were played with it."""

    episodes: Sequence[Episode] = ()


def with_line(error: BaseException) -> str:
    """Names a bug and its line, since a `UsageError` is shown without a traceback."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {first_line(error)} ({frame.filename}, line {frame.lineno}, in {frame.name})."


def game_error(game: str, task: str, error: Exception) -> GameError:
    cause = str(error) if isinstance(error, UsageError) else with_line(error)
    named = GameError(f"{game} failed on the task {task}: {cause}")
    named.__cause__ = error
    return named


def task_name(identifier: str, task: dict[str, Any]) -> str:
    """With its content if that is short, as a seed is."""
    content = json.dumps({key: value for key, value in task.items() if value != identifier})
    return f"{identifier} {content}" if len(content) <= 60 else identifier


class Faults(dict[int, Exception]):
    """What went wrong in a batch, by each episode's place in it."""

    def each(self, places: Iterable[int], work: Callable[[int], T]) -> dict[int, T]:
        """The result for each place that has no fault, before this call or in it."""
        results = {}
        for place in places:
            try:
                if place not in self:
                    results[place] = work(place)
            except Exception as error:  # a user's code may raise anything
                self[place] = error
        return results

    def raise_first(self, game: str, episodes: Sequence[Episode]) -> None:
        """If there is any fault. The error has the episodes without one."""
        for first, error in self.items():
            failure = game_error(game, task_name(episodes[first].task_id, episodes[first].task), error)
            failure.episodes = [episode for place, episode in enumerate(episodes) if place not in self]
            raise failure

    def together(self, places: Iterable[int], work: Callable[[list[int]], Sequence[T]]) -> dict[int, T]:
        """The same for work that takes a batch. If that fails, each place is tried alone."""
        sound = [place for place in places if place not in self]
        try:
            return dict(zip(sound, work(sound), strict=True))
        except Exception:
            return self.each(sound, lambda place: work([place])[0])
