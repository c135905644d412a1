"""The rows of a CSV or TSV file. The usual readers let a stray quote swallow the rows after it."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from collabenvs.dataset.cells import BadRow


def split_rows(lines: Iterable[str], delimiter: str, width: int = 0) -> Iterator[list[str]]:
    """The cells of each row, blank ones too. `width` is the header's, where that is known."""
    unread = iter(lines)
    put_back: deque[str] = deque()
    taken: list[str] = []

    def take() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(unread, ""):
            taken.append(line)
            yield line

    while True:
        taken.clear()
        try:
            cells = next(csv.reader(take(), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True), None)
            if cells is None:
                return
        except csv.Error:
            cells = None
        if cells is None or (delimiter == "\t" and _merges_cells(taken, cells, width)):
            cells = _as_typed(taken[0].rstrip("\r\n"), delimiter)
            put_back.extendleft(reversed(taken[1:]))
        yield cells


def _merges_cells(lines: list[str], cells: list[str], width: int) -> bool:
    """Whether two stray quotes of a TSV happen to pair up, across lines that are each a whole row."""
    if len(lines) == 1 and len(cells) >= width:
        return False
    return width > 0 and all(line.count("\t") >= width - 1 for line in lines if line.strip())


def _as_typed(line: str, delimiter: str) -> list[str]:
    """One line, in which a quote that does not enclose a whole cell is text."""
    if delimiter == "\t":
        return line.split("\t")
    between = re.escape(delimiter)
    cell = rf'{between}(?: *"((?:[^"]|"")*+)" *(?={between}|$)|([^{between}]*))'
    cells = re.findall(cell, delimiter + line)
    if any(typed.lstrip().startswith('"') and typed.count('"') % 2 for _, typed in cells):
        raise BadRow("opens a quote that is never closed at the end of a cell")
    return [typed or quoted.replace('""', '"') for quoted, typed in cells]
