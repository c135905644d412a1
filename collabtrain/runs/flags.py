"""Settings as users write them, in flags, YAML or Python, each made into a value of its field's type."""

import argparse
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NoReturn, get_type_hints

from transformers import HfArgumentParser

from collabtrain.errors import UsageError, refuse_unread
from collabtrain.games.presets import Flags
from collabtrain.games.registry import CODE
from collabtrain.records.files import read_config
from collabtrain.runs.fitting import override
from collabtrain.runs.flag_names import unknown_setting
from collabtrain.runs.game_flags import read_game_args
from collabtrain.runs.job_arguments import FIXED, JobArguments
from collabtrain.training.config import TYPES, CollabConfig
from collabtrain.training.setting_types import as_switch, read_as
from collabtrain.training.unsupported import UNSUPPORTED

_TYPES = TYPES | get_type_hints(JobArguments, include_extras=True) | {"game_args": dict | str}
_TYPES |= dict.fromkeys(("teacher", *CODE), Any)  # from Python, each may be the thing itself
_MAY_BE_NONE = ("lead_in", "resume_from_checkpoint")
_ALWAYS_SET = ("level", "model_name_or_path", "num_iterations")  # for these, None leaves the choice to the preset
_REFUSED = {*UNSUPPORTED, *FIXED}

Faults = dict[str, str]  # each message, and the setting that it is about


class _Parser(HfArgumentParser):
    def __init__(self) -> None:
        super().__init__(
            (CollabConfig, JobArguments),
            usage="collabtrain train GAME [flags]",
            description="A flag beats the config file, which beats the preset, which beats the defaults below.",
            add_help=False,
            allow_abbrev=False,
        )
        self._option_string_actions["--resume_from_checkpoint"].nargs = "?"
        self._option_string_actions["--resume_from_checkpoint"].const = "latest"
        self._option_string_actions["--report_to"].nargs = "+"

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


@functools.cache
def _declared_flags() -> dict[str, argparse.Action]:
    """Each setting's flag, with its default, its choices and whether it takes a list."""
    flags: dict[str, argparse.Action] = {}
    for action in _Parser()._actions:
        flags.setdefault(action.dest, action)  # a switch's --no_ flag comes second
    return flags


def read_flags(argv: Sequence[str]) -> dict[str, Any]:
    """The settings that `argv` names, still as text, so that all faults of their values can be named together."""
    parser = _Parser()
    if {"--help-all", "--help_all"} & set(argv):
        for action in parser._actions:
            del action.option_strings[1:]  # the spelling with hyphens
            if action.dest in _REFUSED:
                action.help = argparse.SUPPRESS
        print(parser.format_help())
        raise SystemExit(0)
    for action in parser._actions:
        action.type = action.choices = None
        action.default = argparse.SUPPRESS
    flags, unread = parser.parse_known_args(argv)
    refuse_unread(unread, parser._option_string_actions)
    return vars(flags)


def read_given(game: str, written: Mapping[str, Any], algo: str) -> tuple[Flags, Faults]:
    """The user's settings, from the flags and their config file, and the faults of any that could not be read."""
    faults: Faults = {}
    given = _read_values(game, written, faults)
    if given.get("config"):
        in_file, text_faults = read_config(given["config"])
        faults |= dict.fromkeys(text_faults, "config")
        # A key with no value leaves the preset's, except that `lead_in: null` is how a file turns the lead-in off.
        in_file = {name: value for name, value in in_file.items() if value is not None or name == "lead_in"}
        given = override(_read_values(game, in_file, faults), given)
    if algo.lower() != "grpo":  # the default is no choice, and so leaves a resumed run its own
        given.setdefault("algo", _read_value("algo", algo))
    return given, faults


def _read_values(game: str, written: Mapping[str, Any], faults: Faults) -> Flags:
    values = {}
    for name, value in written.items():
        if name not in _TYPES:
            faults[unknown_setting(name)] = name
        elif value is not None:
            try:
                values[name] = _read_value(name, value)
            except UsageError as error:
                faults[str(error)] = name
        elif _declared_flags()[name].default is None and name not in _ALWAYS_SET:
            values[name] = None
    try:
        values["game_args"] = read_game_args(game, values)
    except UsageError as error:
        faults[str(error)] = "game_args"
        values["game_args"] = {}
    return values


def _read_value(name: str, value: Any) -> Any:
    flag = _declared_flags()[name]
    if name in _MAY_BE_NONE and str(value).lower() == "none":
        return None
    if name.endswith(("_kwargs", "_config")) and isinstance(value, Mapping):
        value = {key: as_switch(item) for key, item in value.items()}
    if flag.nargs == "+" and name != "report_to" and not isinstance(value, list | tuple):
        value = [value]
    value = read_as(_TYPES[name], name, value)
    if flag.choices:  # TRL gives some beside the type
        read_as(Literal[tuple(flag.choices)], name, value)
    return value
