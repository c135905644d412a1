"""A game's real prompts, as the arguments of `converse` that give them again."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from collabtrain.episode import Turn
from collabtrain.evaluation.conversation import Setting
from collabtrain.games.game import Chat, Game
from collabtrain.games.intake import Intake
from collabtrain.games.registry import load_game
from collabtrain.games.tasks import draw_tasks
from collabtrain.hub.allowed import is_generated
from collabtrain.players import Player, Request
from collabtrain.records import TrainedWith
from collabtrain.rollout import Match, begin, rollout, views

MOST_TURNS = 7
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
    """None where the prompts could hold a user's data."""
    if "game" not in trained or not is_generated(trained["game"]):
        return None
    return usage_of(load_game(trained["game"], trained["level"], **trained["game_args"]))


def first_prompt(intake: Intake | None, usage: Usage | None) -> Chat | None:
    """The team's, if it is public. Where it takes rows, each cell names its column, and no data is read."""
    if usage:
        return usage.setting.prompt(usage.setting.turns[0][0], ())
    if intake is None or intake.withheld:
        return None
    (start,) = begin(intake.game, intake.tasks({"The example": intake.example}))
    seat = start.waiting[0]
    return intake.game.prompt(views(intake.game, [(start, seat)])[0], seat, ())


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
    seen = [_MARK.split(next(part for part in chat if part["role"] == "user")["content"])[0].strip() for chat in chats]
    setting = Setting(seen, instructions, turns, label)
    return Usage(setting, all(setting.prompt(request.seat, request.dialogue) == request.chat for request in requests))
