"""Which levels a model's weights were trained on, and in which wording, by their record."""

import functools
import json
import re
from collections.abc import Mapping
from typing import Any

from collabtrain.games.game import Game
from collabtrain.games.registry import address_of, game_levels

Level = dict[str, Any]  # "game", "level" (None for its first) and "prompts"; from `last_levels`, also "settings"

_MIX_ENTRY = re.compile(r"(?P<game>[\w.:-]+)(?:/(?P<level>[\w-]+))?\s*(?P<settings>\{.*\})?", re.DOTALL)


def levels_trained(record: Mapping[str, Any]) -> list[Level]:
    """Those of the runs that it went on from, and then those of its last run."""
    earlier = [_level(level["game"], level["level"], level) for level in record.get("earlier") or []]
    return earlier + [_level(level["game"], level["level"], level["settings"]) for level in last_levels(record)]


def wordings_learnt(record: Mapping[str, Any], game: Game) -> set[str]:
    """Of "terse" and "full". Empty if the weights were never trained on this level."""
    learnt = set()
    for level in levels_trained(record):
        if _is_level_of(game, level):
            is_full = any(level["prompts"].get(name) == text for name, text in game.full_wording.items())
            learnt.add("full" if is_full else "terse")
    return learnt


def has_limits_for(record: Mapping[str, Any], game: Game) -> bool:
    """Whether the record's `max_new_tokens` held on this level. They are those of the last run alone."""
    return any(_is_level_of(game, level) for level in last_levels(record))


def last_levels(record: Mapping[str, Any]) -> list[Level]:
    """The last run's own, and those mixed in."""
    levels = []
    if record.get("game"):
        levels.append((record["game"], record.get("level"), record.get("game_args") or {}))
    for entry in record.get("mix") or []:
        if found := _MIX_ENTRY.match(entry.strip()):
            levels.append((found["game"], found["level"], json.loads(found["settings"] or "{}")))
    return [_level(game, level, settings) | {"settings": settings} for game, level, settings in levels]


def _level(game: str, level: str | None, settings: Mapping[str, Any]) -> Level:
    prompts = settings.get("prompts")
    if not isinstance(prompts, Mapping):  # publishing may have withheld them
        prompts = {}
    return {"game": game if ":" in game else game.lower(), "level": level, "prompts": prompts}


def _is_level_of(game: Game, level: Level) -> bool:
    if level["game"] != address_of(game):
        return False
    name = level["level"] or _first_level(level["game"])
    return name.lower() == game.level.lower()


@functools.cache  # it is asked for at every message, and reads the installed entry points
def _first_level(address: str) -> str:
    return next(iter(game_levels(address)))
