"""Keeping this machine out of what is published: its paths, its servers and its keys."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from collabtrain.episode import Call, Episode, read_episodes
from collabtrain.errors import UsageError
from collabtrain.evaluation.finished import Finished
from collabtrain.evaluation.store import EPISODES
from collabtrain.games.registry import CODE, WITHHELD
from collabtrain.hub import allowed
from collabtrain.hub.allowed import DATA_NAMES
from collabtrain.records import PlayerDescription, Results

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
    evidence: Finished, name_for: Callable[[PlayerDescription], str | None], episodes: Iterable[Episode] = ()
) -> tuple[Finished, list[Episode]]:
    """What may go up of the evidence, and its episodes, with public names for the players and none for the data.

    `name_for` may give a player's name from its description.
    """
    allow = allowed.summary if evidence.summary else allowed.results
    public = replace(evidence, record=allow(copy.deepcopy(evidence.record)))
    names: dict[str, str] = {}
    for results in public.tests:
        for player in filter(None, [*results["players"], results.get("regraded_by")]):
            name = player["name"]
            names[name] = name if _PUBLIC.fullmatch(name) else name_for(player) or _described_name(player)
            _rename_player(player, names[name])
        _rename_in(results, names)
    return public, [_scrubbed_episode(episode, names) for episode in episodes]


def own_episodes(evidence: Finished, name_for: Callable[[PlayerDescription], str | None]) -> list[Episode]:
    """Those of the weights themselves, their base and scripts. A person or any other player may write anything."""
    if not Path(evidence.folder, EPISODES).exists():
        return []
    own = set()
    for results in evidence.tests:
        first, *others = results["players"]
        own |= {first["name"], *(player["name"] for player in others if name_for(player))}

    def is_own(name: str) -> bool:
        return all(part in own or part.startswith("scripted:") for part in _RELAY.split(name)[::2])

    def is_shown(episode: Episode) -> bool:
        has_reading = any(turn.reading for turn in episode.turns)  # which a model referee wrote
        return all(map(is_own, episode.players)) and not has_reading

    return list(filter(is_shown, read_episodes(Path(evidence.folder, EPISODES))))


def _rename_player(player: PlayerDescription, name: str) -> None:
    for described in [player, *player.get("seats", [])]:
        described["name"] = name
        if "model" in described and not described.get("revision"):  # only a model from the Hub has one
            described["model"] = WITHHELD


def _rename_in(results: Results, names: Mapping[str, str]) -> None:
    results["settings"] = {setting: _renamed(seats, names) for setting, seats in results["settings"].items()}
    results["cross_play"] = _renamed(results["cross_play"], names)
    judge, referee = results.get("judge"), results.get("referee")
    results["judge"] = judge and _renamed([judge], names)[0]
    results["referee"] = referee and _renamed([referee], names)[0]
    for details in results["details"].values():
        details["players"] = _renamed(details["players"], names)


def _scrubbed_episode(episode: Episode, names: Mapping[str, str]) -> Episode:
    unnamed = {name: WITHHELD for name in DATA_NAMES if episode.game_args.get(name)}
    if episode.ran_program:  # its prompts, its tools and a traceback are its code
        unnamed |= {name: WITHHELD for name in CODE if episode.game_args.get(name)}
        turns = tuple(replace(turn, call=Call(turn.agent, [])) for turn in episode.turns)
        episode = replace(episode, turns=turns, error=episode.error and WITHHELD)
    return replace(episode, players=tuple(_renamed(episode.players, names)), game_args=episode.game_args | unnamed)


def _renamed(players: Iterable[str], names: Mapping[str, str]) -> list[str]:
    renamed = []
    for player in players:
        parts = _RELAY.split(player)  # a relay's name has those of its two players
        parts[::2] = [names.get(part) or public_name(part) for part in parts[::2]]
        renamed.append("".join(parts))
    return renamed


def _described_name(player: PlayerDescription) -> str:
    first = player.get("seats", [player])[0]
    if "adapter_sha256" in first:
        return f"adapter {first['adapter_sha256'][:8]}"
    return first["model"] if first.get("revision") else public_name(player["name"])


def refuse_leaks(folder: Path, sources: Iterable[Path], token: str | None) -> None:
    """The last guard, for what users wrote themselves: prompts, settings and the messages of a human player."""
    secrets = [token, *(value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= 16)]
    places = [Path.home(), *(source.resolve() for source in sources)]
    private = {secret: "a key or token" for secret in secrets if secret}
    private |= {f"{place}{os.sep}": "a path on this machine" for place in places if len(place.parts) > 1}
    for path in sorted(folder.rglob("*")):
        if path.suffix not in _TEXT or path.name in ("tokenizer.json", "vocab.json"):
            continue
        text = path.read_text(encoding="utf-8", errors="replace")
        if kind := next((kind for words, kind in private.items() if words in text), None):
            raise UsageError(
                f"{path.relative_to(folder)} would hold {kind}, so nothing was published. "
                "Look in the game's prompts and settings, and in the players' messages."
            )
