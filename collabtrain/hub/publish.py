"""Gathering what is published in a folder, which is then uploaded or, in a dry run, kept."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from huggingface_hub import get_token

from collabtrain.episode import episode_lines, read_episodes
from collabtrain.errors import UsageError
from collabtrain.evaluation.finished import Finished
from collabtrain.evaluation.store import EPISODES
from collabtrain.hub import allowed, privacy
from collabtrain.hub.evidence import Adapter, evidence_of
from collabtrain.hub.upload import Repository, check_repo_id, licence_of
from collabtrain.players.loading import TRAINED_WITH
from collabtrain.records import PlayerDescription, RunJob, TrainedWith
from collabtrain.records.files import PathLike, read_json, whole_folder, write_json, write_text
from collabtrain.records.folders import JOB
from collabtrain.report.page import REPORT, write_report

if TYPE_CHECKING:  # what needs torch is imported late, so that a refusal does not wait for it
    from collabtrain.hub.weights import Base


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
    """Uploads an adapter with its card, settings, results and report, in one commit.

    No row of your data goes up, unless you ask for the episodes with `dataset`. The report shows dialogues only if
    the weights were trained and evaluated on nothing but collabtrain's generated games, with no prompts of yours.

    Args:
        source: A run, checkpoint or adapter folder. With `dataset`, a run's or an evaluation's folder.
        repo_id: The repository, as `USER/NAME`.
        results: The folders of more evaluations of the same weights, for the card.
        public: Whether anyone may see the repository.
        merge: Whether to give full fp32 weights in place of the adapter.
        dataset: Whether to publish the episodes instead, as a dataset.
        base_model: The Hub id of a base model that was loaded from a folder, or that has moved. For a base that the
            adapter records by its Hub id, it may be a folder with a copy to read.
        dry_run: A new folder that gets the files in place of the Hub.
        token: A Hub token with write access. By default, that of `hf auth login` or `HF_TOKEN`.

    Returns:
        The repository's address, or the `dry_run` folder.

    Raises:
        UsageError: If the weights are damaged or not finite, the results are of other weights, a file would hold a key
            or a local path, or the Hub refuses. Nothing is then published.

    Example:
        ```python
        from collabtrain import publish

        publish("runs/maze-cpu", "USER/NAME", dry_run="runs/preview")
        ```
    """
    check_repo_id(repo_id)
    if dataset and (results or merge or base_model):
        raise UsageError("--dataset publishes one folder's episodes. Leave out --results, --merge and --base_model.")
    if dry_run is not None and Path(dry_run).exists() and (not Path(dry_run).is_dir() or any(Path(dry_run).iterdir())):
        raise UsageError(f"{dry_run} is not empty. Give --dry_run a new folder.")
    adapter = None if dataset else Adapter.read(source)
    evidence = evidence_of(adapter, results) if adapter else [Finished.read(source)]

    from collabtrain.hub.weights import base_of

    base = adapter and base_of(adapter, base_model)
    repository = Repository(repo_id, "dataset" if dataset else "model", public, token) if dry_run is None else None

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "files")
        folder.mkdir()
        if adapter and base:
            _write_model(repo_id, adapter, evidence, base, merge, folder)
        else:
            _write_dataset(repo_id, evidence[0], folder)
        sources = [Path(source), *(Path(found.folder) for found in evidence)]
        privacy.refuse_leaks(folder, [*sources, *(path.resolve().parent for path in sources)], token or get_token())
        if repository:
            return repository.upload(folder)
        with whole_folder(Path(str(dry_run)).resolve()) as draft:
            shutil.copytree(folder, draft, dirs_exist_ok=True)
        return str(dry_run)


def _write_model(
    repo_id: str, adapter: Adapter, evidence: Sequence[Finished], base: "Base", merge: bool, folder: Path
) -> None:
    from collabtrain.hub import card
    from collabtrain.hub.recipe import Recipe
    from collabtrain.hub.weights import write_weights
    from collabtrain.models.loading import adapter_config

    recorded = adapter_config(str(adapter.folder)).base_model_name_or_path

    def name_for(player: PlayerDescription) -> str | None:
        if adapter.is_player(player):
            return repo_id
        if "adapter_sha256" in player or "model" not in player:
            return None
        return base.hub_id if recorded in (player["model"], str(Path(player["model"]).resolve())) else None

    evaluations = [results for found in evidence for results in found.tests]
    shows_episodes = allowed.has_only_our_text(adapter.trained, evaluations)
    adapter = replace(adapter, trained=cast(TrainedWith, allowed.trained_with(adapter.trained)))
    write_weights(adapter, folder, base, merge)
    shown = {}
    for number, private in enumerate(evidence, start=1):
        episodes = privacy.own_episodes(private, name_for) if shows_episodes else []
        public, episodes = privacy.scrubbed(private, name_for, episodes)
        place = folder / "results" / str(number)
        shown[place] = public
        write_json(place / public.file, public.record)
        write_text(place / EPISODES, episode_lines(episodes))
    if shown:
        write_report(list(shown), folder / REPORT)
    for place in shown:  # they were only for the report's viewer
        (place / EPISODES).unlink()

    recipe = None
    if adapter.run and "game" in adapter.trained and "settings" in (job := read_json(adapter.run / JOB)):
        recipe = Recipe.of(cast(RunJob, job), base.hub_id, base.revision)
        write_text(folder / "training.yaml", recipe.as_yaml())
    described = {"id": base.hub_id, "revision": base.revision, "licence": licence_of(base.hub_id)}
    text = card.model_card(repo_id, adapter, list(shown.values()), described, recipe, folder, merge)
    write_text(folder / "README.md", text)


def _write_dataset(repo_id: str, evidence: Finished, folder: Path) -> None:
    from collabtrain.hub import card

    evidence, episodes = privacy.scrubbed(evidence, lambda player: None, read_episodes(Path(evidence.folder, EPISODES)))
    write_json(folder / evidence.file, evidence.record)
    write_text(folder / EPISODES, episode_lines(episodes))
    write_json(folder / TRAINED_WITH, {key: evidence.final.get(key) for key in ("game", "level", "game_args")})
    write_text(folder / "README.md", card.dataset_card(repo_id, evidence, len(episodes)))
