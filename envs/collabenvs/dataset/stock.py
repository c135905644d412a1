"""All the rows of a dataset, named by their content and divided among the splits. Only those played are read."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from collabenvs.dataset.cells import BadRow
from collabenvs.dataset.columns import Row
from collabenvs.dataset.parts import Part, Record, digest_of
from collabenvs.dataset.sources import KINDS, Source, kind_of, open_parts, reading
from collabenvs.dataset.splits import LEFT_OUT, SPLITS, TEST, UNNAMED, VALIDATION, Contexts, Name, divide, named_splits
from collabenvs.dataset.survey import BAD, BLANK, GOOD, survey_of
from collabtrain import UsageError


class Stock:
    """The distinct rows, in the order of their keys, so that nothing depends on their order in the file."""

    def __init__(self, source: Source) -> None:
        self.name = source.path.name if source.path.exists() else source.name
        with reading(source.name):
            self._parts, self.revision = open_parts(source)
            surveys = list(map(survey_of, self._parts))
        self._ends = np.cumsum([len(part.table) for part in self._parts])
        survey = pa.concat_tables(surveys)
        found = {name: survey[name].to_numpy() for name in ("state", "key", "lot", "bytes", "views")}
        named = self._named_splits(surveys, dict(source.division.chosen))
        kept = self._playable(found, named, source)
        self.skipped = int((found["state"] != BLANK).sum()) - len(kept)
        if not len(kept):
            raise UsageError(f"{source.name} has no row to play ({self.skipped} were skipped). Add rows.")

        order = kept[np.argsort(found["key"][kept], kind="stable")]
        self.keys, firsts = np.unique(found["key"][order], return_index=True)
        self._places = order[firsts]
        self._bytes = found["bytes"][self._places]
        self.most_views = int(found["views"][kept].max())
        texts = survey["contexts"].take(self._places)
        contexts = Contexts(pc.list_flatten(texts).to_numpy(), pc.list_value_length(texts).to_numpy())
        lacks = {VALIDATION, TEST} - set(np.unique(named[kept]).tolist())
        order_of_play = np.arange(len(self.keys))
        if source.division.ignores_answers and source.columns.answer:
            # Rows that differ only in their answer, or that lack one, would change the counts that the draw goes by.
            unlabelled = load_stock(replace(source, columns=replace(source.columns, answer=())))
            twins = np.searchsorted(unlabelled.keys, survey["unlabelled_key"].to_numpy()[self._places])
            self.splits: np.ndarray = unlabelled.splits[twins]
            order_of_play = np.argsort(twins, kind="stable")  # so that a seed picks the same rows
        # Of equal rows, one that is held out decides, so that none of them is trained on.
        elif source.columns.group:  # they may be in different groups
            drawn = divide(named[order], found["lot"][order], contexts, source.division, lacks)
            self.splits = np.maximum.reduceat(drawn, firsts)
        else:
            own = np.maximum.reduceat(named[order], firsts)
            self.splits = divide(own, found["lot"][self._places], contexts, source.division, lacks)
        self.overlap = contexts.overlap(self.splits, TEST)
        self.by_split = {
            split: order_of_play[self.splits[order_of_play] == number] for number, split in enumerate(SPLITS)
        }
        self.hash = hashlib.sha256(self.keys.tobytes() + self.splits.tobytes()).hexdigest()[:16]
        self.row = functools.lru_cache(maxsize=4096)(self._read)

    def __str__(self) -> str:
        return f"{self.name} ({self.counts} rows)"

    @property
    def counts(self) -> str:
        return ", ".join(f"{len(rows)} {split}" for split, rows in self.by_split.items())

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
        keys = [int(self.keys[number]) for number in numbers]
        return [(f"{self.place(key)} ({self._bytes[self.number_of(key)]} bytes)", key) for key in keys]

    def place(self, key: int) -> str:
        """What a row is called in messages."""
        part, index = self._locate(self._places[self.number_of(key)])
        return part.place(index)

    def original(self, key: int) -> Record:
        part, index = self._locate(self._places[self.number_of(key)])
        return part.original(index)

    def _read(self, key: int) -> Row:
        return _row_at(*self._locate(self._places[self.number_of(key)]))

    def _locate(self, place: int) -> tuple[Part, int]:
        number = int(np.searchsorted(self._ends, place, side="right"))
        return self._parts[number], int(place - (self._ends[number - 1] if number else 0))

    def _named_splits(self, surveys: Sequence[pa.Table], chosen: Mapping[str, int]) -> np.ndarray:
        """For each row of each part, the split that the data gives it."""
        places: dict[Name, str] = {}
        cells = [survey["split"].combine_chunks().dictionary_encode() for survey in surveys]
        for part, column in zip(self._parts, cells, strict=True):
            codes, firsts = np.unique(column.indices.fill_null(-1).to_numpy(), return_index=True)
            for code, index in zip(codes[codes >= 0], firsts[codes >= 0], strict=True):
                places.setdefault(Name(part.split, column.dictionary[code].as_py()), part.place(index))
        splits = named_splits(places, chosen)
        named = []
        for part, column in zip(self._parts, cells, strict=True):
            by_code = [splits[Name(part.split, cell)] for cell in column.dictionary.to_pylist()]
            named.append(np.array([*by_code, UNNAMED], np.int8)[column.indices.fill_null(-1).to_numpy()])
        return np.concatenate(named)

    def _playable(self, found: Mapping[str, np.ndarray], named: np.ndarray, source: Source) -> np.ndarray:
        """The places of the rows that are kept. A bad one is refused, unless those are skipped."""
        chosen = named != LEFT_OUT
        bad = np.flatnonzero(chosen & (found["state"] == BAD))
        if len(bad) and not source.skip_bad_rows:
            raise UsageError(self._fault(bad))
        fits = found["bytes"] <= (source.max_bytes or np.inf)
        return np.flatnonzero(chosen & (found["state"] == GOOD) & fits)

    def _fault(self, bad: np.ndarray) -> str:
        part, index = self._locate(bad[0])
        cause = ""
        try:
            _row_at(part, index)
        except BadRow as fault:
            cause = str(fault)
        others = f" {len(bad)} rows have a fault in all." if len(bad) > 1 else ""
        return f"""{part.place(index)}: {cause}.{others} Mend it, or add "skip_bad_rows": true to --game_args."""


def load_stock(source: Source) -> Stock:
    """Read again only if its files have changed."""
    with reading(source.name):
        digests = tuple((file.resolve(), kind_of(file) in KINDS and digest_of(file)) for file in source.files())
    return _cached_stock(source, digests)


@functools.lru_cache(maxsize=8)
def _cached_stock(source: Source, digests: object) -> Stock:
    return Stock(source)


def _row_at(part: Part, index: int) -> Row:
    return part.columns.read(part.decode(list(part.table[index].values())) or {})
