"""The stages of a warm start, which come in order: easy tasks or single skills first, say, and whole games last."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from collabtrain.errors import UsageError, unknown
from collabtrain.games.game import Game


@dataclass(frozen=True)
class Stage:
    weight: float = 1.0  # its share of the steps, against the other stages'
    # What differs from the run's game. Several objects share the stage evenly.
    game_args: dict[str, Any] | list[dict[str, Any]] = field(default_factory=dict)
    solo_share: float | None = None  # in place of `warm_start_solo_share`
    messages: int | None = None  # team play is shown up to this many
    solo_messages: int | None = None  # and solo play up to this many
    seats: Sequence[int] | None = None  # the seats whose team play is shown
    twins: Sequence[str] = ("solo",)  # those that share the solo rows
    team_episodes: int | None = None  # team play is shown from only this many, over and over

    @property
    def variants(self) -> list[dict[str, Any]]:
        return self.game_args if isinstance(self.game_args, list) else [self.game_args]

    def games(self, game: Game) -> list[Game]:
        for name in itertools.chain(*self.variants):
            if name not in game.args:
                raise unknown(f"setting of {game.name}/{game.level}", name, game.args)
        return [replace(game, **variant) for variant in self.variants]


def read_stages(entries: Sequence[str], game: Game) -> list[Stage]:
    """From one JSON object each. Without any, the warm start is one stage."""
    stages = [_read_stage(entry, game) for entry in entries] or [Stage()]
    for stage in stages:
        stage.games(game)
    return stages


def _read_stage(entry: str, game: Game) -> Stage:
    try:
        settings = json.loads(entry)
    except (ValueError, RecursionError):
        settings = None
    if not isinstance(settings, dict):
        example = '{"weight": 2, "game_args": {"size": 4}}'
        raise UsageError(f"--warm_start_curriculum takes a JSON object for each stage, such as '{example}'.")
    names = [setting.name for setting in fields(Stage)]
    for name in settings:
        if name not in names:
            raise unknown("setting of a curriculum stage", name, names)
    stage = Stage(**settings)
    seats = range(game.seats)
    for name, met, need in [
        ("weight", type(stage.weight) in (int, float) and 0 < stage.weight < float("inf"), "a number above 0"),
        ("game_args", set(map(type, stage.variants)) == {dict}, "an object, or a list of them"),
        ("solo_share", type(share := stage.solo_share or 0) in (int, float) and 0 <= share <= 1, "from 0 to 1"),
        ("messages", _is_count(stage.messages), "at least 1"),
        ("solo_messages", _is_count(stage.solo_messages), "at least 1"),
        ("team_episodes", _is_count(stage.team_episodes), "at least 1"),
        ("twins", "twins" not in settings or _are_among(stage.twins, game.twins), f"a list from {list(game.twins)}"),
        ("seats", stage.seats is None or _are_among(stage.seats, seats), f"a list of seats from 0 to {seats[-1]}"),
    ]:
        if not met:
            raise UsageError(f"A curriculum stage's {name} must be {need}, not {settings[name]!r}.")
    return stage


def _is_count(count: Any) -> bool:
    return count is None or (type(count) is int and count > 0)


def _are_among(chosen: Any, choices: Sequence[Any]) -> bool:
    return isinstance(chosen, list) and bool(chosen) and all(entry in choices for entry in chosen)
