"""A teacher's answers to a dataset's rows, which a game's settings name by their hash.

They may have been paid for, so they lie with the user's data and in no cache, and each job's folder gets a copy.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from collabtrain.records.files import FORMAT, PathLike, read_json, write_json

SETTING = "teacher_answers"
FILE = "teacher_answers.json"


def store() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share", "collabtrain", "teachers")


def save(record: Mapping[str, Any]) -> str:
    """Returns its hash."""
    name = _hash(record)
    store().mkdir(parents=True, exist_ok=True)
    with FileLock(store() / f"{name}.lock"):
        write_json(store() / f"{name}.json", dict(record))
    return name


def load(name: str) -> dict[str, Any] | None:
    """None if it is not here as it was saved."""
    path = store() / f"{name}.json"
    if not re.fullmatch("[0-9a-f]{16}", name) or not path.exists():
        return None
    record = read_json(path)
    return record if _hash(record) == name else None


def copy_into(folder: Path, game_args: Mapping[str, Any]) -> None:
    """Gives a job's folder those that its game uses, if any."""
    if record := load(str(game_args.get(SETTING))):
        write_json(folder / FILE, record)


def recover_from(folder: PathLike) -> None:
    """Takes back the copy of a job, or of the run that this adapter or checkpoint lies in."""
    if not Path(folder).is_dir():
        return
    for path in (Path(folder, FILE), Path(folder).resolve().parent / FILE):
        if path.is_file() and load(_hash(record := read_json(path))) is None:
            save(record)


def _hash(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps({"format": FORMAT, **record}, sort_keys=True).encode()).hexdigest()[:16]
