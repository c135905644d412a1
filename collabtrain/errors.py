"""Errors that the user can mend."""

import difflib
from collections.abc import Iterable, Sequence


class UsageError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among `choices`, with the nearest one or the whole list."""
    choices = list(choices)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    if nearest:
        return UsageError(f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?")
    fix = f"Choose from: {', '.join(choices)}." if len(choices) <= 20 else "See --help for the list."
    return UsageError(f"Unknown {kind} {name!r}. {fix}")


def refuse_unread(unread: Sequence[str], flags: Iterable[str]) -> None:
    """Refuses the first word of a command line that its parser left over."""
    if unread:
        raise unknown("flag" if unread[0].startswith("-") else "argument", unread[0].partition("=")[0], flags)


def misspelt(wanted: str, given: Iterable[object], likeness: float = 0.7) -> str:
    """A sentence to follow the news that a key is missing, if one of those given looks like it."""
    nearest = difflib.get_close_matches(wanted, [str(each) for each in given], n=1, cutoff=likeness)
    return f" Did you mean {wanted!r} for {nearest[0]!r}?" if nearest else ""


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
