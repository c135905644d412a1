"""The flags that give a game its settings, in training and in evaluation."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from collabtrain.errors import UsageError
from collabtrain.games.registry import game_levels, game_settings

# Settings of a game that are also flags of their own.
_PLAIN_FORMS = ("dataset_name", "dataset_config", "views", "answer")


def read_game_args(game: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """`load_game`'s keywords, from `--game_args`, its plain forms and `--prompts`."""
    game_args = game_settings(flags.get("game_args"), flags.get("prompts"))
    known = {field.name for level in game_levels(game).values() for field in fields(level)}
    for name in _PLAIN_FORMS:
        value = flags.get(name)
        if value is None:
            continue
        if name not in known:
            raise UsageError(f"--{name} is for a game that reads rows, but {game} has no such setting. Leave it out.")
        if game_args.get(name, value) != value:
            raise UsageError(f"--{name} is {value!r}, but in --game_args it is {game_args[name]!r}. Give only one.")
        if name == "answer" and value.lower() == "none":
            raise UsageError(
                "--answer none is not supported: each row needs its right answer. Name the column that has it. "
                "If that column is called none, name it in --game_args."
            )
        game_args[name] = value
    return game_args
