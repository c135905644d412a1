"""Opening a CSV, a TSV or a workbook: cells under a header, which need not be the first row."""

import contextlib
import functools
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import openpyxl

from collabenvs.dataset.cells import BadRow, label, text_of
from collabenvs.dataset.columns import Columns
from collabenvs.dataset.delimited import split_rows
from collabenvs.dataset.parts import HEAD, Part, Record, cached_table, first_lines, open_text
from collabtrain import UsageError


def csv_part(path: Path, name: str, delimiter: str, columns: Columns) -> Part:
    lines = first_lines(path, name)
    _, header = _header(split_rows(lines, delimiter), columns)
    if columns.missing_from(header) or (columns.for_program and len(header) == 1):
        for other in sorted({*",;\t|"} - {delimiter}):
            _, cells = _header(split_rows(lines, other), columns)
            if len(columns.missing_from(cells)) < len(columns.missing_from(header)) or len(header) == 1 < len(cells):
                raise UsageError(
                    f"{name} has {other!r} between its columns, and not {delimiter!r}. "
                    f"Add --game_args '{json.dumps({'delimiter': other})}'."
                )
    rows = _csv_rows(path, name, delimiter, len(header))
    return _grid_part(cached_table(rows, path, delimiter, len(header)), name, columns)


def _csv_rows(path: Path, name: str, delimiter: str, width: int) -> Iterator[list[str]]:
    number = 1
    with open_text(path) as file:
        try:
            for cells in split_rows((line.lstrip("\ufeff") or "\n" for line in file), delimiter, width):
                yield cells
                number += 1
        except BadRow as fault:
            raise UsageError(f"{name}, row {number} {fault}. Close it, and write a quote within it twice.") from fault


def sheet_parts(path: Path, name: str, columns: Columns) -> list[Part]:
    """The sheets that have the columns. Where there are several, their names may be those of splits."""
    with contextlib.closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        tables = {sheet.title: cached_table(_sheet_rows(sheet), path, sheet.title) for sheet in book.worksheets}
    tables = {title: table for title, table in tables.items() if len(table)}
    if not tables:
        raise UsageError(f"{name} is empty. Give a file that has rows.")
    lacks = {title: columns.missing_from(_header(table[:HEAD]["cells"], columns)[1]) for title, table in tables.items()}
    titles = [title for title in tables if not lacks[title]] or [min(tables, key=lambda title: len(lacks[title]))]
    parts = [_grid_part(tables[title], f"{name} ({title})", columns, title) for title in titles]
    for title in filter(lacks.get, tables):
        logging.getLogger(__name__).warning("%s: the sheet %r is not read, as it lacks %s.", name, title, lacks[title])
    return parts if len(parts) > 1 else [replace(parts[0], split="")]


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state too few rows
    for row in sheet.iter_rows():
        yield list(map(_shown, row))


def _shown(cell: Any) -> str:
    """A spreadsheet keeps 25% as 0.25 and 007 as 7, and shows a number to 15 digits."""
    if type(cell.value) not in (int, float):
        return text_of(cell.value, "cell")
    if cell.number_format.endswith("%"):
        return f"{cell.value * 100:.15g}%"
    text = str(cell.value) if isinstance(cell.value, int) else f"{cell.value:.15g}"
    return text.zfill(len(cell.number_format)) if set(cell.number_format) == {"0"} else text


def _grid_part(table: datasets.Dataset, name: str, columns: Columns, split: str = "") -> Part:
    number, header = _header(table[:HEAD]["cells"], columns)
    columns = columns.require(header, name)

    def original(index: int) -> Record:
        cells = table[index]["cells"] + [""] * len(header)
        return dict(zip(map(str.strip, header), cells, strict=False))

    return Part(name, table, columns, functools.partial(_grid_record, header), original, first=number + 1, split=split)


def _header(rows: Iterable[list[str]], columns: Columns) -> tuple[int, list[str]]:
    """The first row that lacks the fewest columns, since a title may stand above it."""
    filled = []
    with contextlib.suppress(BadRow):  # it is named when all the rows are read
        for number, cells in enumerate(rows):
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                filled.append((number, cells))
    if columns.for_program:  # it may name no column at all, and a title has fewer cells
        filled.sort(key=lambda row: len(row[1]) == 1)
    return min(filled, key=lambda row: len(columns.missing_from(row[1])), default=(0, []))


def _grid_record(header: list[str], row: Sequence[list[str]]) -> Record | None:
    cells = row[0]
    if any(map(str.strip, cells[len(header) :])):
        raise BadRow("it has more cells than the header. Put quotes around any text that holds the separator")
    repeats_header = cells[: len(header)] == header  # joined files
    if repeats_header or not any(map(str.strip, cells)):
        return None
    return dict(zip(map(label, header), cells, strict=False))
