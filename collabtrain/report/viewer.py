"""The episode viewer's data: each episode replayed into frames, with every string stored once."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from collabtrain.episode import Episode, Finding, Turn
from collabtrain.errors import UsageError
from collabtrain.evaluation.failures import fault_of, has_failed
from collabtrain.evaluation.lineups import PROGRAM_FLOOR, floor_of
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.store import is_game_of
from collabtrain.games.game import Game
from collabtrain.games.registry import DATA_HASH, game_of
from collabtrain.report.notes import setting_label
from collabtrain.rollout import replay, views

# Of a page, shared evenly among its settings. A setting stops with the episode that passes its share.
MAX_EPISODES = 2000
MAX_BYTES = 8_000_000
MAX_DECISIONS = 400  # of an episode


class _Strings(dict[str, int]):
    size = 0  # in bytes, on the page

    def __missing__(self, text: str) -> int:
        self.size += len(htmlsafe_json_dumps(text))
        self[text] = len(self)
        return self[text]


def viewer_data(episodes_by_folder: Mapping[str, Sequence[Episode]], games: Sequence[Game] = ()) -> dict[str, Any]:
    """What `viewer.js` reads. `left_out` says which episodes are not shown, and why."""
    settings = {
        f"{folder}: {setting}" if len(episodes_by_folder) > 1 else setting: group
        for folder, episodes in episodes_by_folder.items()
        for setting, group in by_setting(episodes).items()
    }
    strings = _Strings()
    limit = max(1, MAX_EPISODES // max(1, len(settings)))
    room = MAX_BYTES // max(1, len(settings))
    groups: list[dict[str, Any]] = []
    left_out = set()
    for name, episodes in settings.items():
        first = episodes[0]
        if first.ran_program:  # it is neither loaded nor run again
            entries = _within(room, map(functools.partial(_program_entry, strings), episodes[:limit]), strings)
            group = {"name": setting_label(name, PROGRAM_FLOOR), "players": first.players, "seats": 0, "palette": {}}
            groups.append(group | {"total": len(episodes), "episodes": entries})
            continue
        # A game in hand comes first, since the registry cannot load a class that a function or a script defines.
        in_hand = [game for game in games if is_game_of(game, first.game, first.level, first.game_args)]
        try:
            game = in_hand[0].alone(first.twin) if in_hand else game_of(first)
        except UsageError as error:
            cause = f" {error}" if DATA_HASH in first.game_args else ""
            left_out.add(f"The episodes of {first.game} are not shown, as that game cannot be loaded by name.{cause}")
            continue
        groups.append(
            {
                "name": setting_label(name, floor_of(game)),
                "players": first.players,
                "seats": game.seats,
                "palette": dict(game.palette),
                "total": len(episodes),
                "episodes": _episodes(game, episodes[: min(limit, game.shown_episodes)], strings, room),
            }
        )
    shown, total = sum(len(group["episodes"]) for group in groups), sum(group["total"] for group in groups)
    if shown < total:
        left_out.add(
            f"This page shows {shown:,} of {total:,} episodes: the first of each setting, up to {MAX_EPISODES:,} "
            f"or about {MAX_BYTES / 1e6:g} MB. The figures cover every episode, and episodes.jsonl has them all."
        )
    return {"strings": list(strings), "groups": groups, "left_out": sorted(left_out)}


def _episodes(game: Game, stored: Sequence[Episode], strings: _Strings, room: int) -> list[dict[str, Any]]:
    """The first of them, until they take up `room` bytes."""
    stored = [
        replace(episode, turns=tuple(turn for turn in episode.turns if turn.decision < MAX_DECISIONS))
        for episode in stored
    ]
    # A frame is the state before a decision, or at the end.
    moments = [episode.decisions() for episode in replay(game, stored)]
    seen = iter(views(game, [(moment, seat) for course in moments for moment in course for seat in range(game.seats)]))

    def frame(moment: Episode) -> list[list[Any]]:
        assert moment.world is not None
        panels = [
            [strings[title], strings["\n".join(rows)]] for title, rows in game.picture(moment.world.state).items()
        ]
        return [panels, [strings[game.prompt(next(seen), seat, ())[-1]["content"]] for seat in range(game.seats)]]

    def entry(episode: Episode, course: Sequence[Episode]) -> dict[str, Any]:
        return {
            "task": episode.task_id,
            "score": None if episode.lost else round(episode.scores[game.metric], 3),
            "failed": episode.lost or has_failed(game, episode),
            "ending": episode.ending,
            "swapped": episode.swapped_seat,
            "turns": [
                [turn.seat, turn.decision, strings[turn.text], strings[turn.thinking], strings[_remark(game, turn)]]
                for turn in episode.turns
            ],
            "findings": [
                [finding.decision, strings[text]] for finding in episode.findings if (text := _finding(finding))
            ],
            "frames": list(map(frame, course)),
        }

    return _within(room, map(entry, stored, moments), strings)


def _within(room: int, entries: Iterator[dict[str, Any]], strings: _Strings) -> list[dict[str, Any]]:
    kept = []
    before = strings.size
    for entry in entries:
        kept.append(entry)
        room -= len(json.dumps(entry, separators=(",", ":")))
        if strings.size - before >= room:
            break
    return kept


def _program_entry(strings: _Strings, episode: Episode) -> dict[str, Any]:
    """A turn also has its agent and the messages of its call. `result` is the answer, or the fault."""
    agents = list(dict.fromkeys(turn.agent for turn in episode.turns))
    turns = []
    for turn in episode.turns:
        said = "\n".join(filter(None, [turn.text, *(f"Calls {call}" for call in turn.tool_calls)]))
        remark = "" if turn.valid else "cut_off" if turn.cut else "invalid"
        speaker = f"{turn.agent} (replaced by the control)" if turn.source == "control" else turn.agent
        told = [strings[_message_text(message)] for message in turn.call.messages] if turn.call else []
        shown = [agents.index(turn.agent), 0, strings[said], strings[turn.thinking], strings[remark]]
        turns.append([*shown, strings[speaker], told])
    return {
        "task": episode.task_id,
        "score": None if episode.lost else round(episode.rewards[0], 3),
        "failed": episode.lost or episode.rewards[0] < 1,
        "ending": episode.ending,
        "turns": turns,
        "findings": [],
        "frames": [[[], []]],
        "result": strings[episode.error or "".join(episode.actions)],
    }


def _message_text(message: Mapping[str, Any]) -> str:
    functions = [call["function"] for call in message.get("tool_calls", [])]
    calls = [f"Calls {function['name']}({function['arguments']})" for function in functions]
    return f"{message['role']}: " + "\n".join(filter(None, [message["content"], *calls]))


def _remark(game: Game, turn: Turn) -> str:
    return f"read as: {turn.reading}" if turn.reading else fault_of(game, turn)


def _finding(finding: Finding) -> str:
    """Empty for a question that nobody answered."""
    value = finding.label
    if finding.score is not None:
        value = f"{finding.score:.2f} (judged)" if finding.questions else f"{finding.score:.2f}"
    return value and f"seat {finding.seat}, {finding.measure}: {value}"
