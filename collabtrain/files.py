"""Reading the files that users hand us, and writing ours so that a crash leaves them whole."""

import codecs
import gzip
import io
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from collabtrain.errors import UsageError, first_line, misspelt

FORMAT = 1
MAX_BYTES = 2 << 30  # of any file, once unpacked
MAX_SETTINGS_BYTES = 1 << 20
MAX_DEPTH, MAX_VALUES = 20, 100_000  # of a settings file, whose aliases could stand for billions

PathLike = str | os.PathLike[str]


class _Yaml(yaml.SafeLoader):
    """PyYAML takes `1e-4` for text, as YAML 1.1 does."""


_Yaml.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_text(path: PathLike, limit: int = MAX_BYTES) -> str:
    """A UTF-8 or UTF-16 file, gzipped or not, with any line ending."""
    try:
        with Path(path).open("rb") as file:
            data = _read_up_to(file, limit) if Path(path).stat().st_size <= limit else None
        if data and data.startswith(b"\x1f\x8b"):
            data = _read_up_to(gzip.GzipFile(fileobj=io.BytesIO(data)), limit)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if data is None:
        raise UsageError(f"{path} is over the limit of {limit >> 20} MB for such a file. Split it, or shorten it.")
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from error


def _read_up_to(file: Any, limit: int) -> bytearray | None:
    data = bytearray()
    while len(data) <= limit and (chunk := file.read(1 << 20)):
        data += chunk
    return data if len(data) <= limit else None


def _parse_object(text: str, path: PathLike, line: int) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        where = f"{path}, line {line + error.lineno - 1}"
        raise UsageError(f"{where}: cut or malformed JSON ({error.msg}). Mend or remove that line.") from error
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{path}, line {line}: JSON that is nested too deeply or holds a huge number.") from error
    if not isinstance(value, dict):
        raise UsageError(f"{path}, line {line}: expected a JSON object, {{...}}.")
    return value


def read_lines(path: PathLike) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of a JSONL file, each with its line number."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield number, _parse_object(line, path, number)


def read_keys(record: Any, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Any]:
    """A user's JSON object with its keys in lower case. Other keys may be there, unless one is a misspelling."""
    if not isinstance(record, Mapping):
        return {}
    lowered = {key.strip().lower(): value for key, value in record.items()}
    strange = set(lowered) - {*required, *optional}
    for key in (*required, *optional):
        if key not in lowered and (hint := misspelt(key, strange, 0.7 if key in required else 0.85)):
            raise UsageError(f'"{key}" is missing.{hint}')
    return lowered


def read_json(path: PathLike) -> dict[str, Any]:
    """One of our own JSON files."""
    return check_format(_parse_object(read_text(path), path, 1), str(path))


def check_format(record: dict[str, Any], where: str) -> dict[str, Any]:
    if "format" not in record:
        raise UsageError(f'{where}: no "format" key, so collabtrain did not write this.')
    if record["format"] != FORMAT:
        raise UsageError(f"{where}: format {record['format']!r}, but this release reads {FORMAT}. Upgrade collabtrain.")
    return record


def read_yaml(path: PathLike) -> dict[str, Any]:
    """A YAML or JSON file of settings."""
    text, too_deep = read_text(path, MAX_SETTINGS_BYTES), f"{path} is over the limit of {MAX_DEPTH} levels of nesting."
    try:
        try:
            settings = json.loads(text)  # YAML refuses the tabs that JSON allows
        except ValueError:
            settings = yaml.load(text, _Yaml)
    except RecursionError as error:
        raise UsageError(too_deep) from error
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        raise UsageError(f"{where}: not valid YAML ({getattr(error, 'problem', first_line(error))}).") from error
    if not isinstance(settings, dict):  # an empty file too, which would silently change nothing
        raise UsageError(f"{path}: expected lines of the form `name: value`.")
    level: list[Any] = [settings]
    for _ in range(MAX_DEPTH):
        nested = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if sum(map(len, nested)) > MAX_VALUES:
            raise UsageError(f"{path} is over the limit of {MAX_VALUES} values.")
        level = [value for each in nested for value in each]
    if any(isinstance(each, dict | list) for each in level):
        raise UsageError(too_deep)
    return {str(name).strip().lower().replace("-", "_"): value for name, value in settings.items()}


def write_text(path: Path, text: str) -> None:
    """Replaces the file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **record}, indent=2, allow_nan=False) + "\n")


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Yields a draft folder, which becomes `folder` only if the block ends well."""
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        commit_folder(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def commit_folder(draft: Path, folder: Path) -> None:
    for path in draft.rglob("*"):
        if path.is_file():
            _flush(path)
    discard_folder(folder)
    draft.rename(folder)


def discard_folder(folder: Path) -> None:
    """Renames before deleting, so that half a folder never stands under its own name."""
    if folder.exists():
        old = folder.with_name(f".{folder.name}.old")
        shutil.rmtree(old, ignore_errors=True)
        folder.rename(old)
        shutil.rmtree(old)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
