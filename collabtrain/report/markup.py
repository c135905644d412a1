"""Tables as Markdown, CSV and LaTeX. Text from users and models stays text in each."""

import csv
import html
import io
import re
from collections.abc import Callable, Sequence

from tabulate import tabulate

from collabtrain.report.tables import Table
from collabtrain.terminal import plain

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"}


def _line(text: str) -> str:
    return " ".join(plain(text).split())


def markdown_text(text: str) -> str:
    """Without Markdown's marks. HTML's are the caller's to escape."""
    return re.sub(r"[\\`*|~$#]|(?<=\])[(\[:]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _line(text))


def as_markdown(table: Table, notes: Sequence[str] = ()) -> str:
    """The title, the table and a list of notes, with nothing left to escape."""

    def text(cell: str) -> str:
        return html.escape(markdown_text(cell), quote=False)

    title = f"{text(table.title)}:" if table.title else ""
    bullets = "\n".join(f"- {text(note)}" for note in notes)
    return "\n\n".join(filter(None, [title, _tabulated(table, text, "github"), bullets]))


def as_latex(table: Table, notes: Sequence[str] = ()) -> str:
    """A `tabular` that needs no package, and a paragraph for each note."""

    def text(cell: str) -> str:
        return re.sub("-(?=-)", "-{}", _line(cell).translate(str.maketrans(_LATEX)))  # two would join as a dash

    return "\n".join([_tabulated(table, text, "latex_raw"), *(rf"\par {text(note)}" for note in notes)])


def _tabulated(table: Table, escape: Callable[[str], str], form: str) -> str:
    """tabulate escapes no Markdown, and in LaTeX it leaves the `[` or `*` that would join a row's line break."""
    rows = [list(map(escape, row)) for row in table.rows]
    return tabulate(rows, list(map(escape, table.header)), form, disable_numparse=True)


def as_csv(rows: Sequence[Sequence[object]]) -> str:
    """A text that a spreadsheet would take for a formula gets an apostrophe before it."""
    file = io.StringIO()
    for row in rows:
        cells = [re.sub(r"^(?=[=+@-])", "'", _line(cell)) if isinstance(cell, str) else cell for cell in row]
        csv.writer(file, lineterminator="\n").writerow(cells)
    return file.getvalue().rstrip("\n")
