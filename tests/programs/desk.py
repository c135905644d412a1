"""The help desk of the recipe, and players for it."""

import json
import re
from pathlib import Path

from collabtrain import Turn, load_game
from collabtrain.episode import ToolCall
from collabtrain.games.tasks import draw_tasks
from collabtrain.rollout import Match, begin, rollout
from recipes.helpdesk import app
from tests.toy import Says

TICKETS = str(Path(app.__file__).with_name("tickets.csv"))
APP = "recipes.helpdesk.app"


def desk(program=app.helpdesk, **settings):
    return load_game("dataset", dataset_name=TICKETS, program=program, **settings)


def play(program, player, count=1, **settings):
    game = desk(program, **settings)
    starts = begin(game, draw_tasks(game.env, "test", 0, count))
    return rollout(game, [Match(start, [player] * game.seats, seed) for seed, start in enumerate(starts)])


def reply_to(chat, has_tools=False):
    """Forwards the ticket, looks its customer up, and reports what was asked."""
    instructions, told = chat[0]["content"], "\n".join(message["content"] for message in chat[1:])
    if instructions == app.ASK:
        return Turn(told)
    if has_tools and chat[-1]["role"] != "tool":
        return Turn("", tool_calls=(ToolCall("look_up", json.dumps({"name": told})),))
    asked = re.search(r"(item|city|courier|day)[^.?]*\?", told)
    found = re.search(r"Records: (\w+)", told) or (asked and re.search(rf"{asked[1]}[a-z ]* is: (\w+)", told))
    return Turn(found[1] if found else "unknown")


def expert():
    return Says(lambda request: reply_to(request.chat, bool(request.call.tools)))


def in_words(chat):
    return reply_to(chat).text


async def call(client, agent="a", text="hi", **options):
    return await client.chat.completions.create(model=agent, messages=[{"role": "user", "content": text}], **options)
