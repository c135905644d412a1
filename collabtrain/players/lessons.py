"""Which levels a model's weights were trained on, and in which wording, by their record."""

import json
import re
from collections.abc import Mapping
from typing import Any

from collabtrain.games.game import Game
from collabtrain.games.registry import address_of, game_levels

Level = dict[str, Any]  # "game", "level" (None for its first) and "prompts"

_MIX_ENTRY = re.compile(r"(?P<game>[\w.:-]+)(?:/(?P<level>[\w-]+))?\s*(?P<settings>\{.*\})?", re.DOTALL)


def levels_trained(record: Mapping[str, Any]) -> list[Level]:
    """Those of the runs that it went on from, its own, and those mixed in."""
    levels = [_level(level["game"], level["level"], level) for level in record.get("earlier") or []]
    if record.get("game"):
        levels.append(_level(record["game"], record.get("level"), record.get("game_args") or {}))
    for entry in record.get("mix") or []:
        if found := _MIX_ENTRY.match(entry.strip()):
            levels.append(_level(found["game"], found["level"], json.loads(found["settings"] or "{}")))
    return levels


def wordings_learnt(record: Mapping[str, Any], game: Game) -> set[str]:
    """Of "terse" and "full". Empty if the weights were never trained on this level."""
    address = address_of(game)
    learnt = set()
    for trained in levels_trained(record):
        if trained["game"] != address:
            continue
        level = trained["level"] or next(iter(game_levels(address)))
        if level.lower() == game.level.lower():
            is_full = any(trained["prompts"].get(name) == text for name, text in game.full_wording.items())
            learnt.add("full" if is_full else "terse")
    return learnt


def _level(game: str, level: str | None, settings: Mapping[str, Any]) -> Level:
    prompts = settings.get("prompts")
    if not isinstance(prompts, Mapping):  # publishing may have withheld them
        prompts = {}
    return {"game": game if ":" in game else game.lower(), "level": level, "prompts": prompts}
