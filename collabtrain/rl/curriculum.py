"""The stages of a warm start, which come in order: easy tasks or single skills first, say, and whole games last."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from collabtrain.errors import UsageError, unknown
from collabtrain.game import Game


@dataclass(frozen=True)
class Stage:
    weight: float = 1.0  # its share of the steps, against the other stages'
    game_args: dict[str, Any] = field(default_factory=dict)  # what differs from the run's game
    solo_share: float | None = None  # in place of `warm_start_solo_share`
    messages: int | None = None  # team play is shown up to this many
    seats: Sequence[int] | None = None  # the seats whose team play is shown

    def game(self, game: Game) -> Game:
        for name in self.game_args:
            if name not in game.args:
                raise unknown(f"setting of {game.name}/{game.level}", name, game.args)
        return replace(game, **self.game_args)


def read_stages(entries: Sequence[str], game: Game) -> list[Stage]:
    """From one JSON object each. Without any, the warm start is one stage."""
    stages = [_read_stage(entry, game) for entry in entries] or [Stage()]
    for stage in stages:
        stage.game(game)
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
    for name, met, need in [
        ("weight", type(stage.weight) in (int, float) and 0 < stage.weight < float("inf"), "a number above 0"),
        ("game_args", isinstance(stage.game_args, dict), "an object"),
        ("solo_share", type(share := stage.solo_share or 0) in (int, float) and 0 <= share <= 1, "from 0 to 1"),
        ("messages", stage.messages is None or (type(stage.messages) is int and stage.messages > 0), "at least 1"),
        ("seats", stage.seats is None or _are_seats(stage.seats, game), f"a list of seats from 0 to {game.seats - 1}"),
    ]:
        if not met:
            raise UsageError(f"A curriculum stage's {name} must be {need}, not {settings[name]!r}.")
    return stage


def _are_seats(seats: Any, game: Game) -> bool:
    return isinstance(seats, list) and bool(seats) and all(seat in range(game.seats) for seat in seats)
