"""Finding the results that belong to an adapter. A hash of the weights decides, never a name or a folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file

from collabtrain.errors import UsageError, first_line
from collabtrain.evaluation.store import RESULTS, SUMMARY, read_outcome
from collabtrain.files import PathLike
from collabtrain.folders import JOB
from collabtrain.models.adapters import adapter_folder, adapter_names, weights_hash
from collabtrain.players.loading import model_folder, trained_with

WEIGHTS = "adapter_model.safetensors"


@dataclass(frozen=True)
class Adapter:
    folder: Path
    trained: dict[str, Any]  # its collabtrain.json, if it has one
    hashes: dict[str, str]  # by PEFT's name for each role

    @classmethod
    def read(cls, source: PathLike) -> "Adapter":
        folder = Path(model_folder(str(source))) if Path(source).is_dir() else None
        if folder is None or not (folder / "adapter_config.json").exists():
            raise UsageError(
                f"{source} is no run, checkpoint or adapter folder. Name one that has adapter_config.json."
            )
        trained, hashes = trained_with(str(folder)), {}
        for name in dict.fromkeys(adapter_names(trained.get("roles", [""]))):
            path = Path(adapter_folder(folder, name), WEIGHTS)
            try:
                hashes[name] = weights_hash(load_file(path))
            except (OSError, SafetensorError) as error:
                raise UsageError(f"Cannot read {path}: {first_line(error)}. Name a whole checkpoint.") from error
        return cls(folder, trained, hashes)

    @property
    def run(self) -> Path | None:
        """The run that it lies in, as `adapter`, `checkpoint-N` or `warm_start/adapter`."""
        return next((parent for parent in self.folder.resolve().parents[:2] if (parent / JOB).exists()), None)

    def is_player(self, described: Mapping[str, Any]) -> bool:
        hashes = dict.fromkeys(seat.get("adapter_sha256") for seat in described.get("seats", [described]))
        return list(hashes) == list(dict.fromkeys(self.hashes.values()))


@dataclass(frozen=True)
class Outcome:
    """A run's summary or an evaluation's results."""

    folder: Path
    file: str
    record: dict[str, Any]

    @classmethod
    def read(cls, folder: PathLike) -> "Outcome":
        return cls(Path(folder), *read_outcome(Path(folder), SUMMARY, RESULTS))

    @property
    def results(self) -> dict[str, Any]:
        """Of a run, those of its final stage."""
        return self.record["stages"]["final"] if self.file == SUMMARY else self.record


def evidence_of(adapter: Adapter, evaluations: Sequence[PathLike]) -> list[Outcome]:
    """Its own run's test, if that tested these weights, and then the evaluations given."""
    run = adapter.run
    tests = [run, *sorted(run.glob("tests/*"))] if run else []
    own = (Outcome.read(folder) for folder in tests if (folder / SUMMARY).exists() or (folder / RESULTS).exists())
    found = [outcome for outcome in own if adapter.is_player(outcome.results["players"][0])][:1]
    for outcome in map(Outcome.read, evaluations):
        if not adapter.is_player(outcome.results["players"][0]):
            raise UsageError(
                f"{outcome.folder} holds the scores of other weights than those in {adapter.folder}. "
                "Evaluate this adapter, or leave that folder out of --results."
            )
        if outcome.results["split"] == "train":
            raise UsageError(f"{outcome.folder} played training tasks, which are no evidence. Leave it out.")
        found += [outcome] * all(outcome.folder.resolve() != each.folder.resolve() for each in found)
    return found
