"""Users' own rewards, which are added to the environment's."""

import inspect
import itertools
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Protocol

from collabtrain.episode import Episode
from collabtrain.errors import UsageError, first_line
from collabtrain.games.game import Game
from collabtrain.players.waiting import wait_for
from collabtrain.rl.checks import is_finite, name_of, one_each, plain, wrong_result
from collabtrain.rl.types import Group, Play, ScoredTurns
from collabtrain.rollout import dialogue_of, views

_TRL_NAMES = frozenset(("prompts", "completions", "completion_ids"))


class Reward(Protocol):
    """Adds something to the game's reward. Pass any number as `CollabTrainer(..., reward_funcs=[...])`.

    A function in TRL's style, `f(completions, **kwargs)`, works too. It gets an entry for each message that is trained
    in `prompts`, `completions` (both as chats), `completion_ids`, `episode`, `seat` and the dataset's columns, and
    returns a number or None for each. A sample gets the mean of its messages' numbers. Either style may be `async`.

    Example:
        ```python
        def brevity(episode):
            return -sum(turn.output_tokens for turn in episode.turns)
        ```
    """

    def __call__(self, episode: Episode, /) -> float | Sequence[float] | None:
        """Called once for each episode or fork that is trained.

        Args:
            episode: As far as it was played. With a lead-in or message credit, it may be unfinished.

        Returns:
            A number for the team, or a list with a number for each seat. None leaves the episode out.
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
        self.columns: list[str] = []  # of a mix's datasets; its other games give None for them
        self.functions: dict[str, RewardFunc] = {}
        for function in map(_resolve, listed):
            name = name_of(function)
            self.functions[f"{name}_{len(self.functions)}" if name in self.functions else name] = function

    def add_to(self, game: Game, groups: Sequence[Group], keywords: Mapping[str, object], play: Play) -> list[Group]:
        """The groups with the weighted rewards added. TRL-style functions also get `keywords`."""
        samples = [sample for group in groups for sample in group.samples]
        if not samples:
            return []
        for (name, function), weight in zip(self.functions.items(), self.weights, strict=True):
            if _is_trl_style(function):
                values = _reward_messages(
                    name, function, _by_message(game, samples, self.columns), keywords, samples, play
                )
            else:
                values = _reward_episodes(name, function, game, samples)
            for sample, value in zip(samples, values, strict=True):
                if value is not None and sample.source == "policy":
                    play.measures[f"rewards/{name}/mean"] += [value] * sample.episode.weight
            remaining = iter(values)
            groups = [_add(group, [next(remaining) for _ in group.samples], weight) for group in groups]
        return list(groups)


def _add(group: Group, values: Sequence[float | None], weight: float) -> Group:
    """A sample with None gets the mean of the others, so that the function neither favours it nor counts against it."""
    pairs = list(zip(group.samples, values, strict=True))
    given = [value for sample, value in pairs if value is not None for _ in range(sample.episode.weight)]
    mean = fmean(given) if given else 0.0
    samples = [
        replace(sample, reward=sample.reward + weight * (mean if value is None else value)) for sample, value in pairs
    ]
    return replace(group, samples=samples)


def _reward_episodes(name: str, function: RewardFunc, game: Game, samples: Sequence[ScoredTurns]) -> list[float | None]:
    by_seat: dict[int, Sequence[float | None]] = {}
    for episode in {id(sample.episode): sample.episode for sample in samples}.values():  # seats share theirs
        returned = _awaited(function(episode))
        values = [None] * game.seats if returned is None else one_each(returned, game.seats)
        if values is None:
            expected = f"a list of {game.seats} finite numbers, one for each seat, or one finite number"
            raise wrong_result(f"reward function {name}", expected, plain(returned))
        by_seat[id(episode)] = values
    return [by_seat[id(sample.episode)][sample.seat] for sample in samples]


def _reward_messages(
    name: str,
    function: Callable[..., Any],
    offered: Mapping[str, list[Any]],
    keywords: Mapping[str, object],
    samples: Sequence[ScoredTurns],
    play: Play,
) -> list[float | None]:
    """Each sample's mean over those of its messages that got a number."""
    count = len(offered["completions"])

    def log_metric(name: str, value: float) -> None:
        play.measures[name].append(float(value))

    def log_extra(column: str, values: Sequence[object]) -> None:
        for episode, seat, (message,), value in zip(
            offered["episode"], offered["seat"], offered["completions"], values, strict=False
        ):
            play.extras.append({"episode": episode.id, "seat": seat, "completion": message["content"], column: value})

    values = plain(_call(name, function, {**offered, **keywords, "log_metric": log_metric, "log_extra": log_extra}))
    if not isinstance(values, list | tuple) or len(values) != count:
        raise wrong_result(f"reward function {name}", f"a list of {count} numbers, one a completion", values)
    for value in map(plain, values):
        if value is not None and not is_finite(value):
            raise wrong_result(f"reward function {name}", "a finite number or None for each completion", value)

    remaining = iter(values)
    means: list[float | None] = []
    for sample in samples:
        given = [float(value) for value in itertools.islice(remaining, len(sample.turns)) if value is not None]
        means.append(fmean(given) if given else None)
    return means


def _by_message(game: Game, samples: Sequence[ScoredTurns], names: Sequence[str]) -> dict[str, list[Any]]:
    """TRL's keywords and ours, each with an entry for every message. A dataset's columns give way to them."""
    messages = [message for sample in samples for message in sample.messages]
    moments = [(sample.episode.at(turn), sample.seat) for sample in samples for turn in sample.turns]
    rows = [game.columns(moment.world.state) for moment, _ in moments if moment.world]
    columns = {column: [row.get(column) for row in rows] for column in dict.fromkeys(itertools.chain(names, *rows))}
    seen = [message.call for message in messages] if game.is_program else views(game, moments)
    return columns | {
        "prompts": [
            game.prompt(view, seat, dialogue_of(game, moment))
            for view, (moment, seat) in zip(seen, moments, strict=True)
        ],
        "completions": [[{"role": "assistant", "content": message.text}] for message in messages],
        "completion_ids": [message.tokens and message.tokens.completion for message in messages],
        "episode": [sample.episode for sample in samples for _ in sample.turns],
        "seat": [message.seat for message in messages],
    }


def _call(name: str, function: Callable[..., Any], offered: Mapping[str, object]) -> object:
    signature = inspect.signature(function)
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    keywords = {key: value for key, value in offered.items() if takes_all or key in signature.parameters}
    try:
        signature.bind(**keywords)
    except TypeError as error:
        raise UsageError(
            f"The reward function {name} cannot be called: {error}. It can take: {', '.join(offered)}."
        ) from error
    return _awaited(function(**keywords))


def _awaited(returned: object) -> object:
    return wait_for(returned, "rewards") if inspect.iscoroutine(returned) else returned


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
