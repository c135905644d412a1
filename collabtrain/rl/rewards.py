"""Users' own rewards, which are added to the environment's."""

import math
import numbers
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import replace

from collabtrain.episode import Episode
from collabtrain.errors import UsageError, first_line
from collabtrain.rl.credit import Outcome

RewardFunc = Callable[[Episode], float]


class Rewards:
    def __init__(self, functions: Sequence[RewardFunc | str], weights: Sequence[float] | None) -> None:
        self.weights = list(weights or [1.0] * len(functions))
        if len(self.weights) != len(functions) or not all(map(math.isfinite, self.weights)):
            raise UsageError(f"--reward_weights needs a number for each of the {len(functions)} reward functions.")
        self.functions: dict[str, RewardFunc] = {}
        for function in map(_resolve, functions):
            name = getattr(function, "__name__", type(function).__name__)
            self.functions[f"{name}_{len(self.functions)}" if name in self.functions else name] = function

    def add_to(self, outcomes: Sequence[Outcome]) -> tuple[list[Outcome], dict[str, list[float]]]:
        """The outcomes with the weighted rewards added, and each function's values for the log."""
        episodes = {id(outcome.episode): outcome.episode for outcome in outcomes}  # seats share theirs
        extra, logged = dict.fromkeys(episodes, 0.0), {}
        for (name, function), weight in zip(self.functions.items(), self.weights, strict=True):
            values: list[float] = []
            for key, episode in episodes.items():
                value = function(episode)
                if not isinstance(value, numbers.Real) or not math.isfinite(value):
                    raise UsageError(f"The reward function {name} must return a finite number, not {value!r}.")
                extra[key] += weight * float(value)
                values += [float(value)] * episode.weight
            logged[f"rewards/{name}/mean"] = values
        return [replace(each, reward=each.reward + extra[id(each.episode)]) for each in outcomes], logged


def _resolve(given: RewardFunc | str) -> RewardFunc:
    try:
        function = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"Cannot load the reward function {given}: {first_line(error)}. Name it as module:function, on PYTHONPATH."
        ) from error
    if not callable(function):
        raise UsageError(f"The reward function {given} is not a function. Name one that takes an episode.")
    return function
