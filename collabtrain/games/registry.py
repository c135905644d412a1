"""Finding games by name. An entry point gives a `Game` class, or one for each level with the default first."""

import functools
from collections.abc import Mapping
from dataclasses import fields
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from collabtrain.episode import Episode
from collabtrain.errors import UsageError, first_line, unknown
from collabtrain.games.game import Game
from collabtrain.games.textarena_game import PREFIX, textarena_level
from collabtrain.records.migrate import GAME_REPLACEMENTS

GROUP = "collabtrain.games"
DATA_HASH = "data_hash"  # the setting in which a game records the data that it read, and by which it refuses any other
WITHHELD = "withheld"  # in place of a setting that was not published
CODE = ("program", "solo_program", "scorer", "judge", "rubric")  # of a program. An adapter's record never chooses them.


def game_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def game_levels(name: str) -> dict[str, type[Game]]:
    if name.startswith(PREFIX):
        level = textarena_level(name.removeprefix(PREFIX))
        return {level.level: level}
    if ":" not in name and name.lower() not in game_names():
        raise unknown("game", name, game_names())
    try:
        found = (EntryPoint(name, name, GROUP) if ":" in name else entry_points(group=GROUP)[name.lower()]).load()
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"Cannot load the game {name}: {first_line(error)}. Install it, or put it on PYTHONPATH."
        ) from error
    levels = found if isinstance(found, list | tuple) else [found]
    if not all(isinstance(level, type) and issubclass(level, Game) for level in levels):
        raise UsageError(f"{name} is not a subclass of collabtrain.Game.")
    return {level.level: level for level in levels}


def load_game(name: str, level: str | None = None, **game_args: Any) -> Game:
    """An installed game, or `module:Class`, at one of its levels.

    Args:
        name: A name that `collabtrain games` lists, `module:Class`, or `textarena:ID`.
        level: One of the game's levels. Default: its first.
        **game_args: The level's settings. `prompts` maps names of its wording to other texts.

    Returns:
        The game, ready to evaluate or train on.

    Raises:
        UsageError: For an unknown game, level or setting, or a value out of range.

    Example:
        >>> load_game("maze", "map", size=5).seats
        2
    """
    levels = game_levels(name)
    level = level_for(levels, level, game_args)
    if level not in levels:
        raise unknown(f"level of {name}", level, levels)
    settings = [field.name for field in fields(levels[level]) if field.name != "twin"]
    for setting, value in game_args.items():
        if setting not in settings:
            if setting in GAME_REPLACEMENTS:
                raise UsageError(f"The setting {setting} is gone. {GAME_REPLACEMENTS[setting]}")
            if setting in CODE and any(kind.is_program for kind in levels.values()):
                raise UsageError(f"--{setting} is for a --program. Name one, or leave it out.")
            raise unknown(f"setting of {name}/{level}", setting, settings)
        if isinstance(value, str) and value == WITHHELD:
            flag = f"--{setting}" if setting in ("dataset_name", "dataset_config", "prompts", *CODE) else "--game_args"
            raise UsageError(
                f"The setting {setting} of {name} was withheld when this was published. Give it with {flag}."
            )
    return levels[level](**game_args)


def level_for(levels: Mapping[str, type[Game]], level: str | None, game_args: Mapping[str, Any]) -> str:
    """The one that is named, or else the first. A program takes the first level's tasks to the level that runs it."""
    first = next(iter(levels))
    level = (level or first).lower()
    if level == first and game_args.get("program"):
        return next((name for name, kind in levels.items() if kind.is_program), first)
    return level


def address_of(game: Game) -> str:
    """What `load_game` finds it by: its name if it is installed under that, and otherwise `module:Class`."""
    return _address(type(game))


@functools.cache
def _address(kind: type[Game]) -> str:
    installed = kind.name in game_names() and game_levels(kind.name).get(kind.level) is kind
    return kind.name if installed or "<locals>" in kind.__qualname__ else f"{kind.__module__}:{kind.__qualname__}"


def game_of(episode: Episode) -> Game:
    """The game that a stored episode was played in."""
    return load_game(episode.game, episode.level, **episode.game_args).alone(episode.twin)
