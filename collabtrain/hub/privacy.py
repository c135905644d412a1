"""Keeping this machine out of what is published: its paths, its servers and its keys."""

import copy
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from collabtrain.episode import Episode
from collabtrain.errors import UsageError
from collabtrain.evaluation.store import SUMMARY
from collabtrain.hub import allowed
from collabtrain.hub.allowed import DATA_NAMES, WITHHELD
from collabtrain.hub.evidence import Evidence
from collabtrain.records import PlayerDescription

_PUBLIC = re.compile(r"(?:scripted:\w+|human|self|start|snapshots|base|warm_start|final)", re.IGNORECASE)
_RELAY = re.compile(r"( for \d+ messages, then )")
_SECRET_NAME = re.compile(r"TOKEN|API_KEY|SECRET|PASSWORD")
_TEXT = (".json", ".jsonl", ".md", ".html", ".yaml", ".jinja")


def public_name(name: str) -> str:
    """Of a player known only by name. A Hub id cannot be told from a relative path, so it is withheld too."""
    if name.lower().startswith("openai:"):
        return "openai:" + name[7:].partition("@")[0].rpartition("/")[2]
    return name if _PUBLIC.fullmatch(name) else WITHHELD


def scrubbed(
    evidence: Evidence, name_for: Callable[[PlayerDescription], str | None], episodes: Iterable[Episode] = ()
) -> tuple[Evidence, list[Episode]]:
    """What may go up of the evidence, and its episodes, with public names for the players and none for the data.

    `name_for` may give a player's name from its description.
    """
    allow = allowed.summary if evidence.file == SUMMARY else allowed.results
    record = allow(copy.deepcopy(evidence.record))
    names: dict[str, str] = {}
    runs = [record, *record.get("mix", {}).values()] if evidence.file == SUMMARY else []
    every = [results for run in runs for results in run["stages"].values()] or [record]

    def renamed(name: str) -> str:
        parts = _RELAY.split(name)
        return "".join(part if place % 2 else names.get(part) or public_name(part) for place, part in enumerate(parts))

    for results in every:
        for player in filter(None, [*results["players"], results.get("regraded_by")]):
            name = player["name"]
            names[name] = name if _PUBLIC.fullmatch(name) else name_for(player) or _described_name(player)
            for described in [player, *player.get("seats", [])]:
                described["name"] = names[name]
                if "model" in described and not described.get("revision"):  # only a model from the Hub has one
                    described["model"] = WITHHELD
        results["settings"] = {setting: list(map(renamed, seats)) for setting, seats in results["settings"].items()}
        results["cross_play"] = list(map(renamed, results["cross_play"]))
        results["judge"] = results.get("judge") and renamed(results["judge"])
        results["referee"] = results.get("referee") and renamed(results["referee"])
        for details in results["details"].values():
            details["players"] = list(map(renamed, details["players"]))
    shared = []
    for episode in episodes:
        unnamed = {name: WITHHELD for name in DATA_NAMES if episode.game_args.get(name)}
        players = tuple(map(renamed, episode.players))
        shared.append(replace(episode, players=players, game_args={**episode.game_args, **unnamed}))
    return replace(evidence, record=record), shared


def _described_name(player: PlayerDescription) -> str:
    first = player.get("seats", [player])[0]
    if "adapter_sha256" in first:
        return f"adapter {first['adapter_sha256'][:8]}"
    return first["model"] if first.get("revision") else public_name(player["name"])


def _text_files(folder: Path) -> list[Path]:
    files = sorted(folder.rglob("*"))
    return [path for path in files if path.suffix in _TEXT and path.name not in ("tokenizer.json", "vocab.json")]


def refuse_leaks(folder: Path, sources: Iterable[Path], token: str | None) -> None:
    """The last guard, for what users wrote themselves: prompts, settings and the messages of a human player."""
    secrets = [token, *(value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= 16)]
    places = [Path.home(), *(source.resolve() for source in sources)]
    private = {secret: "a key or token" for secret in secrets if secret}
    private |= {f"{place}{os.sep}": "a path on this machine" for place in places if len(place.parts) > 1}
    for path in _text_files(folder):
        text = path.read_text(encoding="utf-8", errors="replace")
        if kind := next((kind for words, kind in private.items() if words in text), None):
            raise UsageError(
                f"{path.relative_to(folder)} would hold {kind}, so nothing was published. "
                "Look in the game's prompts and settings, and in the players' messages."
            )
