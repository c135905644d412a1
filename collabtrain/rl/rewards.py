"""Users' own rewards, which are added to the environment's."""

import asyncio
import inspect
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean
from typing import Any, Protocol

from collabtrain.episode import Episode
from collabtrain.errors import UsageError, first_line
from collabtrain.game import Game
from collabtrain.rl.groups import Group, ScoredTurns
from collabtrain.rl.part_checks import is_finite, name_of, one_each, plain, wrong_result
from collabtrain.rollout import dialogue_of, views

_TRL_NAMES = frozenset(("prompts", "completions", "completion_ids"))


class Reward(Protocol):
    """Pays something beside the game's reward. Pass any number as `CollabTrainer(..., reward_funcs=[...])`.

    A function in TRL's style, `f(completions, **kwargs)`, works too. It gets an entry for each message that is trained
    in `prompts`, `completions` (both as chats), `completion_ids`, `episode` and `seat`, and returns a number or None
    for each. A sample is paid the mean over its messages.

    Example:
        ```python
        def brevity(episode):
            return -sum(turn.output_tokens for turn in episode.turns)
        ```
    """

    def __call__(self, episode: Episode, /) -> float | Sequence[float]:
        """Called once for each episode or fork that is trained.

        Args:
            episode: As far as it was played. With a lead-in or message credit, it may be unfinished.

        Returns:
            A number for the team, or a list with a number for each seat.
        """


RewardFunc = Reward | Callable[..., Any]


class Rewards:
    """Reward functions of either style, with their weights."""

    def __init__(
        self, functions: Sequence[RewardFunc | str] | RewardFunc | str, weights: Sequence[float] | None
    ) -> None:
        listed = [functions] if callable(functions) or isinstance(functions, str) else list(functions)
        self.weights = list(weights or [1.0] * len(listed))
        if len(self.weights) != len(listed) or not all(map(math.isfinite, self.weights)):
            raise UsageError(f"--reward_weights needs a number for each of the {len(listed)} reward functions.")
        self.addresses = [function for function in listed if isinstance(function, str)]
        self.functions: dict[str, RewardFunc] = {}
        for function in map(_resolve, listed):
            name = name_of(function)
            self.functions[f"{name}_{len(self.functions)}" if name in self.functions else name] = function

    def add_to(
        self, game: Game, groups: Sequence[Group], extras: Mapping[str, object]
    ) -> tuple[list[Group], dict[str, list[float]]]:
        """The groups with the weighted rewards added, and values to log. TRL-style functions also get `extras`."""
        samples = [sample for group in groups for sample in group.samples]
        added = [0.0] * len(samples)
        logged = {}
        for (name, function), weight in zip(self.functions.items(), self.weights, strict=True):
            if _is_trl_style(function):
                values = _pay_messages(name, function, game, samples, extras)
            else:
                values = _pay_episodes(name, function, game, samples)
            added = [total + weight * value for total, value in zip(added, values, strict=True)]
            logged[f"rewards/{name}/mean"] = [
                value for value, sample in zip(values, samples, strict=True) for _ in range(sample.episode.weight)
            ]
        paid = (replace(sample, reward=sample.reward + extra) for sample, extra in zip(samples, added, strict=True))
        return [replace(group, samples=[next(paid) for _ in group.samples]) for group in groups], logged


def _pay_episodes(name: str, function: RewardFunc, game: Game, samples: Sequence[ScoredTurns]) -> list[float]:
    by_seat: dict[int, list[float]] = {}
    for episode in {id(sample.episode): sample.episode for sample in samples}.values():  # seats share theirs
        returned = function(episode)
        if (values := one_each(returned, game.seats)) is None:
            expected = f"a list of {game.seats} finite numbers, one for each seat, or one finite number"
            raise wrong_result(f"reward function {name}", expected, plain(returned))
        by_seat[id(episode)] = values
    return [by_seat[id(sample.episode)][sample.seat] for sample in samples]


def _pay_messages(
    name: str, function: Callable[..., Any], game: Game, samples: Sequence[ScoredTurns], extras: Mapping[str, object]
) -> list[float]:
    messages = [message for sample in samples for message in sample.messages]
    if not messages:
        return []
    moments = [(sample.episode.at(turn), sample.seat) for sample in samples for turn in sample.turns]
    offered = {
        "prompts": [
            game.prompt(view, seat, dialogue_of(game, moment))
            for view, (moment, seat) in zip(views(game, moments), moments, strict=True)
        ],
        "completions": [[{"role": "assistant", "content": message.text}] for message in messages],
        "completion_ids": [message.tokens and message.tokens.completion for message in messages],
        "episode": [sample.episode for sample in samples for _ in sample.turns],
        "seat": [message.seat for message in messages],
        **extras,
    }
    values = plain(_call(name, function, offered))
    if not isinstance(values, list | tuple) or len(values) != len(messages):
        raise wrong_result(f"reward function {name}", f"a list of {len(messages)} numbers, one a completion", values)
    for value in map(plain, values):
        if value is not None and not is_finite(value):
            raise wrong_result(f"reward function {name}", "a finite number or None for each completion", value)
    by_message = (0.0 if value is None else float(value) for value in values)
    return [fmean(next(by_message) for _ in sample.turns) for sample in samples]


def _call(name: str, function: Callable[..., Any], offered: Mapping[str, object]) -> object:
    signature = inspect.signature(function)
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    keywords = {key: value for key, value in offered.items() if takes_all or key in signature.parameters}
    try:
        signature.bind(**keywords)
    except TypeError as error:
        raise UsageError(
            f"The reward function {name} cannot be called: {error}. A game has no dataset columns, only: "
            f"{', '.join(offered)}."
        ) from error
    returned = function(**keywords)
    if not inspect.iscoroutine(returned):
        return returned
    with ThreadPoolExecutor(1) as thread:  # a notebook already runs a loop in this one
        return thread.submit(asyncio.run, returned).result()


def _is_trl_style(function: RewardFunc) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:  # a builtin
        return False
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    return bool(_TRL_NAMES & set(signature.parameters)) or kinds == [inspect.Parameter.VAR_KEYWORD]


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
