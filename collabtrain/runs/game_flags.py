"""The flags that give a game its settings, in training and in evaluation."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from collabtrain.episode import is_of_program
from collabtrain.errors import UsageError
from collabtrain.games.program_game import with_agents
from collabtrain.games.registry import CODE, WITHHELD, game_levels, load_game
from collabtrain.records import answers
from collabtrain.records.files import read_prompts

# Settings of a game that are also flags of their own.
_PLAIN_FORMS = ("dataset_name", "dataset_config", "views", "answer", "teacher", *CODE)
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
        if value is None or (name == "judge" and "rubric" not in known):  # there it answers a game's diagnosis
            continue
        if name not in known:
            raise UsageError(f"--{name} is for a game that reads rows, but {game} has no such setting. Leave it out.")
        if game_args.get(name, value) != value:
            raise UsageError(f"--{name} is {value!r}, but in --game_args it is {game_args[name]!r}. Give only one.")
        game_args[name] = value
    return game_args


def game_faults(game: str, values: Mapping[str, Any]) -> list[str]:
    try:
        load_game(game, values.get("level"), **values["game_args"])
    except UsageError as error:
        return [str(error)]
    return []


def read_agents(entries: Sequence[str], is_program: bool) -> dict[str, str]:
    """The player of each agent, from entries like `records=openai:MODEL@URL`."""
    if entries and not is_program:
        raise UsageError("--agent names an agent of a --program. For a game's seats, give --fixed_seats.")
    players: dict[str, str] = {}
    for entry in entries:
        agent, _, player = (part.strip() for part in entry.partition("="))
        if not agent or not player or agent in players:
            raise UsageError(f"--agent takes NAME=PLAYER, for each name once, not {entry!r}.")
        players[agent] = player
    return players


def with_fixed_agents(values: Mapping[str, Any]) -> dict[str, Any]:
    """A training job's settings, with a fixed seat for each `--agent`."""
    players = read_agents(values.get("agent", ()), bool(values["game_args"].get("program")))
    if not players:
        return dict(values)
    agents = with_agents(values["game_args"].get("agents"), list(players))
    seats = [*values.get("fixed_seats", ()), *(f"{agents.index(name)}={player}" for name, player in players.items())]
    return {**values, "game_args": values["game_args"] | {"agents": agents}, "fixed_seats": list(dict.fromkeys(seats))}


def has_no_labels(game_args: Mapping[str, Any]) -> bool:
    """Whether a teacher labels the rows."""
    answer = None if game_args.get("program") else game_args.get("answer")
    return "dataset_name" in game_args and isinstance(answer, str) and answer.strip().lower() == "none"


def inherited(adapter: str, recorded: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """An adapter's settings. Its teacher's answers stay in force, unless the user names other answers."""
    if is_of_program({**recorded, **given}):
        return _for_a_program(adapter, recorded, given)
    if not has_no_labels(recorded):
        return dict(recorded)
    if not has_no_labels({**recorded, **given}):
        return {name: value for name, value in recorded.items() if name not in (*_OF_A_TEACHER, "teacher_rows")}
    if "teacher" in given:
        return {name: value for name, value in recorded.items() if name not in _OF_A_TEACHER}
    answers.recover_from(adapter)
    return dict(recorded)


def _for_a_program(adapter: str, recorded: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A downloaded record could name any code or server, so the user names those again."""
    needed = ["program"] if given.keys() & {"scorer", "judge"} else ["program", "scorer", "judge", "rubric"]
    if missing := [name for name in needed if recorded.get(name) and not given.get(name)]:
        flags = " ".join(f"--{name} {'...' if recorded[name] == WITHHELD else recorded[name]}" for name in missing)
        raise UsageError(f"The record of {adapter} never chooses code to run. Name it again: {flags}")
    of_rows = ("seats", "messages", "prompts", "teacher_rows", *_OF_A_TEACHER)
    return {name: value for name, value in recorded.items() if name not in (*CODE, *of_rows)}


def with_default_teacher(game_args: Mapping[str, Any], model: str | None) -> dict[str, Any]:
    """The model teaches rows that have no teacher yet. An adapter's file may have named it, so it must be a model."""
    from collabtrain.players.loading import names_a_model

    is_open = has_no_labels(game_args) and not any(map(game_args.get, ("teacher", *_OF_A_TEACHER)))
    return {**game_args, "teacher": model} if is_open and model and names_a_model(model) else dict(game_args)
