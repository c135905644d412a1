"""The flags that give a game its settings, in training and in evaluation."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from collabtrain.errors import UsageError
from collabtrain.games.registry import game_levels
from collabtrain.records import answers
from collabtrain.records.files import read_prompts

# Settings of a game that are also flags of their own.
_PLAIN_FORMS = ("dataset_name", "dataset_config", "views", "answer", "teacher")
_OF_A_TEACHER = ("labelled_by", answers.SETTING)  # what a job with no labels records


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
        game_args[name] = value
    return game_args


def has_no_labels(game_args: Mapping[str, Any]) -> bool:
    answer = game_args.get("answer")
    return "dataset_name" in game_args and isinstance(answer, str) and answer.strip().lower() == "none"


def inherited(adapter: str, recorded: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """An adapter's settings. Its teacher's answers stay in force, unless the user names other answers."""
    if not has_no_labels(recorded):
        return dict(recorded)
    if not has_no_labels({**recorded, **given}):
        return {name: value for name, value in recorded.items() if name not in (*_OF_A_TEACHER, "teacher_rows")}
    if "teacher" in given:
        return {name: value for name, value in recorded.items() if name not in _OF_A_TEACHER}
    answers.recover_from(adapter)
    return dict(recorded)


def with_default_teacher(game_args: Mapping[str, Any], model: str | None) -> dict[str, Any]:
    """The model teaches rows that have no teacher yet. An adapter's file may have named it, so it must be a model."""
    from collabtrain.players.loading import names_a_model

    is_open = has_no_labels(game_args) and not any(map(game_args.get, ("teacher", *_OF_A_TEACHER)))
    return {**game_args, "teacher": model} if is_open and model and names_a_model(model) else dict(game_args)
