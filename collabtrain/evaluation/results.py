"""Summing up episodes into the figures of `results.json`."""

import os
import platform
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from collabtrain.episode import Episode
from collabtrain.evaluation.diagnosis import summarise_findings
from collabtrain.evaluation.lineups import CONTROLS
from collabtrain.evaluation.statistics import by_task, difference, estimate
from collabtrain.game import Game

_PACKAGES = ("collabtrain", "jax", "torch", "transformers", "trl", "peft")


def by_setting(episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
    settings = defaultdict(list)
    for episode in episodes:
        settings[episode.setting].append(episode)
    return dict(settings)


def summarise(game: Game, episodes: Sequence[Episode]) -> dict[str, Any]:
    played = by_setting(episodes)
    scores = {name: by_task(own, game.metric) for name, own in played.items()}
    losses: dict[str, Any] = {}
    for control in CONTROLS:
        seats = [scores[name] for name in played if re.fullmatch(rf"{control}_\d+", name) and scores[name]]
        if seats:
            # Talk did it only if every seat's words matter, so the headline is the seat that matters least.
            scores[control] = max(seats, key=lambda each: sum(each.values()) / len(each))
        losses |= {name: difference(scores["team"], each) for name, each in scores.items() if name.startswith(control)}
    return {
        "metric": game.metric,
        "floor": game.floor,
        "scores": {name: estimate(each) for name, each in scores.items()},
        "gap": difference(scores["solo"], scores["team"]),
        "lead": difference(scores["team"], scores["silent"]),
        "losses": losses,
        "details": {name: _details(game, own) for name, own in played.items()},
    }


def _details(game: Game, episodes: Sequence[Episode]) -> dict[str, Any]:
    scored = [episode for episode in episodes if not episode.lost]
    turns = [turn for episode in scored for turn in episode.turns if turn.seat < (1 if episode.twin else game.seats)]
    others = sorted({name for episode in scored for name in episode.scores} - {game.metric})
    ungraded = sum(episode.ending == "ungraded" for episode in episodes)

    def ratio(part: float, whole: float) -> float | None:
        return part / whole if whole else None

    return {
        "players": list(episodes[0].players),
        "scored": len(scored),
        "lost": len(episodes) - len(scored) - ungraded,
        "ungraded": ungraded,
        "other_scores": {name: estimate(by_task(scored, name)) for name in others},
        "endings": dict(Counter(episode.ending for episode in episodes).most_common()),
        "invalid_rate": ratio(sum(not turn.valid for turn in turns), len(turns)),
        "messages_per_episode": ratio(len(turns), len(scored)),
        "input_tokens_per_episode": ratio(sum(turn.input_tokens for turn in turns), len(scored)),
        "output_tokens_per_episode": ratio(sum(turn.output_tokens for turn in turns), len(scored)),
        "facts": sum(turn.facts for turn in turns),
        "true_fact_rate": ratio(sum(turn.true_facts for turn in turns), sum(turn.facts for turn in turns)),
        "diagnosis": summarise_findings(scored),
    }


def provenance() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "hardware": {"cpu": named[1] if named else platform.processor() or platform.machine(), "cores": os.cpu_count()},
    }
