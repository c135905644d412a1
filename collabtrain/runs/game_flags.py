"""The flags that give a game its settings, in training and in evaluation."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from collabtrain.errors import UsageError
from collabtrain.games.registry import game_levels
from collabtrain.records.files import read_prompts

# Settings of a game that are also flags of their own.
_PLAIN_FORMS = ("dataset_name", "dataset_config", "views", "answer")


def read_game_args(game: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """`load_game`'s keywords, from `--game_args`, its plain forms and `--prompts`."""
    written = flags.get("game_args")
    try:
        game_args = json.loads(written) if isinstance(written, str) else dict(written or {})
    except (ValueError, RecursionError):
        game_args = None
    if not isinstance(game_args, dict) or {"name", "level"} & set(game_args):
        raise UsageError("""--game_args must be a JSON object of the game's settings, such as '{"size": 8}'.""")
    if not isinstance(game_args.get("prompts", {}), Mapping):
        raise UsageError("In --game_args, prompts must map the names of a game's wording to texts.")
    game_args = {str(name): value for name, value in game_args.items()}
    if prompts := flags.get("prompts"):
        texts = prompts if isinstance(prompts, Mapping) else read_prompts(prompts)
        game_args["prompts"] = {**game_args.get("prompts", {}), **texts}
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
