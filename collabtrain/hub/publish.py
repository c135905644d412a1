"""Gathering what is published in a folder, which is then uploaded or, in a dry run, kept."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import get_token

from collabtrain.episode import episode_lines
from collabtrain.errors import UsageError
from collabtrain.evaluation.store import EPISODES
from collabtrain.files import PathLike, read_json, whole_folder, write_json, write_text
from collabtrain.folders import JOB
from collabtrain.hub import card, privacy
from collabtrain.hub.evidence import Adapter, Outcome, evidence_of
from collabtrain.hub.recipe import training_config
from collabtrain.hub.upload import Repository, check_repo_id, licence_of
from collabtrain.hub.weights import write_weights
from collabtrain.models.loading import adapter_config
from collabtrain.players.loading import TRAINED_WITH
from collabtrain.report.page import REPORT, write_report


def publish(
    source: PathLike,
    repo_id: str,
    *,
    results: Sequence[PathLike] = (),
    public: bool = False,
    merge: bool = False,
    dataset: bool = False,
    base_model: str | None = None,
    dry_run: PathLike | None = None,
    token: str | None = None,
) -> str:
    """Uploads a run's, checkpoint's or adapter's weights with their card, in one commit. Returns where they went.

    `results` are more evaluations of the same weights. `merge` gives full weights in place of the adapter. `dataset`
    publishes the episodes of a run or an evaluation instead. `base_model` is the Hub id of a base that was loaded from
    a folder. `dry_run` is a new folder that gets the files in place of the Hub.
    """
    check_repo_id(repo_id)
    if dataset and (results or merge or base_model):
        raise UsageError("--dataset publishes one folder's episodes. Leave out --results, --merge and --base_model.")
    if dry_run is not None and Path(dry_run).exists() and (not Path(dry_run).is_dir() or any(Path(dry_run).iterdir())):
        raise UsageError(f"{dry_run} is not empty. Give --dry_run a new folder.")
    adapter = None if dataset else Adapter.read(source)
    evidence = evidence_of(adapter, results) if adapter else [Outcome.read(source)]
    base = adapter and _base_of(adapter, base_model)
    repository = Repository(repo_id, "dataset" if dataset else "model", public, token) if dry_run is None else None

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "files")
        folder.mkdir()
        if adapter and base:
            _write_model(repo_id, adapter, evidence, base, merge, folder)
        else:
            _write_dataset(repo_id, evidence[0], folder)
        sources = [Path(source), *(each.folder for each in evidence)]
        privacy.refuse_leaks(folder, [*sources, *(each.resolve().parent for each in sources)], token or get_token())
        if repository:
            return repository.upload(folder)
        with whole_folder(Path(str(dry_run)).resolve()) as draft:
            shutil.copytree(folder, draft, dirs_exist_ok=True)
        return str(dry_run)


def _base_of(adapter: Adapter, base_model: str | None) -> dict[str, Any]:
    config = adapter_config(str(adapter.folder))
    recorded = config.base_model_name_or_path
    from_folder = not recorded or Path(recorded).is_absolute() or Path(recorded).exists()
    if from_folder and not base_model:
        raise UsageError("This adapter's base model is a local folder. Give its Hub id with --base_model.")
    if base_model and not from_folder and base_model != recorded:
        raise UsageError(f"This adapter was trained on {recorded}. Leave out --base_model.")
    name = check_repo_id(base_model, "--base_model") if from_folder else recorded
    return {"id": name, "revision": None if from_folder else config.revision}


def _write_model(
    repo_id: str, adapter: Adapter, evidence: Sequence[Outcome], base: dict[str, Any], merge: bool, folder: Path
) -> None:
    recorded = adapter_config(str(adapter.folder)).base_model_name_or_path

    def own_name(player: Mapping[str, Any]) -> str | None:
        is_base = (
            "adapter_sha256" not in player
            and "model" in player
            and recorded in (player["model"], str(Path(player["model"]).resolve()))
        )
        return repo_id if adapter.is_player(player) else base["id"] if is_base else None

    write_weights(adapter, folder, base["id"], merge)
    outcomes, shown = [], []
    for number, outcome in enumerate(evidence, start=1):
        outcome, episodes = privacy.scrubbed(outcome, own_name)
        outcomes.append(outcome)
        shown.append(folder / "results" / str(number))
        write_json(shown[-1] / outcome.file, outcome.record)
        write_text(shown[-1] / EPISODES, episode_lines(episodes))
    if shown:
        write_report(shown, folder / REPORT)
    for each in shown:  # the report shows them, and --dataset publishes them
        (each / EPISODES).unlink()

    config = None
    if adapter.run and "game" in adapter.trained and "settings" in (job := read_json(adapter.run / JOB)):
        config = training_config(job, base["id"], base["revision"])
        write_text(folder / "training.yaml", yaml.safe_dump(config, sort_keys=False))
    base = base | {"licence": licence_of(base["id"])}
    write_text(folder / "README.md", card.model_card(repo_id, adapter, outcomes, base, config, folder, merge))


def _write_dataset(repo_id: str, outcome: Outcome, folder: Path) -> None:
    outcome, episodes = privacy.scrubbed(outcome, lambda player: None)
    write_json(folder / outcome.file, outcome.record)
    write_text(folder / EPISODES, episode_lines(episodes))
    write_json(folder / TRAINED_WITH, {key: outcome.results[key] for key in ("game", "level", "game_args")})
    write_text(folder / "README.md", card.dataset_card(repo_id, outcome, len(episodes)))
