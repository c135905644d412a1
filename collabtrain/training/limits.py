"""Each seat's token limit under twin credit, from what its training tasks give it to say."""

from collections.abc import Sequence

import numpy as np

from collabtrain.games.game import Game, message_tokens_of
from collabtrain.games.tasks import draw_tasks
from collabtrain.models.chat import ChatEncoder
from collabtrain.players.limits import untrained_tokens_of
from collabtrain.rl.audience import private_texts
from collabtrain.rl.quotes import sentences
from collabtrain.rl.readers import key_of
from collabtrain.rollout import begin, views

TASKS = 200  # measured in a fixed stock. Drawn tasks differ less.
DRAWN_TASKS = 16
LEAST = 16
ROOM = 1.25  # beyond the lengths seen, since held-out tasks may be longer


def limits_from_tasks(game: Game, encoder: ChatEncoder) -> list[int]:
    """Room for a key, and for a whole view where views are short, or else for a sentence. Empty if a rule sets them."""
    tasks = game.env.listed_tasks("train", 0, TASKS)
    tasks = tasks or [task for seed in range(DRAWN_TASKS) for task in draw_tasks(game.env, "train", seed, 1)]
    episodes = begin(game, tasks)
    usual, most = message_tokens_of(game), untrained_tokens_of(game)
    seen = views(game, [(episodes[0], seat) for seat in range(game.seats)])
    if most <= usual or any(game.limit_is_rule(view, seat, ()) for seat, view in enumerate(seen)):
        return []

    def length(texts: Sequence[str], share: float) -> float:
        return float(np.quantile([len(encoder.reply(text.strip())) for text in texts] or [0], share))

    solo = game.alone()
    keys = [key for episode in begin(solo, tasks) if (key := key_of(solo, episode, 0))]
    key_length = length(keys, 0.98) if keys else usual
    by_seat = list(zip(*(private_texts(game, episode) for episode in episodes), strict=True))
    typical = [length(texts, 0.5) for texts in by_seat]
    limits = []
    for texts, own in zip(by_seat, typical, strict=True):
        whole = length(texts, 0.98)
        # The shortest view, unless all are long, is a question. That must not be cut, and a few run long.
        is_question = own == min(typical) and (own <= usual or 2 * own <= max(typical))
        if whole <= usual or is_question:
            needed = whole
        else:
            needed = min(usual, length([sentence for text in texts for sentence in sentences(text)], 0.5))
        limits.append(min(most, max(LEAST, round(ROOM * max(needed, key_length)))))
    return limits
