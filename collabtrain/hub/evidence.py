"""Finding the results that belong to an adapter. A hash of the weights decides, never a name or a folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from collabtrain.errors import UsageError
from collabtrain.evaluation.finished import Finished
from collabtrain.evaluation.store import RESULTS, SUMMARY
from collabtrain.evaluation.team_loading import training_record
from collabtrain.players.loading import model_folder
from collabtrain.records import PlayerDescription, TrainedWith
from collabtrain.records.files import PathLike
from collabtrain.records.folders import JOB


@dataclass(frozen=True)
class Adapter:
    folder: Path
    trained: TrainedWith  # its collabtrain.json, if it has one
    hashes: dict[str, str]  # by PEFT's name for each role

    @classmethod
    def read(cls, source: PathLike) -> "Adapter":
        folder = Path(model_folder(str(source))) if Path(source).is_dir() else None
        if folder is None or not (folder / "adapter_config.json").exists():
            raise UsageError(
                f"{source} is no run, checkpoint or adapter folder. Name one that has adapter_config.json."
            )
        from collabtrain.models.adapter_weights import read_weights, weights_hash
        from collabtrain.models.adapters import adapter_folder, adapter_names

        trained = training_record(str(folder))
        names = dict.fromkeys(adapter_names(trained.get("roles", [""])))
        hashes = {name: weights_hash(read_weights(adapter_folder(folder, name))) for name in names}
        return cls(folder, trained, hashes)

    @property
    def run(self) -> Path | None:
        """The run that it lies in, as `adapter`, `checkpoint-N` or `warm_start/adapter`."""
        return next((parent for parent in self.folder.resolve().parents[:2] if (parent / JOB).exists()), None)

    def is_player(self, described: PlayerDescription) -> bool:
        hashes = dict.fromkeys(seat.get("adapter_sha256") for seat in described.get("seats", [described]))
        return list(hashes) == list(dict.fromkeys(self.hashes.values()))


def evidence_of(adapter: Adapter, evaluations: Sequence[PathLike]) -> list[Finished]:
    """Its own run's test, if that tested these weights, and then the evaluations given."""
    run = adapter.run
    folders = [run, *sorted(run.glob("tests/*"))] if run else []
    tests = (Finished.read(folder) for folder in folders if (folder / SUMMARY).exists() or (folder / RESULTS).exists())
    found = [test for test in tests if adapter.is_player(test.final["players"][0])][:1]
    for evidence in map(Finished.read, evaluations):
        if not adapter.is_player(evidence.final["players"][0]):
            raise UsageError(
                f"{evidence.folder} holds the scores of other weights than those in {adapter.folder}. "
                "Evaluate this adapter, or leave that folder out of --results."
            )
        if evidence.final["split"] == "train":
            raise UsageError(f"{evidence.folder} played training tasks, which are no evidence. Leave it out.")
        if not any(Path(evidence.folder).samefile(earlier.folder) for earlier in found):
            found.append(evidence)
    return found
