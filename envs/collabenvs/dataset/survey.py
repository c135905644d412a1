"""The one pass that checks and measures every row. `datasets` caches its result."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import datasets
import pyarrow as pa

from collabenvs.dataset.cells import BadRow, text_of
from collabenvs.dataset.columns import SPLIT, Columns, Row
from collabenvs.dataset.parts import VERSION, Part, Record

GOOD, BLANK, BAD = range(3)
SHORTEST_PASSAGE = 200  # characters
_UNMEASURED: tuple[int, int, int, int, int, list[int]] = (0, 0, 0, 0, 0, [])
_MEASURES = pa.schema(
    {
        "state": pa.int8(),
        "split": pa.string(),
        "key": pa.uint64(),
        "unlabelled_key": pa.uint64(),
        "lot": pa.uint32(),
        "bytes": pa.int64(),
        "views": pa.int32(),
        "contexts": pa.list_(pa.uint64()),
    }
)


def survey_of(part: Part) -> pa.Table:
    if not len(part.table):
        return _MEASURES.empty_table()
    measured = part.table.map(
        _measure_batch,
        batched=True,
        batch_size=20_000,
        with_indices=True,
        remove_columns=part.table.column_names,
        features=datasets.Features.from_arrow_schema(_MEASURES),
        fn_kwargs={"decode": part.decode, "columns": part.columns, "first": part.first, "version": VERSION},
        writer_batch_size=20_000,
        desc="Checking rows",
    )
    return measured.data.table.select(_MEASURES.names).cast(_MEASURES)


def _measure_batch(
    batch: Mapping[str, list[Any]],
    indices: Sequence[int],
    decode: Callable[[Sequence[Any]], Record | None],
    columns: Columns,
    first: int,
    version: int,
) -> pa.Table:
    measures: list[tuple[Any, ...]] = []
    for index, cells in zip(indices, zip(*batch.values(), strict=True), strict=True):
        split = None
        try:
            record = decode(cells) if index >= first else None
            if record is None:
                measures.append((BLANK, None, *_UNMEASURED))
            else:
                split = text_of(record.get(SPLIT), SPLIT)
                measures.append((GOOD, split, *_measure(columns.read(record), columns)))
        except BadRow:
            measures.append((BAD, split, *_UNMEASURED))
    return pa.table(list(map(list, zip(*measures, strict=True))), schema=_MEASURES)


def _measure(row: Row, columns: Columns) -> tuple[int, int, int, int, int, list[int]]:
    """Its key with and without answers, the lot that draws its split, its size, its views, and its context's hashes."""
    unlabelled = "\x1e".join(map("\x1f".join, (row.views, row.shared, row.choices, ())))
    content = unlabelled + "\x1f".join(row.answers)
    # By what is told alone, so that neither another answer nor another order of the seats moves a row.
    told = "\x1f".join(sorted(row.views + row.shared))
    size = len(told.encode(errors="replace")) + len("".join(row.choices).encode(errors="replace"))
    contexts = [_hash(" ".join(text.casefold().split()), 8) for text in _context(row, columns)]
    return _hash(content, 8), _hash(unlabelled, 8), _hash(row.group or told, 4), size, len(row.views), contexts


def _context(row: Row, columns: Columns) -> list[str]:
    """All that a row's question is about, and then each passage of that."""
    if not row.views:  # a program's row, in which only a long cell can be taken for a passage
        passages = [text for text in row.shared if len(text) >= SHORTEST_PASSAGE]
        return list(dict.fromkeys(["\n".join(passages or row.shared), *passages]))
    held = list(row.views)
    passages = [text for name, text in zip(columns.shared, row.shared, strict=True) if text and name != "question"]
    if len(columns.views) > 1:
        asked = held.pop(columns.views.index("question") if "question" in columns.views else 0)
        if "question" not in columns.views and len(asked) > max(map(len, held)):  # so it is a passage too
            passages.append(asked)
    return list(dict.fromkeys(["\n".join(sorted(held)), *held, *passages]))


def _hash(text: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=size).digest())
