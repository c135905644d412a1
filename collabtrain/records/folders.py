"""Output folders. One belongs to one job, which may go on there after a kill; no other job may write to it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from collabtrain.errors import UsageError
from collabtrain.processes import on_first
from collabtrain.records import answers
from collabtrain.records.files import read_json, write_json
from collabtrain.records.migrate import may_be_unrecorded

JOB = "job.json"
_SERVED = "served"  # adapters that a vLLM server read before the job began
_ELSEWHERE = "Choose another --output_dir"
_DIGEST = "_digest"  # ends the key of a `source_digest`


@contextmanager
def claim(folder: Path, job: Mapping[str, Any], resume: bool = True, rewrite: bool = True) -> Iterator[None]:
    """Holds a folder that is empty or, if `resume`, has this same job in it. With `rewrite`, it gets any newer keys."""
    lock = FileLock(folder / ".lock")
    try:
        on_first(_claim, folder, json.loads(json.dumps(job)), resume, lock)
        if rewrite or not on_first((folder / JOB).exists):
            on_first(write_json, folder / JOB, dict(job))
        on_first(answers.copy_into, folder, job.get("game_args") or {})
        yield
    finally:
        lock.release()


def check_folder(folder: Path, job: Mapping[str, Any], resume: bool) -> None:
    """Refuses what `claim` would, and writes nothing. `job` may be only a part of one."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. {_ELSEWHERE}.")
    if (folder / JOB).exists():
        if not resume:
            raise UsageError(f"{folder} already holds a run. {_ELSEWHERE}, or add --resume_from_checkpoint.")
        stored = read_json(folder / JOB)
        if difference := _difference({key: stored[key] for key in job if key in stored}, job, ""):
            raise UsageError(f"{folder} holds a different job: {difference}. {_ELSEWHERE}, or repeat its settings.")
    elif folder.exists() and any(not path.name.startswith(".") and path.name != _SERVED for path in folder.iterdir()):
        raise UsageError(f"{folder} holds other files. {_ELSEWHERE}.")


def _claim(folder: Path, job: dict[str, Any], resume: bool, lock: FileLock) -> None:
    check_folder(folder, job, resume)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UsageError(f"Another process is writing to {folder}. {_ELSEWHERE}, or let it finish.") from None


def _difference(stored: Any, wanted: Any, name: str) -> str | None:
    if isinstance(stored, list) and isinstance(wanted, list) and len(stored) == len(wanted):
        stored, wanted = dict(enumerate(stored)), dict(enumerate(wanted))
    if isinstance(stored, dict) and isinstance(wanted, dict):
        # A setting that only one release knows must not lock a job out of its folder.
        lenient = name in ("settings", "game_args", "adapter")
        keys = [key for key in wanted | stored if not lenient or (key in wanted and key in stored)]
        keys = [key for key in keys if key in stored or not may_be_unrecorded(key)]
        inner = (_difference(stored.get(key), wanted.get(key), f"{name}.{key}".strip(".")) for key in keys)
        return next(filter(None, inner), None)
    if stored == wanted or (stored is None and wanted in ([], {})):  # a key that was added since, and is not in use
        return None
    if name.endswith(("fingerprint", "adapter_sha256")):
        return f"it was played with other weights or another chat template ({name} differs)"
    if name.endswith(_DIGEST):
        return f"the source of its {name.removesuffix(_DIGEST).rpartition('.')[2]} has been edited since"
    return f"its {name} is {str(stored)[:70]}, not {str(wanted)[:70]}"
