"""The types that settings are declared with, and reading a value as one. Pydantic does the checking."""

import functools
import json
from collections.abc import Mapping
from dataclasses import MISSING, field, fields
from datetime import date
from enum import Enum
from os import PathLike
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError

from collabtrain.errors import UsageError
from collabtrain.evaluation.store import MAX_EPISODES


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _as_json(value: object) -> object:
    return json.dumps(value, default=str) if isinstance(value, Mapping) else value


ANY_CASE = BeforeValidator(_lower)
NOT_EMPTY = Field(min_length=1)

Count = Annotated[int, Field(ge=1)]
Episodes = Annotated[int, Field(ge=1, le=MAX_EPISODES)]
Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]
Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_]{1,40}$", to_lower=True)]
JsonText = Annotated[str, BeforeValidator(_as_json)]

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
# What a value must be, by pydantic's name for the error.
_NEEDS = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "string_type": "text",
    "string_pattern_mismatch": "plain words",
    "list_type": "a list",
    "too_short": "one value or more",
    "dict_type": "a mapping of names to values",
    "greater_than": "above {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "below {lt:.10g}",
    "less_than_equal": "at most {le:.10g}",
    "literal_error": "{expected}",
}


def setting(default: object, text: str) -> Any:
    """A dataclass field with its help text."""
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata={"help": text})
    return field(default=default, metadata={"help": text})


def defaults_of(settings: type) -> dict[str, Any]:
    return {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(settings)
    }


def read_as(kind: Any, name: str, value: object) -> Any:
    """The setting's value as one of the type `kind`, or a `UsageError` that says what it must be."""
    switch = as_switch(value)
    if isinstance(switch, bool) and switch in _SWITCHED.get(name, {}):
        return _SWITCHED[name][switch]
    try:
        return _adapter(kind).validate_python(_as_text(value))
    except ValidationError as error:
        first = error.errors()[0]
        need = _NEEDS.get(first["type"], "another kind of value").format(**first.get("ctx", {}))
        raise UsageError(f"--{name} must be {need}, not {value!r:.60}.") from None


def as_switch(value: object) -> object:
    """True or False, if `value` is a word for one. Otherwise `value`."""
    return _SWITCHES.get(value.lower(), value) if isinstance(value, str) else value


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))


def _as_text(value: object) -> object:
    """A value is read as its flag's text would be. So `true` is no number, and a date or a number may be a name."""
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, int | float | date | PathLike):
        return str(value)
    return value
