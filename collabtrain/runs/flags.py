"""Every training setting as a flag, through Transformers' parser."""

import argparse
import functools
from collections.abc import Sequence
from typing import Any, NoReturn

from transformers import HfArgumentParser

from collabtrain.errors import UsageError, refuse_all, refuse_unread, unknown
from collabtrain.records.migrate import REPLACEMENTS
from collabtrain.runs.job_arguments import FIXED, JobArguments
from collabtrain.training.config import CollabConfig
from collabtrain.training.unsupported import UNSUPPORTED

_REFUSED = {*UNSUPPORTED, *FIXED}
# Older recipes have these, and the nearest name would mislead.
_FORMER = {
    "torch_dtype": "It is now called dtype.",
    "warmup_ratio": "Give the same ratio as warmup_steps.",
    "max_prompt_length": "Prompts are never cut. Leave it out.",
    "overwrite_output_dir": "A run is never overwritten. Leave it out.",
    "system_prompt": "The game writes the prompts. Change its wording with --prompts.",
    **REPLACEMENTS,
}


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
def declared_flags() -> dict[str, argparse.Action]:
    """Each setting's flag, with its default, its choices and whether it takes a list."""
    flags: dict[str, argparse.Action] = {}
    for action in _Parser()._actions:
        flags.setdefault(action.dest, action)  # a switch's --no_ flag comes second
    return flags


def read_flags(argv: Sequence[str]) -> dict[str, Any]:
    """The settings that `argv` names, still as text, so that all faults of their values can be named together."""
    if {"--help-all", "--help_all"} & set(argv):
        print(_all_help())
        raise SystemExit(0)
    parser = _Parser()
    for action in parser._actions:
        action.type = action.choices = None
        action.default = argparse.SUPPRESS
    flags, unread = parser.parse_known_args(argv)
    misspelt = [word[2:].partition("=")[0].replace("-", "_") for word in unread if word.startswith("--")]
    refuse_all([unknown_setting(name, dashes="--") for name in misspelt])
    refuse_unread(unread, ["--help", "--help-all"])
    return vars(flags)


def unknown_setting(name: str, dashes: str = "") -> str:
    """The fault of a name that is no setting. A refused setting is never suggested."""
    kind = "flag" if dashes else "setting"
    if name in _FORMER:
        return f"Unknown {kind} {dashes + name!r}. {_FORMER[name]}"
    working = [dashes + flag for flag in declared_flags() if flag not in _REFUSED]
    return str(unknown(kind, dashes + name, working, listed_by="--help-all"))


def _all_help() -> str:
    parser = _Parser()
    for action in parser._actions:
        del action.option_strings[1:]  # the spelling with hyphens
        if action.dest in _REFUSED:
            action.help = argparse.SUPPRESS
    return parser.format_help()
