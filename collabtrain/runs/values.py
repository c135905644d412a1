"""Settings as users write them, in flags, YAML or Python, each made into a value of its field's type."""

import argparse
import functools
import json
from collections.abc import Mapping, Sequence
from datetime import date
from enum import Enum
from os import PathLike
from typing import Any, NoReturn

from transformers import HfArgumentParser

from collabtrain.errors import UsageError, refuse_unread, unknown
from collabtrain.games.registry import dataset_settings, game_settings
from collabtrain.records.migrate import REPLACEMENTS
from collabtrain.runs.job_arguments import JobArguments
from collabtrain.training.config import CollabConfig

# TRL's users write these for true and false. To YAML 1.2, most are plain words.
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# What on and off stand for, in settings that are not switches.
_SWITCHED: dict[str, dict[bool, str | None]] = {
    "scale_rewards": {True: "group", False: "none"},
    "resume_from_checkpoint": {True: "latest", False: None},
    "lead_in": {False: None},
    "report_to": {False: "none"},
    "include_num_input_tokens_seen": {False: "no"},
    "eval_strategy": {False: "no"},
    "logging_strategy": {False: "no"},
    "save_strategy": {False: "no"},
}
_MAY_BE_NONE = ("lead_in", "resume_from_checkpoint")
_ALWAYS_SET = ("level", "model_name_or_path", "num_iterations")  # for these, None leaves the choice to the preset
_ANY_CASE = ("algo", "credit", "level", "optim", "preset", "roles", "warm_start_optim")
# Older TRL recipes have these, and the nearest name would mislead.
_FORMER = {
    "torch_dtype": "It is now called dtype.",
    "warmup_ratio": "Give the same ratio as warmup_steps.",
    "max_prompt_length": "Prompts are never cut. Leave it out.",
    "overwrite_output_dir": "A run is never overwritten. Leave it out.",
    **REPLACEMENTS,
    "system_prompt": "The game writes the prompts. Change its wording with --prompts.",
}
_KINDS: dict[object, str] = {int: "a whole number", float: "a number", str: "text"}


class _Parser(HfArgumentParser):
    def __init__(self) -> None:
        description = "Trains an adapter on a game. A flag beats the config file, which beats the preset."
        super().__init__((CollabConfig, JobArguments), allow_abbrev=False, description=description)
        self.settings: dict[str, argparse.Action] = {}
        for action in self._actions:
            if action.dest != "help":
                self.settings.setdefault(action.dest, action)  # a switch's --no_ flag comes second
        self.settings["resume_from_checkpoint"].nargs = "?"
        self.settings["resume_from_checkpoint"].const = "latest"
        self.settings["report_to"].nargs = "+"
        self.settings["game_args"].type = str
        self.settings["model_init_kwargs"].type = str

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


@functools.cache
def _parser() -> _Parser:
    return _Parser()


def read_flags(argv: Sequence[str]) -> dict[str, Any]:
    """Only the settings that `argv` names."""
    parser = _parser()
    unset = object()
    namespace, unread = parser.parse_known_args(argv, argparse.Namespace(**dict.fromkeys(parser.settings, unset)))
    refuse_unread(unread, [f"--{name}" for name in parser.settings])
    return {name: value for name, value in vars(namespace).items() if value is not unset}


def read_values(written: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The settings that could be read, and a fault for each of the others. `game_args` gets the game's."""
    actions = _parser().settings
    values = {}
    faults = []
    for name, value in written.items():
        try:
            if name not in actions and name in _FORMER:
                raise UsageError(f"Unknown setting {name!r}. {_FORMER[name]}")
            if name not in actions:
                raise unknown("setting", name, actions)
            if value is not None:
                values[name] = _read_value(actions[name], value)
            elif actions[name].default is None and name not in _ALWAYS_SET:
                values[name] = None
        except UsageError as error:
            faults.append(str(error))
    try:
        values["game_args"] = game_settings(values.pop("game_args", None), values.get("prompts"))
        values["game_args"] |= dataset_settings(values)
    except UsageError as error:
        faults.append(str(error))
    return values, faults


def as_switch(value: object) -> object:
    """True or False, if `value` is a word for one. Otherwise `value`."""
    return _SWITCHES.get(value.lower(), value) if isinstance(value, str) else value


def _read_value(action: argparse.Action, value: Any) -> Any:
    name = action.dest
    switch = as_switch(value)
    if isinstance(switch, bool) and switch in _SWITCHED.get(name, {}):
        return _SWITCHED[name][switch]
    if name in _MAY_BE_NONE and str(value).lower() == "none":
        return None
    if isinstance(value, Mapping) and name in ("game_args", "prompts"):
        return dict(value)
    if isinstance(value, Mapping) and name.endswith(("_kwargs", "_config")):
        return {key: as_switch(item) for key, item in value.items()}
    if action.nargs == "+":
        return [_read_item(action, item) for item in (value if isinstance(value, list | tuple) else [value])]
    return _read_item(action, value)


def _read_item(action: argparse.Action, value: Any) -> Any:
    """One value, read as the flag's text would be."""
    name = action.dest
    if name == "reward_funcs" and callable(value):
        return value
    if name == "warm_start_curriculum" and isinstance(value, Mapping):
        return json.dumps(value, default=str)
    is_switch = getattr(action.type, "__name__", "") == "string_to_bool"
    if action.choices:
        need = f"one of {', '.join(map(str, action.choices))}"
    else:
        need = "true or false" if is_switch else _KINDS.get(action.type, "another kind of value")
    fault = UsageError(f"--{name} must be {need}, not {value!r:.60}.")

    if isinstance(value, Enum):
        value = value.value
    if is_switch:
        value = as_switch(value)
    if action.type is int and isinstance(value, float) and value.is_integer():  # 1e3
        value = int(value)
    if isinstance(value, Mapping | Sequence | set | None) and not isinstance(value, str):
        raise fault
    if action.type is str and not isinstance(value, str | int | float | date | PathLike):
        raise fault
    text = str(value).lower() if name in _ANY_CASE else str(value)
    try:
        item = action.type(text) if callable(action.type) else text
    except (ValueError, TypeError, argparse.ArgumentTypeError):
        raise fault from None
    if action.choices and item not in action.choices:
        raise fault
    return item
