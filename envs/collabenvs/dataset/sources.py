"""Opening a file, a folder or a Hub dataset with `datasets`.

Text files are loaded as text. Left to guess, the loaders would make 7 of "007", nothing of "None", and a timestamp of
"1969-07-20".
"""

import csv
import functools
import glob
import gzip
import itertools
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import datasets

from collabenvs.dataset.columns import SPLIT, BadRow, Columns, label
from collabtrain import UsageError

DELIMITERS = {".csv": ",", ".tsv": "\t"}
JSON_KINDS = (".jsonl", ".json", ".ndjson")
TABLE_KINDS = (".parquet", ".arrow")
KINDS = (*DELIMITERS, *JSON_KINDS, *TABLE_KINDS)
HEAD = 100  # rows in which a file's columns are looked for
ENCODING = "utf-8-sig"

Record = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """One file, or one split of a Hub dataset."""

    name: str
    split: str  # its own name for it, if it has one
    table: datasets.Dataset
    columns: Columns
    decode: Callable[[Sequence[Any]], Record | None]  # the table's cells to values by label, or None for a blank row
    original: Callable[[int], Record]  # a row with all its columns, under the user's own names
    unit: str = "row"
    first: int = 0  # of the table's rows, the first that holds data

    def place(self, index: int) -> str:
        return f"{self.name}, {self.unit} {index + 1}"


def open_parts(name: str, config: str | None, delimiter: str | None, columns: Columns) -> list[Part]:
    """Call this under `reading`."""
    path = Path(name).expanduser()
    if path.is_file():
        if config:
            raise UsageError(f"{name} is one file, which has no configs. Leave out --dataset_config.")
        return [_open_file(path, name, "", delimiter, columns)]
    if path.is_dir():
        files = datasets.load_dataset_builder(str(path), config).config.data_files
        return [
            _open_file(Path(file), str(Path(name, Path(file).name)), str(split), delimiter, columns)
            for split, paths in files.items()
            for file in paths
        ]
    if _kind(path) in KINDS or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
        raise UsageError(f"There is no file {name}. Give --dataset_name a file, a folder or a Hub id.")
    tables = datasets.load_dataset(name, config, **({"delimiter": delimiter} if delimiter else {}))
    return [_table_part(table, f"{name} ({split})", str(split), columns) for split, table in tables.items()]


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Gives the faults that `datasets` meets as one line, and keeps it from announcing local files to its makers."""
    verbosity = datasets.logging.get_verbosity()
    hide_bars = datasets.is_progress_bar_enabled() and not sys.stderr.isatty()
    counting = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    if hide_bars:
        datasets.disable_progress_bars()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counting and not Path(name).expanduser().exists()
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # `datasets` lets the errors of its parsers and of its HTTP client through
        raise UsageError(f"Cannot read {name}: {_explained(name, error)}") from error
    finally:
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counting
        datasets.logging.set_verbosity(verbosity)
        if hide_bars:
            datasets.enable_progress_bars()


def _explained(name: str, error: BaseException) -> str:
    if isinstance(error, datasets.exceptions.DatasetGenerationError):
        error = error.__cause__ or error
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text, but perhaps UTF-16 or Latin-1. Save it as UTF-8."
    cause = " ".join(str(error).split())[:300].rstrip(".")
    if found := re.search(r"Expected \d+ fields in line (\d+)", cause):
        return f"row {found[1]}: {_TOO_WIDE}."
    if found := re.search(r"EOF inside string starting at row (\d+)", cause):
        return f"row {int(found[1]) + 1} opens a quote that is never closed. Mend that row."
    if Path(name).expanduser().exists():
        return f"{cause}. Check that it is whole, and of the kind that its name says."
    return f"{cause}. It is no file here, so check the Hub id, --dataset_config, your access and your network."


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open_file(path: Path, name: str, split: str, delimiter: str | None, columns: Columns) -> Part:
    kind = _kind(path)
    if kind in DELIMITERS:
        return _csv_part(path, name, split, delimiter or DELIMITERS[kind], columns)
    if kind in JSON_KINDS:
        return _json_part(path, name, split, columns)
    if kind in TABLE_KINDS:
        return _table_part(_load(kind[1:], path), name, split, columns)
    raise UsageError(f"{name} is of no kind that can be read. Save it as one of {', '.join(KINDS)}.")


def _load(builder: str, path: Path, **options: Any) -> datasets.Dataset:
    return datasets.load_dataset(builder, data_files=glob.escape(str(path.resolve())), split="train", **options)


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


# CSV

_TOO_WIDE = "it has more cells than the header. Put quotes around any text that holds the separator"


def _csv_part(path: Path, name: str, split: str, delimiter: str, columns: Columns) -> Part:
    lines = _head(path, name)
    number, header = _header(lines, delimiter, columns)
    if columns.missing_from(header):
        for other in sorted({*",;\t|"} - {delimiter}):
            cells = _header(lines, other, columns)[1]
            if len(columns.missing_from(cells)) < len(columns.missing_from(header)) or len(header) == 1 < len(cells):
                raise UsageError(
                    f"{name} has {other!r} between its columns, and not {delimiter!r}. "
                    f"Add --game_args '{json.dumps({'delimiter': other})}'."
                )
    columns = columns.require(header, name)
    names = [str(place) for place in range(len(header) + 1)]  # the last shows a row that runs over
    table = _load(
        "csv",
        path,
        delimiter=delimiter,
        column_names=names,
        features=datasets.Features({place: datasets.Value("string") for place in names}),
        encoding=ENCODING,
        index_col=False,
        na_filter=False,
        skip_blank_lines=False,  # so that rows are numbered as a spreadsheet shows them
        skipinitialspace=delimiter != " ",
    )

    def original(index: int) -> Record:
        return dict(zip(header, table[index].values(), strict=False))

    return Part(name, split, table, columns, functools.partial(_csv_record, header), original, first=number + 1)


def _header(lines: Sequence[str], delimiter: str, columns: Columns) -> tuple[int, list[str]]:
    """The first row that lacks the fewest columns, since a title may stand above it."""
    rows = []
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")):
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                rows.append((number, cells))
    except csv.Error:  # a cell too long for this reader, so the header is behind us
        pass
    return min(rows, key=lambda row: len(columns.missing_from(row[1])), default=(0, []))


def _csv_record(header: Sequence[str], cells: Sequence[str]) -> Record | None:
    if cells[-1].strip():
        raise BadRow(_TOO_WIDE)
    repeats_header = cells[0].lstrip("\ufeff") == header[0] and list(cells[1:-1]) == list(header[1:])  # joined files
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


def _json_part(path: Path, name: str, split: str, columns: Columns) -> Part:
    is_list = "".join(_head(path, name)).lstrip().startswith("[")
    table = _load("text", path, encoding=ENCODING, sample_by="document" if is_list else "line")
    if is_list:
        table = table.map(_list_items, batched=True, fn_kwargs={"name": name})
    unit = "item" if is_list else "line"
    keys: dict[str, str] = {}
    faults = []
    for index, line in enumerate(table[:HEAD]["text"]):
        try:
            keys |= {label(key): key for key in _json_object(line)}
        except BadRow as fault:
            faults.append(f"{name}, {unit} {index + 1}: {fault}.")
    if not keys:
        raise UsageError(faults[0] if faults else f"{name} is empty. Give a file that has rows.")
    columns = columns.require(list(keys.values()), name)

    def original(index: int) -> Record:
        return json.loads(table[index]["typed" if is_list else "text"].lstrip("\ufeff"))

    return Part(name, split, table, columns, functools.partial(_json_record, columns.used), original, unit)


def _list_items(batch: Mapping[str, list[str]], name: str) -> dict[str, list[str]]:
    """A line for each item of a document that is one list."""
    try:
        items = _DECODER.decode(batch["text"][0])
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}, line {error.lineno}: cut or malformed JSON ({error.msg}). Mend it.") from error
    except BadRow as fault:
        raise UsageError(f"{name} has an object that cannot be read: {fault}. Keep one.") from fault
    typed = json.loads(batch["text"][0])
    return {"text": list(map(json.dumps, items)) or [""], "typed": list(map(json.dumps, typed)) or [""]}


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


def _json_record(used: Sequence[str], cells: Sequence[str]) -> Record | None:
    written = _json_object(cells[0])
    record = {label(key): value for key, value in written.items()}
    if len(record) < len(written):
        labels = list(map(label, written))
        if twice := [name for name in used if labels.count(name) > 1]:
            raise BadRow(f"it has the key {twice[0]!r} in two spellings")
    return record or None


# Typed tables


def _table_part(table: datasets.Dataset, name: str, split: str, columns: Columns) -> Part:
    columns = columns.require(table.column_names, name)
    original = table.__getitem__
    table = table.select_columns([column for column in table.column_names if label(column) in (*columns.used, SPLIT)])
    classes = {
        label(column): feature.names
        for column, feature in table.features.items()
        if isinstance(feature, datasets.ClassLabel) and not isinstance(columns.first_choice, int)
    }
    decode = functools.partial(_table_record, list(map(label, table.column_names)), classes)
    return Part(name, split, table, columns, decode, original)


def _table_record(labels: Sequence[str], classes: Mapping[str, Sequence[str]], cells: Sequence[Any]) -> Record | None:
    record = dict(zip(labels, cells, strict=True))
    for column, names in classes.items():
        number = record[column]
        record[column] = None if number is None or number < 0 else names[number]
    return record if any(cell not in (None, "") for cell in cells) else None
