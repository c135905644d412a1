"""A run's `checkpoint-N` folders: which are whole, and which are kept."""

import json
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open
from transformers import TrainerState

from collabtrain.errors import first_line
from collabtrain.records.files import discard_folder
from collabtrain.terminal import say

STATE = "trainer_state.json"
WEIGHTS = "adapter_model.safetensors"
DAMAGED = "damaged"  # the folder that they are moved to
_TRAINER_FILES = (STATE, "optimizer.pt", "scheduler.pt", "rng_state*.pth")


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    """Torch and safetensors report a full disk as errors of their own."""
    try:
        yield
    except (RuntimeError, SafetensorError) as error:
        raise OSError(f"Cannot write {folder}: {first_line(error).rstrip('.')}. Is the disk full?") from error


def checkpoints_in(run: Path) -> list[Path]:
    """The oldest first."""
    steps = {path: path.name.removeprefix("checkpoint-") for path in run.glob("checkpoint-*")}
    return sorted((path for path, step in steps.items() if step.isdecimal()), key=lambda path: int(steps[path]))


def state_of(checkpoint: Path) -> TrainerState:
    return TrainerState.load_from_json(str(checkpoint / STATE))


def drop_old_checkpoints(run: Path, limit: int | None, best: str | None) -> None:
    for old in checkpoints_in(run)[:-limit] if limit else ():
        if old.name != Path(best or "").name:  # the run's folder may have been spelt otherwise, or moved
            discard_folder(old)


def last_whole_checkpoint(run: Path, weights: Sequence[str], extras: Sequence[str] = ()) -> Path | None:
    """The one to go on from. Damaged ones are set aside, and so are later ones that need their weights."""
    for checkpoint in reversed(checkpoints_in(run)):
        fault = checkpoint_fault(checkpoint, [*weights, *extras]) or _reliance_fault(checkpoint, weights)
        if not fault:
            return checkpoint
        set_aside(checkpoint, fault)
    return None


def _reliance_fault(checkpoint: Path, weights: Sequence[str]) -> str | None:
    """A run reads the weights of its best step and of its snapshots again. Only training anew brings them back."""
    state = state_of(checkpoint)
    run = checkpoint.parent
    needed = [path for path in run.glob("snapshots/step-*") if int(path.name.partition("-")[2]) < state.global_step]
    if state.best_model_checkpoint:
        needed.append(run / Path(state.best_model_checkpoint).name)
    for folder in needed:
        if folder.exists() and (fault := fault_of(folder, weights)):
            return f"it relies on {folder.relative_to(run)}, whose {fault}"
    return None


def checkpoint_fault(checkpoint: Path, files: Sequence[str]) -> str | None:
    fault = fault_of(checkpoint, [*files, *_TRAINER_FILES, "**/*.json"])
    if not fault and (ranks := {path.name for path in checkpoint.glob("rng_state_*.pth")}):
        fault = fault_of(checkpoint, [f"rng_state_{rank}.pth" for rank in range(max(2, len(ranks)))])
    return fault and f"its {fault}"


def fault_of(folder: Path, patterns: Sequence[str]) -> str | None:
    """Names the first of these files that is missing or unreadable."""
    for pattern in patterns:
        if not any(folder.glob(pattern)):
            return f"{pattern.replace('*', '')} is missing"
    for path in sorted({path for pattern in patterns for path in folder.glob(pattern)}):
        if not _is_whole(path):
            return f"{path.relative_to(folder)} is cut or corrupt"
    return None


def keep_if_whole(folder: Path, files: Sequence[str]) -> bool:
    """Whether a folder that can be made again is there to be used."""
    if folder.exists() and (fault := fault_of(folder, [*files, "**/*.json"])):
        set_aside(folder, f"its {fault}")
    return folder.exists()


def set_aside(folder: Path, fault: str) -> None:
    (folder.parent / DAMAGED).mkdir(exist_ok=True)
    place = Path(tempfile.mkdtemp(prefix=f"{folder.name}-", dir=folder.parent / DAMAGED))
    folder.rename(place / folder.name)
    say(f"Warning: {folder} is damaged: {fault}. It is now in {place}, and the run goes on from before it.")


def _is_whole(path: Path) -> bool:
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".safetensors":
            safe_open(path, "pt")
        else:
            with zipfile.ZipFile(path) as archive:  # as torch saves, with a checksum for each tensor
                return archive.testzip() is None
    except (OSError, ValueError, SafetensorError, zipfile.BadZipFile):
        return False
    return True
