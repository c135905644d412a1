"""The user's functions for a program's level, each given as itself or as `module:function`."""

import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from collabtrain import UsageError
from collabtrain.errors import first_line

SCORER_KEYWORDS = ("reply", "answers", "row", "episode")


def load_program(given: Any, setting: str) -> Callable[..., Any]:
    program = _load(given, setting)
    inner = inspect.unwrap(program)
    if not any(map(inspect.iscoroutinefunction, (program, inner, type(inner).__call__))) or not _takes(program, 0, 0):
        raise UsageError(f"The {setting} {address_of(given)} must be defined as `async def name(row, client)`.")
    return program


def load_scorer(given: Any) -> tuple[Callable[..., Any], list[str]]:
    """With the keywords that it takes."""
    scorer = _load(given, "scorer")
    keywords = [name for name in SCORER_KEYWORDS if _takes(scorer, partly=True, **{name: False})]
    if not keywords or not _takes(scorer, **dict.fromkeys(keywords, False)) or inspect.iscoroutinefunction(scorer):
        raise UsageError(
            f"The scorer {address_of(given)} must be a plain function of any of {', '.join(SCORER_KEYWORDS)}, "
            "by those names."
        )
    return scorer, keywords


def address_of(given: Any) -> str | None:
    """What a record calls it."""
    if given is None or isinstance(given, str):
        return given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"


def _load(given: Any, setting: str) -> Callable[..., Any]:
    if isinstance(given, str) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # an app is mostly no installed package
    try:
        function = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except Exception as error:  # importing runs the user's module
        raise UsageError(
            f"Cannot load the {setting} {given}: {first_line(error).rstrip('.')}. "
            "Name it as module:function, with the module in this folder or on PYTHONPATH."
        ) from error
    if not callable(function):
        raise UsageError(f"The {setting} {given!r:.60} is no function. Name it as module:function.")
    return function


def _takes(function: Callable[..., Any], *arguments: object, partly: bool = False, **keywords: object) -> bool:
    try:
        signature = inspect.signature(function)
        (signature.bind_partial if partly else signature.bind)(*arguments, **keywords)
    except (TypeError, ValueError):
        return False
    return True
