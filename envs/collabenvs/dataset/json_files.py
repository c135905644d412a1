"""Opening JSON: an object on each line, or a list of them. Numbers are kept as they are written."""

import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from collabenvs.dataset.cells import BadRow, label
from collabenvs.dataset.columns import Columns
from collabenvs.dataset.parts import HEAD, Part, Record, cached_table, first_lines, open_text
from collabtrain import UsageError

_AS_WRITTEN = {"parse_int": str, "parse_float": str, "parse_constant": lambda name: None}


def _without_repeats(pairs: Sequence[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise BadRow(f"it has the key {max(keys, key=keys.count)!r} twice")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, **_AS_WRITTEN)  # type: ignore[arg-type]


def json_part(path: Path, name: str, field: str | None, columns: Columns) -> Part:
    lines = first_lines(path, name)
    if field or "".join(lines).lstrip().startswith("["):
        rows, unit = _list_items(path, name, field), "item"
    else:
        rows, unit = _lines(path), "line"
    table = cached_table(rows, path, field)
    head = table[:HEAD]["cells"]
    keys: dict[str, str] = {}
    faults = []
    for index, cells in enumerate(head):
        try:
            keys |= {label(key): key for key in _json_object(cells[0])}
        except BadRow as fault:
            faults.append(f"{name}, {unit} {index + 1}: {fault}.")
    if faults or columns.missing_from(list(keys.values())):
        _refuse_nested_rows(path, name, field)
    if faults or len(head) == 1:
        _refuse_columns(_whole_object(path), name)
    if not keys:
        raise UsageError(faults[0] if faults else f"{name} is empty. Give a file that has rows.")
    columns = columns.require(list(keys.values()), name)

    def original(index: int) -> Record:
        return json.loads(table[index]["cells"][-1])

    return Part(name, table, columns, functools.partial(_json_record, columns.used), original, unit)


def _lines(path: Path) -> Iterator[list[str]]:
    with open_text(path) as file:
        for line in file:
            yield [line.lstrip("\ufeff").strip()]  # joined files keep their marks


def _whole_object(path: Path) -> Record:
    """Empty unless the file is one object."""
    try:
        with open_text(path) as file:
            document = json.load(file)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _refuse_columns(document: Record, name: str) -> None:
    """As pandas saves a table by default. On one line, it would pass for one long row."""
    lengths = {len(value) if isinstance(value, list | dict) else 0 for value in document.values()}
    if len(document) > 1 and len(lengths) == 1 and min(lengths) > 1:
        raise UsageError(
            f"{name} is one JSON object, with an entry for each column or each row. "
            'Save a list of rows, as pandas does with orient="records".'
        )


def _refuse_nested_rows(path: Path, name: str, field: str | None) -> None:
    """If the file is one object that holds the rows somewhere inside."""
    members = _whole_object(path).items()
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
    with open_text(path) as file:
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
    if not line:
        return {}
    try:
        record = _DECODER.decode(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise BadRow("it is not one whole JSON object, {...}. Write one on each line, or a list of them")
    return record


def _json_record(used: Sequence[str], row: Sequence[list[str]]) -> Record | None:
    written = _json_object(row[0][0])
    record = {label(key): value for key, value in written.items()}
    if len(record) < len(written):
        labels = list(map(label, written))
        if twice := [name for name in used if labels.count(name) > 1]:
            raise BadRow(f"it has the key {twice[0]!r} in two spellings")
    return record or None
