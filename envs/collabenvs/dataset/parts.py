"""One file or table as a `datasets` table, which is read from disk a row at a time.

Text files are loaded as text. Left to guess, the loaders would make 7 of "007", nothing of "None", and a timestamp of
"1969-07-20".
"""

import functools
import gzip
import hashlib
import itertools
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import datasets
import pyarrow as pa

from collabenvs.dataset.cells import label
from collabenvs.dataset.columns import SPLIT, Columns
from collabtrain import UsageError

HEAD = 100  # rows in which a file's columns are looked for
VERSION = 5  # raise it when a file or a row is read in another way, so that nothing cached is used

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


def digest_of(path: Path) -> str:
    """Of its bytes, since a file can change and keep its size and its time."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def cached_table(rows: Iterable[list[str]], path: Path, *reading: object) -> datasets.Dataset:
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
                while batch := list(itertools.islice(unread, 1000)):
                    writer.write(pa.table({"cells": batch}, schema))
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    return datasets.Dataset.from_file(str(file))


def open_text(path: Path) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", newline="")


def first_lines(path: Path, name: str) -> list[str]:
    """The first lines, from which a file's layout is told. Very long ones come in pieces."""
    with open_text(path) as file:
        lines = list(itertools.islice(iter(functools.partial(file.readline, 1 << 16), ""), HEAD))
    if "\0" in "".join(lines[:1]):  # valid UTF-8, but no text has them
        raise UnicodeError
    if not "".join(lines).strip():
        raise UsageError(f"{name} is empty. Give a file that has rows.")
    return lines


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
