"""Reading the files that users hand us, and writing ours so that a crash leaves them whole."""

import gzip
import io
import json
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from collabtrain.errors import UsageError, first_line, misspelt
from collabtrain.records.migrate import migrate

FORMAT = 1
MAX_BYTES = 2 << 30  # of any file, once unpacked
MAX_SETTINGS_BYTES = 1 << 20
MAX_DEPTH = 20  # of a settings file
MAX_VALUES = 100_000  # on one level of a settings file, whose aliases could stand for billions
_QUOTED = "in quotes, or indented under `name: |`"

PathLike = str | os.PathLike[str]


def read_text(path: PathLike, limit: int = MAX_BYTES) -> str:
    """A UTF-8 file, gzipped or not, with any line ending."""
    try:
        with Path(path).open("rb") as file:
            if Path(path).stat().st_size > limit:
                raise _too_large(path, limit)
            data = _read_up_to(file, limit, path)  # a pipe has no size
        if data.startswith(b"\x1f\x8b"):
            data = _read_up_to(gzip.GzipFile(fileobj=io.BytesIO(data)), limit, path)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    not_utf8 = "not UTF-8 text, but perhaps UTF-16 or Latin-1. Save the file as UTF-8."
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: {not_utf8}") from error
    if "\0" in text[:2]:  # valid UTF-8, but no text begins so
        raise UsageError(f"{path}, line 1: {not_utf8}")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_up_to(file: io.BufferedIOBase, limit: int, path: PathLike) -> bytearray:
    data = bytearray()
    while chunk := file.read(1 << 20):  # `read(limit)` would reserve all of it at once
        data += chunk
        if len(data) > limit:
            raise _too_large(path, limit)
    return data


def _too_large(path: PathLike, limit: int) -> UsageError:
    return UsageError(f"{path} is over the limit of {limit >> 20} MB for such a file. Split it, or shorten it.")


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


def read_keys(record: object, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Any]:
    """A user's JSON object with its keys in lower case. Other keys may be there, unless one is a misspelling.

    Args:
        record: One parsed object of a user's file.
        required: The keys that the caller needs, in lower case.
        optional: The keys that it also reads.

    Returns:
        The object, or an empty dict if `record` is no object. A required key may be absent, for the caller to name.

    Raises:
        UsageError: If a key is missing and another looks like it.

    Example:
        >>> read_keys({"Maze": ["@*"], "note": 1}, required=["maze"])
        {'maze': ['@*'], 'note': 1}
    """
    if not isinstance(record, Mapping):
        return {}
    lowered = {key.strip().lower(): value for key, value in record.items()}
    strange = set(lowered) - {*required, *optional}
    for key in (*required, *optional):
        if key in lowered:
            continue
        likeness = 0.7 if key in required else 0.85
        if hint := misspelt(key, strange, likeness):
            raise UsageError(f'"{key}" is missing.{hint}')
    return lowered


def read_json(path: PathLike) -> dict[str, Any]:
    """One of our own JSON files."""
    return migrate(Path(path).name, check_format(_parse_object(read_text(path), path, 1), str(path)))


def check_format(record: dict[str, Any], where: str) -> dict[str, Any]:
    if "format" not in record:
        raise UsageError(f'{where}: no "format" key, so collabtrain did not write this.')
    if record["format"] != FORMAT:
        raise UsageError(f"{where}: format {record['format']!r}, but this release reads {FORMAT}. Upgrade collabtrain.")
    return record


def read_prompts(path: PathLike) -> dict[str, Any]:
    """A YAML file of texts by name. A comment that may have been meant as part of a text is refused."""
    prompts, faults = read_config(path, holds_prompts=True)
    if faults:
        raise UsageError(f"{path}: {' '.join(faults)}")
    return prompts


def read_config(path: PathLike, holds_prompts: bool = False) -> tuple[dict[str, Any], list[str]]:
    """A YAML 1.2 or JSON file's settings, in lower case with underscores, and the faults that leave it readable."""
    text = read_text(path, MAX_SETTINGS_BYTES)
    yaml = YAML(typ="safe", pure=True)
    yaml.allow_duplicate_keys = True  # all of them are named below, where the library would stop at the first
    try:
        root = yaml.compose(text)
        if not isinstance(root, MappingNode):  # an empty file too, which would silently change nothing
            raise UsageError(f"{path}: expected lines of the form `name: value`.")
        faults: list[str] = []
        for node, name in _nodes(root, "prompts" if holds_prompts else "", path):
            if isinstance(node, MappingNode):
                faults += _repeated_keys(node, _setting_name if node is root else str)
                if name == "prompts":
                    faults += _cut_texts(node, text)
            elif isinstance(node, ScalarNode) and node.style == '"':
                # JSON escapes an emoji as two halves, which YAML leaves apart.
                node.value = json.loads(json.dumps(node.value))
        settings = yaml.constructor.construct_document(root)
    except UsageError:
        raise
    except RecursionError as error:
        raise _too_deep(path) from error
    except (YAMLError, ValueError, TypeError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        fix = f" Text with a `#`, a `: ` or a leading symbol must be {_QUOTED}." if holds_prompts else ""
        if ":\N{NO-BREAK SPACE}" in text:  # as in text copied from a web page
            fix = " A colon is followed by a no-break space. Type a plain one."
        raise UsageError(f"{where}: not valid YAML ({getattr(error, 'problem', first_line(error))}).{fix}") from error
    return {_setting_name(name): value for name, value in settings.items()}, faults


def _setting_name(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def _too_deep(path: PathLike) -> UsageError:
    return UsageError(f"{path} is over the limit of {MAX_DEPTH} levels of nesting.")


def _nodes(root: Node, root_name: str, path: PathLike) -> list[tuple[Node, str]]:
    """Each mapping and scalar once, with the key that it stands under. The limits count an alias in full."""
    found: dict[int, tuple[Node, str]] = {}
    level = [(root, root_name)]
    for depth in range(MAX_DEPTH + 1):
        found |= {id(node): (node, name) for node, name in level if not isinstance(node, SequenceNode)}
        nested = [node for node, _ in level if not isinstance(node, ScalarNode)]
        if nested and depth == MAX_DEPTH:
            raise _too_deep(path)
        if sum(len(node.value) for node in nested) > MAX_VALUES:
            raise UsageError(f"{path} is over the limit of {MAX_VALUES} values.")
        level = []
        for node in nested:
            if isinstance(node, SequenceNode):
                level += [(item, "") for item in node.value]
            elif all(isinstance(key, ScalarNode) for key, _ in node.value):
                level += [(value, _setting_name(key.value)) for key, value in node.value]
            else:
                raise UsageError(f"{path}, line {node.start_mark.line + 1}: a key must be a name. Quote any braces.")
    return list(found.values())


def _repeated_keys(mapping: MappingNode, spelling: Callable[[str], str]) -> Iterator[str]:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        name = spelling(key.value)
        line = key.start_mark.line + 1
        if name in lines:
            yield f"{name!r} is given twice, on lines {lines[name]} and {line}. Keep one."
        lines.setdefault(name, line)


def _cut_texts(prompts: MappingNode, text: str) -> Iterator[str]:
    """Unquoted texts with a `#` in them: before their first word, after their last, or indented beneath."""
    for key, value in prompts.value:
        if not isinstance(value, ScalarNode) or value.style:
            continue
        comment = re.compile(rf"[ \t]*#|\s*\n[ \t]{{{key.start_mark.column + 1},}}#")
        if "#" in text[key.end_mark.index : value.start_mark.index] or comment.match(text, value.end_mark.index):
            yield (
                f"A `#` begins a comment, which would cut the prompt {key.value!r} on line {key.start_mark.line + 1}. "
                f"Its text must be {_QUOTED}."
            )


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
