"""A script whose replies are wrapped as chat models wrap theirs."""

import random
from dataclasses import replace

from collabtrain.players import Scripted

OPENINGS = [
    "",
    "Sure! ",
    "Okay, partner.\n\n",
    "Let me think.\n",
    "Here is my reply:\n",
    "<think>Move left? Wait.</think>",
]
MARKUP = ["{}", '"{}"', "**{}**", "`{}`", "```\n{}\n```", "```text\n{}\n```", "\u201c{}\u201d", "> {}"]
CLOSINGS = ["", " \U0001f60a", "\n\nHope that helps!", "\nLet me know what you think.", "\nThanks!", "\r\n"]


class Chatty(Scripted):
    def _reply(self, request):
        turn = super()._reply(request)
        rng = random.Random(request.seed + 1)
        return replace(turn, text=rng.choice(OPENINGS) + rng.choice(MARKUP).format(turn.text) + rng.choice(CLOSINGS))
