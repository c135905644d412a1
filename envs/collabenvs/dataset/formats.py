"""Opening one file or table as a `datasets` table, which is read from disk a row at a time.

Text files are loaded as text. Left to guess, the loaders would make 7 of "007", nothing of "None", and a timestamp of
"1969-07-20".
"""

import contextlib
import functools
import glob
import gzip
import hashlib
import itertools
import json
import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import datasets
import openpyxl
import pyarrow as pa

from collabenvs.dataset.cells import BadRow, label, text_of
from collabenvs.dataset.columns import SPLIT, Columns
from collabenvs.dataset.delimited import split_rows
from collabtrain import UsageError

DELIMITERS = {".csv": ",", ".tsv": "\t"}
JSON_KINDS = (".jsonl", ".json", ".ndjson")
TABLE_KINDS = (".parquet", ".arrow")
KINDS = (*DELIMITERS, *JSON_KINDS, *TABLE_KINDS, ".xlsx")
HEAD = 100  # rows in which a file's columns are looked for
ENCODING = "utf-8-sig"
VERSION = 2  # raise it when a file or a row is read in another way, so that nothing cached is used

Record = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """One file, one sheet, or one split of a Hub dataset."""

    name: str
    table: datasets.Dataset
    columns: Columns
    decode: Callable[[Sequence[Any]], Record | None]  # the table's cells to values by label, or None for a blank row
    original: Callable[[int], Record]  # a row with all its columns, under the user's own names
    unit: str = "row"
    first: int = 0  # of the table's rows, the first that holds data
    split: str = ""  # its own name for it, if it has one

    def place(self, index: int) -> str:
        return f"{self.name}, {self.unit} {index + 1}"


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def digest_of(path: Path) -> str:
    """Of its bytes, since a file can change and keep its size and its time."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def open_file(path: Path, name: str, columns: Columns, delimiter: str | None, field: str | None) -> list[Part]:
    kind = kind_of(path)
    if kind in DELIMITERS:
        return [_csv_part(path, name, delimiter or DELIMITERS[kind], columns)]
    if kind in JSON_KINDS:
        return [_json_part(path, name, field, columns)]
    if kind in TABLE_KINDS:
        return [table_part(_load(kind[1:], path), name, columns)]
    if kind == ".xlsx":
        return _sheet_parts(path, name, columns)
    raise UsageError(f"{name} is of no kind that can be read. Save it as one of {', '.join(KINDS)}.")


def _load(builder: str, path: Path, **options: Any) -> datasets.Dataset:
    files = glob.escape(str(path.resolve()))
    return datasets.load_dataset(builder, digest_of(path), data_files=files, split="train", **options)


def _cached(rows: Iterable[list[str]], path: Path, *reading: object) -> datasets.Dataset:
    """A table with the cells of each row in its one column. `rows` is read only the first time."""
    key = hashlib.sha256(repr((digest_of(path), reading, VERSION)).encode()).hexdigest()[:32]
    file = Path(datasets.config.HF_DATASETS_CACHE, "collabtrain", key, "rows.arrow")
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f"{uuid.uuid4().hex}.draft")  # several processes may write at once
        schema = pa.schema({"cells": pa.list_(pa.string())})
        unread = iter(rows)
        try:
            with pa.OSFile(str(draft), "wb") as sink, pa.ipc.new_stream(sink, schema) as writer:
                while batch := list(itertools.islice(unread, 10_000)):
                    writer.write(pa.table({"cells": batch}, schema))
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    return datasets.Dataset.from_file(str(file))


def _open_text(path: Path) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=ENCODING, newline="")
    return path.open(encoding=ENCODING, newline="")


def _head(path: Path, name: str) -> list[str]:
    """The first lines, from which a file's layout is told. Very long ones come in pieces."""
    with _open_text(path) as file:
        lines = list(itertools.islice(iter(functools.partial(file.readline, 1 << 16), ""), HEAD))
    if "\0" in "".join(lines[:1]):  # valid UTF-8, but no text has them
        raise UnicodeError
    if not "".join(lines).strip():
        raise UsageError(f"{name} is empty. Give a file that has rows.")
    return lines


# CSV and spreadsheets


def _csv_part(path: Path, name: str, delimiter: str, columns: Columns) -> Part:
    lines = _head(path, name)
    _, header = _header(split_rows(lines, delimiter), columns)
    if columns.missing_from(header):
        for other in sorted({*",;\t|"} - {delimiter}):
            _, cells = _header(split_rows(lines, other), columns)
            if len(columns.missing_from(cells)) < len(columns.missing_from(header)) or len(header) == 1 < len(cells):
                raise UsageError(
                    f"{name} has {other!r} between its columns, and not {delimiter!r}. "
                    f"Add --game_args '{json.dumps({'delimiter': other})}'."
                )
    rows = _csv_rows(path, name, delimiter, len(header))
    return _grid_part(_cached(rows, path, delimiter, len(header)), name, columns)


def _csv_rows(path: Path, name: str, delimiter: str, width: int) -> Iterator[list[str]]:
    number = 1
    with _open_text(path) as file:
        try:
            for cells in split_rows((line.lstrip("\ufeff") or "\n" for line in file), delimiter, width):
                yield cells
                number += 1
        except BadRow as fault:
            raise UsageError(f"{name}, row {number} {fault}. Close it, and write a quote within it twice.") from fault


def _sheet_parts(path: Path, name: str, columns: Columns) -> list[Part]:
    """The sheets that have the columns. Where there are several, their names may be those of splits."""
    with contextlib.closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        tables = {sheet.title: _cached(_sheet_rows(sheet), path, sheet.title) for sheet in book.worksheets}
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
    return min(filled, key=lambda row: len(columns.missing_from(row[1])), default=(0, []))


def _grid_record(header: list[str], row: Sequence[list[str]]) -> Record | None:
    cells = row[0]
    if any(map(str.strip, cells[len(header) :])):
        raise BadRow("it has more cells than the header. Put quotes around any text that holds the separator")
    repeats_header = cells[: len(header)] == header  # joined files
    if repeats_header or not any(map(str.strip, cells)):
        return None
    return dict(zip(map(label, header), cells, strict=False))


# JSON

_AS_WRITTEN = {"parse_int": str, "parse_float": str, "parse_constant": lambda name: None}


def _without_repeats(pairs: Sequence[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise BadRow(f"it has the key {max(keys, key=keys.count)!r} twice")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, **_AS_WRITTEN)  # type: ignore[arg-type]


def _json_part(path: Path, name: str, field: str | None, columns: Columns) -> Part:
    lines = _head(path, name)
    is_list = bool(field) or "".join(lines).lstrip().startswith("[")
    if is_list:
        table, unit = _cached(_list_items(path, name, field), path, field), "item"
        head = [cells[0] for cells in table[:HEAD]["cells"]]
    else:
        table, unit = _load("text", path, encoding=ENCODING), "line"
        head = table[:HEAD]["text"]
    keys: dict[str, str] = {}
    faults = []
    for index, line in enumerate(head):
        try:
            keys |= {label(key): key for key in _json_object(line)}
        except BadRow as fault:
            faults.append(f"{name}, {unit} {index + 1}: {fault}.")
    if faults or columns.missing_from(list(keys.values())):
        _refuse_nested_rows(path, name, field)
    if not keys:
        raise UsageError(faults[0] if faults else f"{name} is empty. Give a file that has rows.")
    columns = columns.require(list(keys.values()), name)

    def original(index: int) -> Record:
        return json.loads(table[index]["cells"][1] if is_list else table[index]["text"].lstrip("\ufeff").strip())

    return Part(name, table, columns, functools.partial(_json_record, columns.used), original, unit)


def _refuse_nested_rows(path: Path, name: str, field: str | None) -> None:
    """If the file is one object that holds the rows somewhere inside."""
    try:
        with _open_text(path) as file:
            document = json.load(file)
    except (ValueError, RecursionError):
        return
    members = document.items() if isinstance(document, dict) else ()
    lists = {key: value for key, value in members if value and isinstance(value, list) and isinstance(value[0], dict)}
    if '"qas"' in json.dumps(lists.get("data", [])[:1]):
        raise UsageError(
            f"{name} is in SQuAD's own format, which nests questions in paragraphs and those in articles. "
            "Give a row for each question, as the Hub's rajpurkar/squad has."
        )
    if lists and not field:
        raise UsageError(
            f"{name} is one JSON object, with a list under {' and '.join(map(repr, lists))}. "
            f"If those are its rows, add --game_args '{json.dumps({'field': next(iter(lists))})}'."
        )


def _list_items(path: Path, name: str, field: str | None) -> Iterator[list[str]]:
    """Each item of a document's list as JSON: with its numbers as they are written, and as numbers."""
    with _open_text(path) as file:
        text = file.read()
    try:
        items, typed = _DECODER.decode(text), json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}, line {error.lineno}: cut or malformed JSON ({error.msg}). Mend it.") from error
    except BadRow as fault:
        raise UsageError(f"{name} has an object that cannot be read: {fault}. Keep one.") from fault
    for key in field.split(".") if field else ():
        items, typed = (items.get(key), typed.get(key)) if isinstance(items, dict) else (None, None)
    if not isinstance(items, list):
        _refuse_nested_rows(path, name, None)
        raise UsageError(f"{name} has no list under {field!r}. Mend the setting field, or leave it out.")
    for pair in zip(items, typed, strict=True):
        yield list(map(json.dumps, pair))


def _json_object(line: str) -> Record:
    if not (line := line.lstrip("\ufeff").strip()):  # joined files keep their marks
        return {}
    try:
        record = _DECODER.decode(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise BadRow("it is not one whole JSON object, {...}. Write one on each line, or a list of them")
    return record


def _json_record(used: Sequence[str], row: Sequence[Any]) -> Record | None:
    written = _json_object(row[0] if isinstance(row[0], str) else row[0][0])  # a line, or the cells of an item
    record = {label(key): value for key, value in written.items()}
    if len(record) < len(written):
        labels = list(map(label, written))
        if twice := [name for name in used if labels.count(name) > 1]:
            raise BadRow(f"it has the key {twice[0]!r} in two spellings")
    return record or None


# Typed tables


def table_part(table: datasets.Dataset, name: str, columns: Columns, split: str = "") -> Part:
    columns = columns.require(table.column_names, name)
    original = table.__getitem__
    table = table.select_columns([column for column in table.column_names if columns.reads(column)])
    classes = {
        label(column): feature.names
        for column, feature in table.features.items()
        if isinstance(feature, datasets.ClassLabel)
        and (label(column) == SPLIT or not isinstance(columns.first_choice, int))
    }
    decode = functools.partial(_table_record, list(map(label, table.column_names)), classes)
    return Part(name, table, columns, decode, original, split=split)


def _table_record(labels: Sequence[str], classes: Mapping[str, Sequence[str]], cells: Sequence[Any]) -> Record | None:
    record = dict(zip(labels, cells, strict=True))
    for column, names in classes.items():
        number = record[column]
        record[column] = None if number is None or number < 0 else names[number]
    return record if any(cell not in (None, "") for cell in cells) else None
