"""Settings as users write them, in flags, YAML or Python, each made into a value of its field's type."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_type_hints

from collabtrain.errors import UsageError
from collabtrain.games.presets import Flags
from collabtrain.records.files import read_config
from collabtrain.runs.fitting import override
from collabtrain.runs.flags import declared_flags, unknown_setting
from collabtrain.runs.game_flags import read_game_args
from collabtrain.runs.job_arguments import JobArguments
from collabtrain.training.config import TYPES
from collabtrain.training.setting_types import as_switch, read_as

_TYPES = TYPES | get_type_hints(JobArguments, include_extras=True) | {"game_args": dict | str}
_MAY_BE_NONE = ("lead_in", "resume_from_checkpoint")
_ALWAYS_SET = ("level", "model_name_or_path", "num_iterations")  # for these, None leaves the choice to the preset


@dataclass
class Faults:
    """Those of the settings that could not be read."""

    messages: list[str] = field(default_factory=list)
    in_game_args: bool = False  # if so, loading the game would only report what follows from them


def read_given(game: str, written: Mapping[str, Any], algo: str) -> tuple[Flags, Faults]:
    """The user's settings, from the flags and their config file, and the faults of any that could not be read."""
    faults = Faults()
    given = _read_values(game, written, faults)
    if given.get("config"):
        in_file, text_faults = read_config(given["config"])
        faults.messages += text_faults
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
            faults.messages.append(unknown_setting(name))
        elif value is not None:
            try:
                values[name] = _read_value(name, value)
            except UsageError as error:
                faults.messages.append(str(error))
        elif declared_flags()[name].default is None and name not in _ALWAYS_SET:
            values[name] = None
    try:
        values["game_args"] = read_game_args(game, values)
    except UsageError as error:
        faults.messages.append(str(error))
        faults.in_game_args = True
        values["game_args"] = {}
    return values


def _read_value(name: str, value: Any) -> Any:
    flag = declared_flags()[name]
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
