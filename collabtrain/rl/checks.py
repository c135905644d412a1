"""Checking what a user's component returns, so that a fault is named in the first step and not trained on."""

import itertools
import math
import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

from collabtrain.engine.sampler import Continuation, Sampler
from collabtrain.episode import Episode
from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.games.registry import address_of
from collabtrain.games.tasks import split_of_task, task_from_json
from collabtrain.rl.types import Group, ScoredTurns, Start


def name_of(part: object) -> str:
    return getattr(part, "__name__", type(part).__name__)


def wrong_result(part: str, expected: str, got: object) -> UsageError:
    return UsageError(f"The {part} must return {expected}, not {' '.join(reprlib.repr(got).split())}.")


def plain(value: object) -> object:
    """NumPy, JAX and torch values as Python's numbers and lists."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)


def one_each(value: object, count: int) -> list[float] | None:
    """`count` finite numbers, from that many or from one for all. None if it is neither."""
    value = plain(value)
    values: list = list(map(plain, value)) if isinstance(value, list | tuple) else [value] * count
    return list(map(float, values)) if len(values) == count and all(map(is_finite, values)) else None


def require_method(kind: str, part: object, method: str) -> None:
    if isinstance(part, type):
        raise UsageError(f"The {kind} must be an object, not a class. Pass {part.__name__}().")
    if part is not None and not callable(getattr(part, method, None)):
        raise UsageError(f"The {kind} must be an object with a method `{method}`, but {name_of(part)} has none.")


def checked_values(value: object, groups: Sequence[Group], returned: object) -> list[list[float]]:
    """By group and sample."""
    part = f"value {name_of(value)}"
    by_group = _by_sample(part, groups, returned)
    for number in itertools.chain(*by_group):
        if not is_finite(number):
            raise wrong_result(part, "a finite number for each sample", number)
    return [list(map(float, values)) for values in by_group]


def checked_advantages(credit: object, groups: Sequence[Group], returned: object) -> list[list[list[list[float]]]]:
    """By group, sample, message and token."""
    part = f"credit {name_of(credit)}"
    return [
        [_by_token(part, sample, value) for sample, value in zip(group.samples, values, strict=True)]
        for group, values in zip(groups, _by_sample(part, groups, returned), strict=True)
    ]


def _by_sample(part: str, groups: Sequence[Group], returned: object) -> list[list[Any]]:
    by_group = plain(returned)
    if not isinstance(by_group, list | tuple) or len(by_group) != len(groups):
        raise wrong_result(part, f"a list with an entry for each of the {len(groups)} groups", returned)
    checked = []
    for group, values in zip(groups, map(plain, by_group), strict=True):
        if not isinstance(values, list | tuple) or len(values) != len(group.samples):
            raise wrong_result(part, f"a list with an entry for each of a group's {len(group.samples)} samples", values)
        checked.append(list(map(plain, values)))
    return checked


def _by_token(part: str, sample: ScoredTurns, value: object) -> list[list[float]]:
    lengths = [len(message.tokens.completion) for message in sample.messages if message.tokens]
    by_message = value if isinstance(value, list | tuple) else [value] * len(lengths)
    by_token = [each for each in map(one_each, by_message, lengths) if each is not None]
    if not len(by_message) == len(by_token) == len(lengths):
        expected = (
            f"a finite number for a sample, or for each of its tokens, or one for each of its {len(lengths)} messages"
        )
        raise wrong_result(part, expected, value)
    return by_token


def checked_starts(source: object, game: Game, count: int, returned: object) -> list[Start]:
    part = f"starts {name_of(source)}"
    if not isinstance(returned, list | tuple) or not all(isinstance(start, Start) for start in returned):
        raise wrong_result(part, f"a list of {count} Start objects", returned)
    if len(returned) != count:
        raise wrong_result(part, f"{count} starts", len(returned))
    for start in returned:
        episode = start.episode
        if not isinstance(episode, Episode) or episode.world is None:
            raise wrong_result(part, "starts whose episode was drawn or played in this process", episode)
        if (episode.game, episode.level, episode.twin) != (address_of(game), game.level, game.twin):
            raise wrong_result(
                part, "starts of the game that `draw` is given", (episode.game, episode.level, episode.twin)
            )
        if (split := split_of_task(game.env, task_from_json(game.env, episode.task))) != "train":
            raise UsageError(f"The {part} must return training tasks, but {episode.task_id} is a {split} task.")
        played = len(episode.rewards)
        if episode.ending or not (start.decisions is None or is_finite(start.decisions) and start.decisions > played):
            raise UsageError(f"The {part} must return starts with something left to play, but one is at its end.")
    return list(returned)


class CheckedSampler:
    """A user's sampler, held to its protocol."""

    def __init__(self, sampler: Sampler, vocabulary: int) -> None:
        self.sampler = sampler
        self.vocabulary = vocabulary

    def sample(self, continuations: Sequence[Continuation]) -> None:
        self.sampler.sample(continuations)
        for continuation in continuations:
            if fault := self._fault(continuation):
                raise UsageError(f"The sampler {name_of(self.sampler)} must fill each continuation with {fault}.")

    def _fault(self, continuation: Continuation) -> str | None:
        ids, logprobs = continuation.ids, continuation.logprobs
        if not isinstance(ids, list) or not all(type(token) is int and 0 <= token < self.vocabulary for token in ids):
            return f"`ids`, a list of ints below {self.vocabulary}, not {reprlib.repr(ids)}"
        if not 1 <= len(ids) <= continuation.budget:
            return f"1 to {continuation.budget} `ids`, not {len(ids)}"
        if not isinstance(logprobs, list) or len(logprobs) != len(ids) or not all(map(is_finite, logprobs)):
            return f"`logprobs`, a finite number for each of its {len(ids)} ids, not {reprlib.repr(logprobs)}"
        return None
