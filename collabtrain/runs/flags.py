"""The parser of all training flags, with TRL's."""

import argparse
import functools
from collections.abc import Sequence
from typing import Any, NoReturn

from transformers import HfArgumentParser

from collabtrain.errors import UsageError, refuse_unread
from collabtrain.runs.given import Declared, declared
from collabtrain.runs.job_arguments import FIXED, JobArguments
from collabtrain.training.config import CollabConfig
from collabtrain.training.unsupported import UNSUPPORTED

_REFUSED = {*UNSUPPORTED, *FIXED}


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
def all_settings() -> dict[str, Declared]:
    return declared(_Parser(), CollabConfig, JobArguments)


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
