"""Finding the parts of a file, a folder or a Hub dataset, and the name that each has for its split."""

import csv
import glob
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import datasets

from collabenvs.dataset.columns import Columns
from collabenvs.dataset.grids import csv_part, sheet_parts
from collabenvs.dataset.json_files import json_part
from collabenvs.dataset.parts import Part, digest_of, table_part
from collabenvs.dataset.splits import Division
from collabtrain import UsageError

DELIMITERS = {".csv": ",", ".tsv": "\t"}
JSON_KINDS = (".jsonl", ".json", ".ndjson")
TABLE_KINDS = (".parquet", ".arrow")
KINDS = (*DELIMITERS, *JSON_KINDS, *TABLE_KINDS, ".xlsx")
# What the Hub, `save_to_disk` and Excel leave beside the data.
_NO_DATA = re.compile(r"(README|LICEN[SC]E)(\.\w+)?|(config|state|dataset_(dict|infos?))\.json|cache-\w+\.arrow|~\$.*")
_SHARD = re.compile(r"-\d{5}-of-\d{5}.*")


@dataclass(frozen=True)
class Source:
    """Everything that decides which rows there are, and the split of each."""

    name: str
    config: str | None
    revision: str | None
    delimiter: str | None
    field: str | None
    columns: Columns
    division: Division
    max_bytes: int | None
    skip_bad_rows: bool

    @property
    def path(self) -> Path:
        return Path(self.name).expanduser()

    def files(self) -> list[Path]:
        """All that could hold its rows. None for a dataset on the Hub."""
        if self.path.is_file():
            return [self.path]
        return [
            file
            for file in sorted(self.path.rglob("*"))
            if file.is_file()
            and not _NO_DATA.fullmatch(file.name)
            and not any(step.startswith((".", "__")) for step in file.relative_to(self.path).parts)
        ]


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_parts(source: Source) -> tuple[list[Part], str | None]:
    """The parts, and the commit of a dataset on the Hub. Call this under `reading`."""
    name, path = source.name, source.path
    if path.is_file():
        if source.config:
            raise UsageError(f"{name} is one file, which has no configs. Leave out --dataset_config.")
        return _open_file(path, name, source), None
    if path.is_dir():
        return list(_folder_parts(source)), None
    if kind_of(path) in KINDS or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
        raise UsageError(f"There is no file {name}. Give --dataset_name a file, a folder or a Hub id.")
    options = {key: value for key, value in (("delimiter", source.delimiter), ("field", source.field)) if value}
    builder = datasets.load_dataset_builder(name, source.config, revision=source.revision, **options)
    builder.download_and_prepare()
    tables = builder.as_dataset().items()
    return [table_part(table, f"{name} ({split})", source.columns, str(split)) for split, table in tables], builder.hash


def _open_file(path: Path, name: str, source: Source) -> list[Part]:
    kind = kind_of(path)
    if kind in DELIMITERS:
        return [csv_part(path, name, source.delimiter or DELIMITERS[kind], source.columns)]
    if kind in JSON_KINDS:
        return [json_part(path, name, source.field, source.columns)]
    if kind in TABLE_KINDS:
        table = datasets.load_dataset(kind[1:], digest_of(path), data_files=glob.escape(str(path.resolve())))["train"]
        return [table_part(table, name, source.columns)]
    if kind == ".xlsx":
        return sheet_parts(path, name, source.columns)
    raise UsageError(f"{name} is of no kind that can be read. Save it as one of {', '.join(KINDS)}.")


def _folder_parts(source: Source) -> Iterator[Part]:
    files = _declared_files(source) or _named_files(source)
    if not files:
        raise UsageError(f"{source.name} holds no data. Give it files that end in one of {', '.join(KINDS)}.")
    for file, split in files:
        name = str(Path(source.name, file.relative_to(source.path) if file.is_relative_to(source.path) else file.name))
        for part in _open_file(file, name, source):
            yield replace(part, split=f"{split}/{part.split}" if part.split else split)


def _declared_files(source: Source) -> list[tuple[Path, str]]:
    """Those that the folder's dataset card lists, as on the Hub."""
    card = source.path / "README.md"
    if not source.config and not (card.exists() and re.search(rb"(?m)^configs:", card.read_bytes())):
        return []
    files = datasets.load_dataset_builder(str(source.path), source.config).config.data_files
    return [(Path(file), str(split)) for split, paths in files.items() for file in paths]


def _named_files(source: Source) -> list[tuple[Path, str]]:
    files = []
    for file in source.files():
        inner = file.relative_to(source.path)
        if kind_of(file) in KINDS:
            stem = inner.name[: inner.name.lower().rindex(kind_of(file))]
            files.append((file, (inner.parent / _SHARD.sub("", stem)).as_posix()))
        else:
            logging.getLogger(__name__).warning("%r is not read, as it is of no kind that can be.", str(file))
    return files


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
    longest_cell = csv.field_size_limit(2**31 - 1)
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # `datasets` lets the errors of its parsers and of its HTTP client through
        raise UsageError(f"Cannot read {name}: {_explained(name, error)}") from error
    finally:
        csv.field_size_limit(longest_cell)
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
    if Path(name).expanduser().exists():
        return f"{cause}. Check that it is whole, and of the kind that its name says."
    return f"{cause}. It is no file here, so check the Hub id, --dataset_config, your access and your network."
