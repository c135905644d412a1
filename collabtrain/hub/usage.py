"""A game's real prompts, as the arguments of `converse` that give them again."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from collabtrain.episode import Turn
from collabtrain.errors import UsageError
from collabtrain.evaluation.conversation import Setting
from collabtrain.games.game import Chat, Game
from collabtrain.games.registry import WITHHELD, load_game
from collabtrain.games.tasks import draw_tasks
from collabtrain.hub.allowed import is_generated, is_shipped
from collabtrain.players import Player, Request
from collabtrain.records import TrainedWith
from collabtrain.records.files import write_text
from collabtrain.rollout import Match, begin, rollout

MOST_TURNS = 7
_BLANK_ROWS = 50  # enough for every split to get some
_MARK = re.compile(r"^(.*)<message (\d+)>.*$", re.MULTILINE)


class Usage(NamedTuple):
    setting: Setting
    exact: bool  # whether `converse` then builds the game's own prompt at every turn


class _Marker(Player):
    """Its messages can be found again in a prompt."""

    name = "marker"

    def __init__(self) -> None:
        self.requests: list[Request] = []

    def reply(self, requests: Sequence[Request]) -> list[Turn]:
        self.requests += requests
        return [Turn(f"<message {request.turn}>") for request in requests]


def public_usage(trained: TrainedWith) -> Usage | None:
    """None where the prompts could hold a user's data. No data is read."""
    if "game" not in trained or not is_shipped(trained["game"]):
        return None
    game, level, settings = trained["game"], trained["level"], trained["game_args"]
    if is_generated(game):
        return usage_of(load_game(game, level, **settings))
    if settings.get("prompts") == WITHHELD:
        return None
    wording = {name: settings[name] for name in ("views", "shared", "seats", "messages") if settings.get(name)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        write_text(path, "".join(json.dumps(_blank_row(wording, number)) + "\n" for number in range(_BLANK_ROWS)))
        try:
            usage = usage_of(load_game(game, level, dataset_name=str(path), **wording))
        except UsageError:  # columns that a blank row cannot stand in for
            return None
    views = [re.sub(r" #\d+>", ">", view) for view in usage.setting.views]
    # A blank row has no options, and may have fewer items to deal.
    exact = usage.exact and not settings.get("choices") and len(_names(settings.get("views"))) > 1
    return Usage(usage.setting._replace(views=views), exact)


def _blank_row(settings: Mapping[str, Any], number: int) -> dict[str, Any]:
    """Each cell names its column. The number only keeps rows apart."""
    views = _names(settings.get("views"))
    row: dict[str, Any] = {name: f"<{name} #{number}>" for name in [*views, *_names(settings.get("shared")), "answer"]}
    if len(views) == 1:
        row[views[0]] = [f"<{views[0]} {seat} #{number}>" for seat in range(settings.get("seats", 2))]
    return row


def _names(columns: str | Sequence[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or [])


def usage_of(game: Game) -> Usage:
    """From the first decision of a training task."""
    (start,) = begin(game, draw_tasks(game.env, "train", 0, 1))
    marker = _Marker()
    rollout(game, [Match(start, [marker] * (game.seats + game.graded), 0, turns=MOST_TURNS, decisions=1)])
    requests = [request for request in marker.requests if request.seat < game.seats]
    openings: dict[int, Chat] = {}
    turns = []
    label = "Partner: "
    for request in requests:
        openings.setdefault(request.seat, request.chat)
        text = request.chat[-1]["content"]
        heard = list(_MARK.finditer(text))
        if heard:
            label = heard[-1][1].replace(str(requests[int(heard[-1][2])].seat), "$seat")
        turns.append((request.seat, text[heard[-1].end() :].strip() if heard else ""))
    chats = [openings.get(seat, [{"role": "user", "content": ""}]) for seat in range(game.seats)]
    instructions = [chat[0]["content"] if chat[0]["role"] == "system" else "" for chat in chats]
    views = [_MARK.split(next(part for part in chat if part["role"] == "user")["content"])[0].strip() for chat in chats]
    setting = Setting(views, instructions, turns, label)
    return Usage(setting, all(setting.prompt(request.seat, request.dialogue) == request.chat for request in requests))
