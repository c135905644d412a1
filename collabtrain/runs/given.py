"""Settings as users write them, in flags, YAML or Python, each made into a value of its field's type."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, get_type_hints

from collabtrain.errors import UsageError
from collabtrain.games.presets import Flags
from collabtrain.games.registry import CODE
from collabtrain.records.files import read_config
from collabtrain.runs.fitting import override
from collabtrain.runs.game_flags import read_game_args
from collabtrain.training.flag_names import unknown_setting
from collabtrain.training.setting_types import ANY_CASE, Count, as_switch, read_as, setting

_MAY_BE_NONE = ("lead_in", "resume_from_checkpoint")
_ALWAYS_SET = ("level", "model_name_or_path", "num_iterations")  # for these, None leaves the choice to the preset

Faults = dict[str, str]  # each message, and the setting that it is about


@dataclass
class JobSettings:
    """The fields that `JobArguments` adds to TRL's or narrows."""

    preset: Annotated[str, ANY_CASE] | None = setting(None, "A training budget, or none. Default: by hardware.")
    config: str | None = setting(None, "A YAML file of flags, without their dashes.")
    level: Annotated[str, ANY_CASE] | None = setting(None, "The game's level.")
    game_args: dict[str, Any] = setting({}, "The game's settings, as JSON.")
    dataset_name: str | None = setting(None, "The file or Hub id of a game that reads rows.")
    dataset_config: str | None = setting(None, "One of that dataset's configs.")
    views: list[str] | None = setting(None, "The column that each agent sees, or one column of lists.")
    answer: str | None = setting(None, "The column with the right answer, or none for a teacher's answers.")
    teacher: str | None = setting(None, "With --answer none, any player. Default: the base model.")
    program: str | None = setting(None, "Your own agents: module:function, of a row and an OpenAI client.")
    solo_program: str | None = setting(None, "A program in which one agent sees everything, for the gap.")
    agent: list[str] = setting([], "NAME=PLAYER: it plays that agent of the program, and is not trained.")
    scorer: str | None = setting(None, "module:function, which scores an answer from 0 to 1.")
    judge: str | None = setting(None, "Any player, who scores a program's runs by the rubric.")
    rubric: str | None = setting(None, "A text file that says what makes an answer good.")
    prompts: dict[Any, Any] | str | None = setting(None, "A YAML file that replaces the game's wording.")
    wording: Literal["full", "terse"] | None = setting(None, "Where prompts are terse, full gives the rules.")
    reward_funcs: list[Any] = setting([], "Your own rewards, as module:function.")
    threads: Count | None = setting(None, "CPU threads of each process. Default: all cores.")
    lora_r: Count = setting(16, "The adapter's rank.")
    lora_target_modules: list[str] | None = setting(None, "Default: all linear layers.")


class Declared(NamedTuple):
    kind: Any
    flag: argparse.Action  # with its default, its choices and whether it takes a list


def declared(parser: argparse.ArgumentParser, *classes: type) -> dict[str, Declared]:
    """The parser's settings, with the types that the classes give them."""
    kinds = {name: kind for each in classes for name, kind in get_type_hints(each, include_extras=True).items()}
    kinds["game_args"] = dict | str
    kinds |= dict.fromkeys(("teacher", *CODE), Any)  # from Python, each may be the thing itself
    flags = reversed(parser._actions)  # a switch's --no_ flag comes second
    return {flag.dest: Declared(kinds.get(flag.dest, str), flag) for flag in flags}


def read_given(game: str, written: Mapping[str, Any], algo: str, known: Mapping[str, Declared]) -> tuple[Flags, Faults]:
    """The user's settings, from the flags and their config file, and the faults of any that could not be read."""
    faults: Faults = {}
    given = _read_values(game, written, known, faults)
    if given.get("config"):
        in_file, text_faults = read_config(given["config"])
        faults |= dict.fromkeys(text_faults, "config")
        # A key with no value leaves the preset's, except that `lead_in: null` is how a file turns the lead-in off.
        in_file = {name: value for name, value in in_file.items() if value is not None or name == "lead_in"}
        given = override(_read_values(game, in_file, known, faults), given)
    if algo.lower() != "grpo":  # the default is no choice, and so leaves a resumed run its own
        given.setdefault("algo", _read_value(known["algo"], algo))
    return given, faults


def _read_values(game: str, written: Mapping[str, Any], known: Mapping[str, Declared], faults: Faults) -> Flags:
    values = {}
    for name, value in written.items():
        if name not in known:
            faults[unknown_setting(name)] = name
        elif value is not None:
            try:
                values[name] = _read_value(known[name], value)
            except UsageError as error:
                faults[str(error)] = name
        elif known[name].flag.default is None and name not in _ALWAYS_SET:
            values[name] = None
    try:
        values["game_args"] = read_game_args(game, values)
    except UsageError as error:
        faults[str(error)] = "game_args"
        values["game_args"] = {}
    return values


def _read_value(target: Declared, value: Any) -> Any:
    name, flag = target.flag.dest, target.flag
    if name in _MAY_BE_NONE and str(value).lower() == "none":
        return None
    if name.endswith(("_kwargs", "_config")) and isinstance(value, Mapping):
        value = {key: as_switch(item) for key, item in value.items()}
    if flag.nargs in ("+", "*") and name != "report_to" and not isinstance(value, list | tuple):
        value = [value]
    value = read_as(target.kind, name, value)
    if flag.choices:  # TRL gives some beside the type
        read_as(Literal[tuple(flag.choices)], name, value)
    return value
