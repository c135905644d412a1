"""The episode viewer's data: each episode replayed into frames, with every string stored once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from collabtrain.episode import Episode, Finding
from collabtrain.evaluation.results import by_setting
from collabtrain.game import Game
from collabtrain.registry import address_of, game_of
from collabtrain.rollout import replay, views

MAX_EPISODES = 4000  # on a page, shared evenly among its settings
MAX_DECISIONS = 400  # of an episode


class _Strings(dict[str, int]):
    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def viewer_data(episodes_by_folder: Mapping[str, Sequence[Episode]], games: Sequence[Game] = ()) -> dict[str, Any]:
    settings = {
        f"{folder}: {setting}" if len(episodes_by_folder) > 1 else setting: own
        for folder, episodes in episodes_by_folder.items()
        for setting, own in by_setting(episodes).items()
    }
    strings, groups, limit = _Strings(), [], max(1, MAX_EPISODES // max(1, len(settings)))
    for name, episodes in settings.items():
        game = _game_of(episodes[0], games)
        groups.append(
            {
                "name": name,
                "players": episodes[0].players,
                "seats": game.seats,
                "palette": dict(game.palette),
                "total": len(episodes),
                "episodes": _episodes(game, episodes[: min(limit, game.shown_episodes)], strings),
            }
        )
    return {"strings": list(strings), "groups": groups}


def _game_of(episode: Episode, games: Sequence[Game]) -> Game:
    """A game in hand comes first, since the registry cannot load a class that a function or a script defines."""
    for game in games:
        if (address_of(game), game.level) == (episode.game, episode.level):
            return game.alone(episode.twin)
    return game_of(episode)


def _episodes(game: Game, stored: Sequence[Episode], strings: _Strings) -> list[dict[str, Any]]:
    stored = [
        replace(each, turns=tuple(turn for turn in each.turns if turn.decision < MAX_DECISIONS)) for each in stored
    ]
    # A frame is the state before a decision, or at the end.
    moments = [episode.decisions() for episode in replay(game, stored)]
    seen = iter(views(game, [(moment, seat) for own in moments for moment in own for seat in range(game.seats)]))

    def frame(moment: Episode) -> list[list[Any]]:
        assert moment.world is not None
        panels = [
            [strings[title], strings["\n".join(rows)]] for title, rows in game.picture(moment.world.state).items()
        ]
        return [panels, [strings[game.prompt(next(seen), seat, ())[-1]["content"]] for seat in range(game.seats)]]

    return [
        {
            "task": episode.task_id,
            "score": None if episode.lost else round(episode.scores[game.metric], 3),
            "failed": episode.lost or not episode.scores.get("success", episode.scores[game.metric] >= 1),
            "ending": episode.ending,
            "swapped": episode.swapped_seat,
            "turns": [
                [turn.seat, turn.decision, strings[turn.text], strings[turn.thinking], turn.valid]
                for turn in episode.turns
            ],
            "findings": [[each.decision, strings[text]] for each in episode.findings if (text := _finding(each))],
            "frames": list(map(frame, own)),
        }
        for episode, own in zip(stored, moments, strict=True)
    ]


def _finding(finding: Finding) -> str:
    """Empty for a question that nobody answered."""
    value = finding.label if finding.score is None else f"{finding.score:.2f}{' (judged)' * bool(finding.questions)}"
    return value and f"seat {finding.seat}, {finding.measure}: {value}"
