"""Writing to the terminal. Text from users and models is never read as markup or as control codes."""

import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

from collabtrain.errors import UsageError

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _printable(text: str) -> str:
    """What the terminal's encoding lacks is shown by its escape."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return plain(text).encode(encoding, "backslashreplace").decode(encoding)


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(text: str = "") -> None:
    if is_first_process():
        print(_printable(text), flush=True)


def show_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(title=Text(_printable(title)), title_justify="left")
    for name in header:
        table.add_column(Text(_printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    if is_first_process():
        Console(width=None if sys.stdout.isatty() else 160).print(table)


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


@contextmanager
def clear_errors() -> Iterator[None]:
    """Ends the program with one line, and no traceback, on bad input, a failing disk or Ctrl-C.

    A character that the terminal cannot show is printed as its escape.

    Returns:
        A context manager. It exits with status 2 on a `UsageError` or `OSError`, and with 130 on Ctrl-C.

    Example:
        >>> with clear_errors():
        ...     main()
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has left, as `head` does
        raise SystemExit(1) from None
    except (UsageError, OSError) as error:
        print(plain(" ".join(["error:", *str(error).splitlines(), *getattr(error, "__notes__", [])])), file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt as error:
        print(" ".join(["Interrupted.", *getattr(error, "__notes__", [])]), file=sys.stderr)
        raise SystemExit(130) from None
