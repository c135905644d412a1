"""Finished output folders, and whether two are alike enough to put together."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

from collabtrain.episode import Episode, read_episodes
from collabtrain.errors import UsageError
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.statistics import by_task
from collabtrain.evaluation.store import EPISODES, RESULTS, SUMMARY, read_outcome
from collabtrain.games.registry import DATA_HASH
from collabtrain.records import GapOrigin, Heading, PlayerDescription, Results, Summary
from collabtrain.records.files import FORMAT, PathLike, read_json
from collabtrain.records.folders import JOB

# Settings that change how a task is told and not which it is, so that ablations of them can be compared.
_HOW_TOLD = ("prompts", "spaced", "messages", "scratchpad", "reasoning", "history")
# What may differ between two runs of one recipe: the seed, the hardware, and how much of the same test they took.
_FREE_SETTINGS = ("seed", "data_seed", "use_cpu", "bf16", "fp16", "tf32", "test_episodes", "final_settings")
_FREE_OF_A_PLAYER = ("name", "adapter_sha256", "device", "dtype", "seats")


@dataclass(frozen=True)
class Finished:
    """A run with its tests by stage, or an evaluation, which has no `summary` and only the stage "final"."""

    folder: PathLike
    file: str
    record: Any  # a `Summary` or `Results`, as `file` says

    @classmethod
    def read(cls, folder: PathLike, *names: str) -> Self:
        """`names` are the files that may hold its figures, by default an evaluation's or a run's."""
        return cls(folder, *read_outcome(Path(folder), *(names or (RESULTS, SUMMARY))))

    @property
    def summary(self) -> Summary | None:
        return self.record if self.file == SUMMARY else None

    @property
    def stages(self) -> Mapping[str, Results]:
        return self.summary["stages"] if self.summary else {"final": self.record}

    @property
    def tests(self) -> list[Results]:
        """Those of every stage, in every game of a run's mix."""
        return tests_of(self.summary) if self.summary else [self.record]

    @property
    def final(self) -> Results:
        """The test of the player as it ended."""
        return self.stages["final"]

    @property
    def warm_start(self) -> str | None:
        """A sentence on what was supervised, if anything was."""
        return (self.summary or self.final["players"][0]).get("warm_start")

    @property
    def gap_origin(self) -> GapOrigin | None:
        return self.summary["gap_origin"] if self.summary else origin_of(self.final["players"][0])

    def scores(self, setting: str, stage: str = "final") -> dict[str, float]:
        """Each task's score in a setting. None has one if the setting was not measured."""
        results = self.stages[stage]
        if setting not in results["details"]:
            return {}
        label = f"{stage}/{setting}" if self.summary else setting
        return by_task(self._episodes.get(label, []), results["metric"])

    @cached_property
    def _episodes(self) -> dict[str, list[Episode]]:
        return by_setting(read_episodes(Path(self.folder, EPISODES)))


def tests_of(summary: Summary) -> list[Results]:
    """The results of every stage, in every game of the mix."""
    mixed = [results for game in summary["mix"].values() for results in game["stages"].values()]
    return [*summary["stages"].values(), *mixed]


def origin_of(player: PlayerDescription) -> GapOrigin | None:
    """Where a trained player's starting gap came from, if that was recorded."""
    return player.get("gap_origin") or player.get("seats", [player])[0].get("gap_origin")


def heading(results: Results, episodes: int) -> Heading:
    """For a record that sums up evaluations like this one, on that many of their tasks."""
    played = {key: results.get(key) for key in ("game", "level", "metric", "split", "seed")}
    return cast(Heading, {"format": FORMAT, **played, "episodes": episodes})


def joint_range(*tests: Results) -> tuple[float, float]:
    """A score range that holds for all of the tests."""
    ends = [end for results in tests for end in results["score_range"]]
    return min(ends), max(ends)


def require_same_tasks(first: Finished, second: Finished) -> None:
    """Refuses two folders whose scores cannot be paired by task."""
    if difference := first_difference(_tasks(first.final), _tasks(second.final)):
        raise UsageError(
            f"{first.folder} and {second.folder} differ in {difference}, so their tasks do not pair. "
            "Evaluate both alike."
        )


def require_same_recipe(first: Finished, second: Finished) -> None:
    """Refuses two that differ in more than their seed. Each run may go on from its own run of an earlier recipe."""
    require_same_tasks(first, second)
    ours, theirs = _recipe(first), _recipe(second)
    if (our_start := _begun_from(first, ours)) and (their_start := _begun_from(second, theirs)):
        require_same_recipe(our_start, their_start)
        del ours["settings"]["init_adapter"]
    if difference := first_difference(ours, theirs):
        raise UsageError(
            f"{first.folder} and {second.folder} differ in {difference}, so they are not seeds of one recipe. "
            "Give each recipe a --group of its own in `collabtrain compare`."
        )


def conditions(results: Results) -> dict[str, Any]:
    """All that a score depends on but the player."""
    record: Mapping[str, Any] = results
    found = _tasks(results) | {"game_args": _game_args(results, without=("prompts",))}
    if results["wording"]:
        found["wording"] = results["wording"]
    found |= {key: record[key] for key in ("episodes", "samples_per_task", "prompts_hash", "referee", "floor")}
    found["grader"] = results["settings"].get("solo", [])[1:]
    if sampling := first_player(results).get("sampling"):
        found["sampling"] = {key: sampling[key] for key in ("temperature", "max_new_tokens")}
    return found


def first_player(results: Results) -> Mapping[str, Any]:
    """The description of the measured player, or of its first seat where seats differ."""
    return results["players"][0].get("seats", results["players"])[0]


def _tasks(results: Results) -> dict[str, Any]:
    record: Mapping[str, Any] = results
    tasks = {key: record[key] for key in ("game", "level", "metric", "split", "seed")}
    return tasks | {"game_args": _game_args(results, without=_HOW_TOLD)}


def _game_args(results: Results, without: tuple[str, ...] = ()) -> dict[str, Any]:
    if DATA_HASH in results["game_args"]:  # data is told by its hash, wherever its file lay
        without += ("dataset_name",)
    return {name: value for name, value in results["game_args"].items() if name not in without}


def _recipe(run: Finished) -> dict[str, Any]:
    if run.summary is None:  # all that an evaluation knows of its player's training
        player = first_player(run.final)
        return conditions(run.final) | {"model": player.get("model"), "gap_origin": run.gap_origin}
    base = next(iter(run.stages.values()))
    recipe = {key: value for key, value in first_player(base).items() if key not in _FREE_OF_A_PLAYER}
    recipe |= {"game_args": _game_args(base), "prompts_hash": base["prompts_hash"], "stages": list(run.stages)}
    recipe |= {"floor": base["floor"], "algo": run.summary["algo"], "mix": list(run.summary["mix"])}
    if Path(run.folder, JOB).exists():  # a published run has none
        job = read_json(Path(run.folder, JOB))
        recipe |= {key: job[key] for key in ("adapter", "reward_funcs") if key in job}
        recipe["parts"] = sorted((job.get("parts") or {}).items())
        recipe["settings"] = {key: value for key, value in job.get("settings", {}).items() if key not in _FREE_SETTINGS}
    return recipe


def _begun_from(run: Finished, recipe: Mapping[str, Any]) -> Finished | None:
    """The run that was its `init_adapter`, unless that folder has since been moved or replaced."""
    folder = recipe.get("settings", {}).get("init_adapter")
    if not folder or not Path(folder, SUMMARY).is_file() or Path(folder).samefile(run.folder):
        return None
    earlier = Finished.read(folder, SUMMARY)
    ended_with = first_player(earlier.final).get("adapter_sha256")
    began_with = first_player(next(iter(run.stages.values()))).get("adapter_sha256")
    return earlier if ended_with == began_with else None


def first_difference(first: Mapping[str, Any], second: Mapping[str, Any], prefix: str = "") -> str | None:
    """A key in which they differ, with both values. A key that only one has is no difference."""
    for key in first:
        if key not in second or first[key] == second[key]:
            continue
        if key not in ("game_args", "adapter", "settings", "sampling"):
            return f"{prefix}{key} ({_brief(first[key])} and {_brief(second[key])})"
        if inner := first_difference(first[key], second[key], f"{prefix}{key}."):
            return inner
    return None


def _brief(value: object) -> str:
    """The end says most about a path."""
    text = repr(value)
    return text if len(text) <= 70 else f"...{text[-67:]}"
