"""All the rows of a dataset: checked once, named by their content, and divided among the splits.

One pass measures every row, and `datasets` caches its result. After that only the rows that are played are read.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import numpy as np

from collabenvs.dataset.columns import SPLIT, BadRow, Columns, Row
from collabenvs.dataset.sources import Part, Record, open_parts, reading
from collabtrain import UsageError

SPLITS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
UNNAMED, BLANK, BAD = -1, -2, -3  # in place of a row's own split
SURVEY_VERSION = 1  # raise it when a row is read in another way, so that no cached survey is used
_SPLIT_WORDS = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
_SPLIT_WORDS |= {"validation": VALIDATION, "valid": VALIDATION, "val": VALIDATION, "dev": VALIDATION}
_MEASURES = {"key": "uint64", "lot": "uint32", "bytes": "int64", "views": "int32", "split": "int8"}


@dataclass(frozen=True)
class Selection:
    """Everything that decides which rows there are, and the split of each."""

    name: str
    config: str | None
    delimiter: str | None
    columns: Columns
    validation_share: float
    test_share: float
    max_bytes: int | None
    skip_bad_rows: bool


class Stock:
    """The distinct rows, in the order of their keys, so that nothing depends on their order in the file."""

    def __init__(self, selection: Selection) -> None:
        self.name = Path(selection.name).name if Path(selection.name).expanduser().exists() else selection.name
        with reading(selection.name):
            self._parts = open_parts(selection.name, selection.config, selection.delimiter, selection.columns)
            surveys = list(map(_survey, self._parts))
        self._ends = np.cumsum([len(part.table) for part in self._parts])
        found = {name: np.concatenate([survey[name] for survey in surveys]) for name in _MEASURES}
        bad = np.flatnonzero(found["split"] == BAD)
        if len(bad) and not selection.skip_bad_rows:
            raise UsageError(self._fault(bad))
        readable = found["split"] >= UNNAMED
        kept = np.flatnonzero(readable & (found["bytes"] <= (selection.max_bytes or np.inf)))
        self.skipped = len(bad) + int(readable.sum()) - len(kept)
        if not len(kept):
            raise UsageError(f"{selection.name} has no row to play ({self.skipped} were skipped). Add rows.")

        splits = _divide(found["split"][kept], found["lot"][kept], selection)
        order = np.argsort(found["key"][kept])
        keys = found["key"][kept][order]
        firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
        self.keys = keys[firsts]
        self.splits = np.maximum.reduceat(splits[order], firsts)  # a row that is also held out is never trained on
        self._places = kept[np.minimum.reduceat(order, firsts)]
        self._bytes = found["bytes"][self._places]
        self.most_views = int(found["views"][kept].max())
        self.by_split = {split: np.flatnonzero(self.splits == number) for number, split in enumerate(SPLITS)}
        self.hash = hashlib.sha256(self.keys.tobytes() + self.splits.tobytes()).hexdigest()[:16]
        self.row = functools.lru_cache(maxsize=4096)(self._read)

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(f'{len(rows)} {split}' for split, rows in self.by_split.items())} rows)"

    def number_of(self, key: int) -> int:
        """A row's place among `keys`."""
        number = int(np.searchsorted(self.keys, np.uint64(key)))
        if number == len(self.keys) or int(self.keys[number]) != key:
            raise UsageError(f"An episode was played on a row that {self.name} does not have. Name the same data.")
        return number

    def longest(self, count: int) -> list[tuple[str, int]]:
        """What the longest rows are called in messages, and their keys."""
        count = min(count, len(self.keys))
        numbers = sorted(np.argpartition(self._bytes, -count)[-count:], key=lambda number: -self._bytes[number])
        places = [self._locate(self._places[number]) for number in numbers]
        return [
            (f"{part.place(index)} ({self._bytes[number]} bytes)", int(self.keys[number]))
            for number, (part, index) in zip(numbers, places, strict=True)
        ]

    def original(self, key: int) -> Record:
        part, index = self._locate(self._places[self.number_of(key)])
        return part.original(index)

    def _read(self, key: int) -> Row:
        return _row_at(*self._locate(self._places[self.number_of(key)]))

    def _locate(self, place: int) -> tuple[Part, int]:
        number = int(np.searchsorted(self._ends, place, side="right"))
        return self._parts[number], int(place - (self._ends[number - 1] if number else 0))

    def _fault(self, bad: np.ndarray) -> str:
        part, index = self._locate(bad[0])
        cause = ""
        try:
            _row_at(part, index)
        except BadRow as fault:
            cause = str(fault)
        others = f" {len(bad)} rows have a fault in all." if len(bad) > 1 else ""
        return f"""{part.place(index)}: {cause}.{others} Mend it, or add "skip_bad_rows": true to --game_args."""


def load_stock(selection: Selection) -> Stock:
    """Read again only if its files have changed."""
    path = Path(selection.name).expanduser().resolve()
    files = sorted(file for file in (path, *path.rglob("*")) if file.is_file())
    return _cached_stock(selection, tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files))


@functools.lru_cache(maxsize=8)
def _cached_stock(selection: Selection, stamps: object) -> Stock:
    return Stock(selection)


def _row_at(part: Part, index: int) -> Row:
    return part.columns.read(part.decode(list(part.table[index].values())) or {})


def _survey(part: Part) -> dict[str, np.ndarray]:
    if not len(part.table):
        return {name: np.zeros(0, kind) for name, kind in _MEASURES.items()}
    settings = {"decode": part.decode, "columns": part.columns, "first": part.first, "split": part.split}
    measured = part.table.map(
        _measure_batch,
        batched=True,
        batch_size=20_000,
        with_indices=True,
        remove_columns=part.table.column_names,
        features=datasets.Features({name: datasets.Value(kind) for name, kind in _MEASURES.items()}),
        fn_kwargs=settings | {"version": SURVEY_VERSION},
        writer_batch_size=20_000,
        desc="Checking rows",
    )
    return {name: measured.data.column(name).to_numpy() for name in _MEASURES}


def _measure_batch(
    batch: Mapping[str, list[Any]],
    indices: Sequence[int],
    decode: Callable[[Sequence[Any]], Record | None],
    columns: Columns,
    first: int,
    split: str,
    version: int,
) -> dict[str, np.ndarray]:
    measures = []
    for index, cells in zip(indices, zip(*batch.values(), strict=True), strict=True):
        try:
            record = decode(cells) if index >= first else None
            if record is None:
                measures.append((0, 0, 0, 0, BLANK))
            else:
                measures.append((*_measure(columns.read(record)), _split_named(str(record.get(SPLIT)), split)))
        except BadRow:
            measures.append((0, 0, 0, 0, BAD))
    by_name = zip(_MEASURES.items(), zip(*measures, strict=True), strict=True)
    return {name: np.array(values, kind) for (name, kind), values in by_name}


def _measure(row: Row) -> tuple[int, int, int, int]:
    """Its key, the lot that draws its split, its size, and its number of views."""
    content = "\x1e".join(map("\x1f".join, (row.views, row.shared, row.choices, row.answers)))
    # By what is told alone, so that neither another answer nor another order of the seats moves a row.
    told = "\x1f".join(sorted(row.views + row.shared))
    size = len(told.encode(errors="replace")) + len("".join(row.choices).encode(errors="replace"))
    return _hash(content, 8), _hash(row.group or told, 4), size, len(row.views)


def _hash(text: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=size).digest())


@functools.lru_cache(maxsize=64)
def _split_named(in_column: str, of_part: str) -> int:
    words = re.findall("[a-z]+", f"{in_column} {of_part}".lower())
    return next((_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS), UNNAMED)


def _divide(named: np.ndarray, lots: np.ndarray, selection: Selection) -> np.ndarray:
    """A split that the dataset lacks is drawn from its training rows."""
    splits = np.where(named == UNNAMED, TRAIN, named).astype(np.int8)
    free = splits == TRAIN
    shares = lots / 2**32
    # From opposite ends, so that a larger share keeps every held-out row in its split.
    for split, drawn in ((TEST, shares < selection.test_share), (VALIDATION, shares >= 1 - selection.validation_share)):
        if not (named == split).any():
            splits[free & drawn] = split
    return splits
