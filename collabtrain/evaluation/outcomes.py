"""Finished folders as `compare` and `aggregate` read them, and whether two are alike enough to put together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

from collabtrain.episode import Episode, read_episodes
from collabtrain.errors import UsageError
from collabtrain.evaluation.lineups import floor_name
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.statistics import by_task, guessed_range
from collabtrain.evaluation.store import EPISODES, RESULTS, SUMMARY, read_outcome
from collabtrain.evaluation.unscored import cut_rate
from collabtrain.records import Results, Summary
from collabtrain.records.files import PathLike, read_json
from collabtrain.records.folders import JOB

# Settings that change how a task is told and not which it is, so that ablations of them can be compared.
_HOW_TOLD = ("prompts", "spaced", "messages", "scratchpad", "reasoning", "history")
# What may differ between two runs of one recipe: the seed, the hardware, and how much of the same test they took.
_FREE_SETTINGS = ("seed", "data_seed", "use_cpu", "bf16", "fp16", "tf32", "test_episodes", "final_settings")
_FREE_OF_A_PLAYER = ("name", "adapter_sha256", "device", "dtype", "seats")


@dataclass(frozen=True)
class Played:
    """An evaluation, or one stage's test of a run, with the episodes of each setting."""

    results: Results
    episodes: Mapping[str, list[Episode]]

    def scores(self, setting: str) -> dict[str, float]:
        """Each task's score in a setting."""
        measured = self.episodes.get(setting, []) if setting in self.results["details"] else []
        return by_task(measured, self.results["metric"])

    def cut_rate(self, setting: str) -> float | None:
        """The share of a setting's messages that were cut off. The first release left it to the episodes."""
        details = self.results["details"][setting]
        return details["cut_rate"] if "cut_rate" in details else cut_rate(self.episodes.get(setting, []))

    @property
    def score_range(self) -> list[float]:
        """As stored. The first release stored none, so its scores must show it."""
        if "score_range" in self.results:
            return self.results["score_range"]
        return guessed_range([score for setting in self.episodes for score in self.scores(setting).values()])


@dataclass(frozen=True)
class Finished:
    """A folder's tests by stage. An evaluation has no `summary`, and "final" is its only stage."""

    folder: PathLike
    summary: Summary | None
    stages: Mapping[str, Played]

    @classmethod
    def read(cls, folder: PathLike, *names: str) -> Self:
        """`names` are the files that may hold its figures."""
        name, record = read_outcome(Path(folder), *names)
        episodes = by_setting(read_episodes(Path(folder, EPISODES)))
        if name == RESULTS:
            return cls(folder, None, {"final": Played(cast(Results, record), episodes)})
        assert name == SUMMARY
        summary = cast(Summary, record)
        stages = {
            stage: Played(results, {setting: episodes.get(f"{stage}/{setting}", []) for setting in results["details"]})
            for stage, results in summary["stages"].items()
        }
        return cls(folder, summary, stages)

    @property
    def final(self) -> Played:
        """The test of the player as it ended."""
        return self.stages["final"]


def joint_range(*tests: Played) -> tuple[float, float]:
    """A score range that holds for all of the tests."""
    ends = [end for test in tests for end in test.score_range]
    return min(ends), max(ends)


def require_same_tasks(first: Finished, second: Finished) -> None:
    """Refuses two folders whose scores cannot be paired by task."""

    def tasks(results: Results) -> dict[str, Any]:
        game_args = {name: value for name, value in results["game_args"].items() if name not in _HOW_TOLD}
        return {key: dict(results)[key] for key in ("game", "level", "metric", "split", "seed")} | {
            "game_args": game_args
        }

    if difference := next(differences(tasks(first.final.results), tasks(second.final.results)), None):
        raise UsageError(
            f"{first.folder} and {second.folder} differ in {difference}, so their tasks do not pair. "
            "Evaluate both alike."
        )


def require_same_recipe(first: Finished, second: Finished) -> None:
    """Refuses two runs that differ in more than their seed. Each may go on from its own run of an earlier recipe."""
    require_same_tasks(first, second)
    ours, theirs = _recipe(first), _recipe(second)
    if (our_start := _begun_from(first, ours)) and (their_start := _begun_from(second, theirs)):
        require_same_recipe(our_start, their_start)
        del ours["settings"]["init_adapter"]
    if difference := next(differences(ours, theirs), None):
        raise UsageError(
            f"{first.folder} and {second.folder} differ in {difference}, so they are not seeds of one recipe. "
            "Use `collabtrain compare` for them."
        )


def _begun_from(run: Finished, recipe: Mapping[str, Any]) -> Finished | None:
    """The run that was its `init_adapter`, unless that folder has since been moved or replaced."""
    folder = recipe.get("settings", {}).get("init_adapter")
    if not folder or not all(Path(folder, name).is_file() for name in (SUMMARY, EPISODES)):
        return None
    earlier = Finished.read(folder, SUMMARY)
    weights = {_player(test.results).get("adapter_sha256") for test in (earlier.final, next(iter(run.stages.values())))}
    return earlier if len(weights) == 1 and not Path(folder).samefile(run.folder) else None


def _player(results: Results) -> Mapping[str, Any]:
    return results["players"][0].get("seats", results["players"])[0]


def _recipe(run: Finished) -> dict[str, Any]:
    assert run.summary is not None
    base = next(iter(run.stages.values())).results
    recipe = {key: value for key, value in _player(base).items() if key not in _FREE_OF_A_PLAYER}
    recipe |= {"game_args": base["game_args"], "prompts_hash": base["prompts_hash"], "stages": list(run.stages)}
    recipe |= {"floor": floor_name(base), "algo": run.summary["algo"], "mix": list(run.summary.get("mix", {}))}
    if Path(run.folder, JOB).exists():  # a published run has none
        job = read_json(Path(run.folder, JOB))
        recipe |= {key: job[key] for key in ("adapter", "reward_funcs") if key in job}
        recipe["parts"] = sorted((job.get("parts") or {}).items())
        recipe["settings"] = {key: value for key, value in job.get("settings", {}).items() if key not in _FREE_SETTINGS}
    return recipe


def differences(first: Mapping[str, Any], second: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """A key that only one has is no difference, since only one release may know it."""
    for key in first:
        if key not in second or first[key] == second[key]:
            continue
        if key in ("game_args", "adapter", "settings", "sampling"):
            yield from differences(first[key], second[key], f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} ({_brief(first[key])} and {_brief(second[key])})"


def _brief(value: object) -> str:
    """The end says most about a path."""
    text = repr(value)
    return text if len(text) <= 70 else f"...{text[-67:]}"
