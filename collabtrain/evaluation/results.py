"""Summing up episodes into the figures of `results.json`."""

import os
import platform
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from collabtrain.episode import Episode
from collabtrain.evaluation.controls import NO_TWIN, NOTHING_TO_TELL, idle_controls
from collabtrain.evaluation.diagnosis import summarise_findings
from collabtrain.evaluation.failures import EXAMPLES, count_failures, count_unscored, examples_of, fault_of
from collabtrain.evaluation.intervals import UNIT, Range
from collabtrain.evaluation.lineups import CONTROLS, floor_of
from collabtrain.evaluation.statistics import by_task, difference, estimate, guessed_range, range_of
from collabtrain.games.game import Game, checked_range
from collabtrain.games.tasks import split_of_task, task_from_json
from collabtrain.records import Details, Estimate, Figures, Provenance, Results
from collabtrain.rollout import OVERFLOW

_PACKAGES = ("collabtrain", "jax", "torch", "transformers", "trl", "peft")
NO_SOLO_PROGRAM = "no --solo_program was given"


def by_setting(episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
    """The episodes of each setting, in the order given."""
    settings = defaultdict(list)
    for episode in episodes:
        settings[episode.setting].append(episode)
    return dict(settings)


def scores_of(results: Results, episodes: Iterable[Episode], setting: str) -> dict[str, float]:
    """Each task's score in a setting, from an evaluation's episodes. None has one if it is `unmeasured`."""
    measured = by_setting(episodes).get(setting, []) if setting in results["details"] else []
    return by_task(measured, results["metric"])


def summarise(game: Game, episodes: Sequence[Episode]) -> Figures:
    """The figures of an evaluation's episodes, which must include team and silent ones."""
    played = by_setting(episodes)
    bounds = list(checked_range(game))
    swapped_tasks = {episode.task_id: episode.swapped_task for episode in episodes if episode.swapped_task}
    unmeasured = {} if "solo" in played else {"solo": NO_SOLO_PROGRAM if game.is_program else NO_TWIN}
    if not game.is_program:  # whose controls replace the replies themselves, and so need no check
        unmeasured |= idle_controls(game, played["team"], played, swapped_tasks)
    scores = {setting: by_task(group, game.metric) for setting, group in played.items()}
    scores |= {setting: {} for setting in unmeasured}
    losses: dict[str, Estimate | None] = {}
    for control in CONTROLS:
        by_seat = {setting: scores[setting] for setting in played if setting.startswith(f"{control}_")}
        if headline := _least_needed_seat(by_seat, unmeasured):
            scores[control] = by_seat[control] = headline
        losses |= {setting: difference(scores["team"], tasks, bounds) for setting, tasks in by_seat.items()}
    played = {setting: group for setting, group in played.items() if setting not in unmeasured}
    names = sorted({name for episode in episodes for name in episode.scores} - {game.metric})
    other_ranges = {name: _other_range(name, episodes, bounds) for name in names}
    seen = range_of(bounds, _scores_named(game.metric, episodes))
    tasks = {episode.task_id: episode.task for episode in episodes}.values()
    splits = [split_of_task(game.env, task_from_json(game.env, task)) for task in tasks]
    return {
        "metric": game.metric,
        "score_range": bounds,
        "floor": floor_of(game),
        "training_tasks": splits.count("train"),
        "scores": {setting: estimate(tasks, bounds) for setting, tasks in scores.items()},
        "gap": difference(scores["solo"], scores["team"], bounds),
        "lead": difference(scores["team"], scores["silent"], bounds),
        "losses": losses,
        "unmeasured": unmeasured,
        "details": {setting: _details(game, group, seen, other_ranges) for setting, group in played.items()},
    }


def _least_needed_seat(by_seat: Mapping[str, dict[str, float]], unmeasured: Mapping[str, str]) -> dict[str, float]:
    """A control's headline scores, since talk did it only if every seat's words matter. Empty if a control failed."""
    if any(unmeasured.get(setting) not in (None, NOTHING_TO_TELL) for setting in by_seat):
        return {}
    measured = [scores for scores in by_seat.values() if scores]
    return max(measured, key=lambda scores: fmean(scores.values()), default={})


def _scores_named(name: str, episodes: Iterable[Episode]) -> list[float]:
    return [episode.scores[name] for episode in episodes if name in episode.scores]


def _other_range(name: str, episodes: Sequence[Episode], bounds: Range) -> Range:
    """No game declares one. A score that looks like a share is taken for one, and any other for one like the metric."""
    scores = _scores_named(name, episodes)
    if min(scores) >= 0 and 0 < max(scores) <= 1:
        return UNIT
    if not any(scores) and bounds[1] > 0:
        return 0.0, bounds[1]
    if bounds[0] <= min(scores) and max(scores) <= bounds[1]:
        return bounds
    return range_of(bounds, guessed_range(scores))


def _details(game: Game, episodes: Sequence[Episode], bounds: Range, other_ranges: Mapping[str, Range]) -> Details:
    scored = [episode for episode in episodes if not episode.lost]
    game = game.alone(episodes[0].twin)
    turns = [turn for episode in scored for turn in episode.turns if turn.seat < game.seats]  # not a grader's
    unread = [turn.text for turn in turns if fault_of(game, turn) == "unread"]
    other_scores = {name: estimate(by_task(scored, name), ends) for name, ends in other_ranges.items()}
    ungraded = sum(episode.ending == "ungraded" for episode in episodes)

    def ratio(part: float, whole: float) -> float | None:
        return part / whole if whole else None

    details: Details = {
        "players": list(episodes[0].players),
        "scored": len(scored),
        "lost": len(episodes) - len(scored) - ungraded,
        "overflowed": sum(episode.lost and episode.ending == OVERFLOW for episode in episodes),
        "ungraded": ungraded,
        "unscored": count_unscored(episodes, game.metric, bounds),
        "other_scores": {name: score for name, score in other_scores.items() if score},
        "endings": dict(Counter(episode.ending for episode in episodes).most_common()),
        "invalid_rate": ratio(sum(not turn.valid for turn in turns), len(turns)),
        "cut_rate": ratio(sum(turn.cut for turn in turns), len(turns)),
        "unread_rate": ratio(len(unread), len(turns)),
        "unread_examples": examples_of(unread),
        "failures": count_failures(game, scored),
        "messages_per_episode": ratio(len(turns), len(scored)),
        "input_tokens_per_episode": ratio(sum(turn.input_tokens for turn in turns), len(scored)),
        "output_tokens_per_episode": ratio(sum(turn.output_tokens for turn in turns), len(scored)),
        "facts": sum(turn.facts for turn in turns),
        "true_fact_rate": ratio(sum(turn.true_facts for turn in turns), sum(turn.facts for turn in turns)),
        "diagnosis": summarise_findings(scored),
    }
    if game.is_program:
        replies = Counter(turn.agent for turn in turns)
        details["agents"] = {agent: count / len(scored) for agent, count in sorted(replies.items())}
        details["faults"] = sum(bool(episode.error) for episode in scored)
        details["errors"] = [episode.error.partition("\n")[0] for episode in episodes if episode.error][:EXAMPLES]
    return details


def provenance() -> Provenance:
    """The versions and the hardware that this process runs on."""
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "hardware": {"cpu": named[1] if named else platform.processor() or platform.machine(), "cores": os.cpu_count()},
    }
