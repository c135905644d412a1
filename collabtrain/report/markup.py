"""Tables as Markdown, CSV and LaTeX. Text from users and models stays text in each."""

import csv
import html
import io
import re
from collections.abc import Sequence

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


def as_markdown(table: Table, notes: Sequence[str]) -> str:
    def text(cell: str) -> str:
        return html.escape(markdown_text(cell), quote=False)

    header, *rows = (f"| {' | '.join(map(text, row))} |" for row in [table.header, *table.rows])
    return "\n".join([header, "|---" * len(table.header) + "|", *rows, "", *(f"- {text(note)}" for note in notes)])


def as_latex(table: Table, notes: Sequence[str]) -> str:
    def text(cell: str) -> str:
        return _line(cell).translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in [table.header, *table.rows])
    lines = [rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\hline", header, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", *(rf"\par {text(note)}" for note in notes)])


def as_csv(rows: Sequence[Sequence[object]]) -> str:
    """A text that a spreadsheet would take for a formula gets an apostrophe before it."""
    file = io.StringIO()
    for row in rows:
        cells = [re.sub(r"^(?=[=+@-])", "'", _line(cell)) if isinstance(cell, str) else cell for cell in row]
        csv.writer(file, lineterminator="\n").writerow(cells)
    return file.getvalue().rstrip("\n")
