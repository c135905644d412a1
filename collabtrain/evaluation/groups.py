"""A group: the output folders of one method, one for each training seed."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from collabtrain.errors import UsageError
from collabtrain.evaluation.finished import Finished, first_player, require_same_recipe
from collabtrain.records.files import PathLike

Groups = Mapping[str, PathLike | Sequence[PathLike]]  # by name: a glob, or several globs or folders


def listed(folders: Sequence[PathLike] | PathLike, groups: Groups | None) -> Sequence[PathLike]:
    """The folders that a command shows beside its groups. There must be something to show."""
    if isinstance(folders, Mapping):
        raise UsageError("Methods by name go in the argument `groups`.")
    if not folders and not groups:
        raise UsageError("There is nothing to show. Name some output folders, or a --group NAME=GLOB.")
    return [folders] if isinstance(folders, str | os.PathLike) else folders


def find_groups(groups: Groups, beside: Sequence[PathLike] = ()) -> dict[str, list[Path]]:
    """Each group's folders. No folder may be in two groups, or also among those `beside` them."""
    owners = {Path(folder).resolve(): "the folders named alone" for folder in beside}
    found: dict[str, list[Path]] = {}
    for name, given in groups.items():
        patterns = [given] if isinstance(given, str | os.PathLike) else given
        if not name.strip() or not patterns:
            raise UsageError("A group needs a name and some folders, as in --group grpo='runs/grpo-*'.")
        found[name] = []
        owner = f"the group {name!r}"
        for folder in (folder for pattern in patterns for folder in _matches(name, pattern)):
            if folder.resolve() not in owners:  # a link such as `latest` is no further seed
                owners[folder.resolve()] = owner
                found[name].append(folder)
            elif (other := owners[folder.resolve()]) != owner:
                raise UsageError(f"{folder} is in both {other} and {owner}. Narrow a glob, so that it counts once.")
    return found


def _matches(name: str, pattern: PathLike) -> list[Path]:
    path = os.path.expanduser(pattern)
    matches = [path] if os.path.isdir(path) else sorted(glob.glob(path))
    folders = [Path(match) for match in matches if os.path.isdir(match)]  # not a log that lies beside a run
    if not folders:
        raise UsageError(
            f"The group {name!r} is empty: no folder matches {os.fspath(pattern)!r} from {Path.cwd()}. "
            "Its glob must match output folders, as 'runs/grpo-*' does."
        )
    return folders


def require_seeds(runs: Sequence[Finished]) -> None:
    """Refuses all but different seeds of one recipe: its runs, or else evaluations of their adapters."""
    seen: dict[str, Finished] = {}
    for run in runs:
        if (run.summary is None) != (runs[0].summary is None):
            raise UsageError(f"Of {runs[0].folder} and {run.folder}, only one is a training run. Leave out one kind.")
        require_same_recipe(runs[0], run)
        if run.summary:
            seed = f"seed {run.summary['seed']}"
        else:
            player = first_player(run.final)
            seed = f"player {player.get('adapter_sha256', player['name'])}"
        if (twin := seen.setdefault(seed, run)) is not run:
            raise UsageError(f"{twin.folder} and {run.folder} both have the {seed}. Only different seeds are pooled.")
