"""Errors that the user can mend."""

import difflib
from collections.abc import Iterable, Sequence


class UsageError(ValueError):
    """Bad input, which the user can mend. Under `clear_errors` it ends the program without a traceback.

    Args:
        message: One line that names the cause and the fix.

    Example:
        >>> raise UsageError("The lock has 3 to 9 pins, not 40. Give fewer.")
    """


class Diverged(ArithmeticError):
    """Something that learns is no longer finite. Its arguments are what, and the flag of its learning rate."""


def unknown(kind: str, name: object, choices: Iterable[str], listed_by: str = "--help") -> UsageError:
    """The error for a name that is not among `choices`, with the nearest one or the whole list."""
    choices = list(choices)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    if nearest:
        return UsageError(f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?")
    fix = f"Choose from: {', '.join(choices)}." if len(choices) <= 20 else f"See {listed_by} for the list."
    return UsageError(f"Unknown {kind} {name!r}. {fix}")


def refuse_unread(unread: Sequence[str], flags: Iterable[str]) -> None:
    """Refuses the first word of a command line that its parser left over."""
    if unread:
        word = unread[0].partition("=")[0]
        raise unknown("flag" if word.startswith("-") else "argument", word, flags)


def refuse_all(faults: Sequence[str], config: str | None = None) -> None:
    """Refuses all the faults of a job's settings in one message, if there are any. `config` is its config file."""
    if not faults:
        return
    if len(faults) == 1:
        raise UsageError(f"With {config}: {faults[0]}" if config else faults[0])
    subject = f"With {config}, the settings" if config else "The settings"
    numbered = " ".join(f"({number}) {fault}" for number, fault in enumerate(faults, start=1))
    raise UsageError(f"{subject} have {len(faults)} faults. {numbered}")


def misspelt(wanted: str, given: Iterable[object], likeness: float = 0.7) -> str:
    """A sentence to follow the news that a key is missing, if one of those given looks like it."""
    nearest = difflib.get_close_matches(wanted, [str(key) for key in given], n=1, cutoff=likeness)
    return f" Did you mean {wanted!r} for {nearest[0]!r}?" if nearest else ""


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
