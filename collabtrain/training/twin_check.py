"""Saying, before reinforcement learning, if the twin cannot solve the task."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from collabtrain import processes
from collabtrain.episode import Episode
from collabtrain.games.game import Game
from collabtrain.rl.audience import private_texts, solo_chat
from collabtrain.rl.twin import Twin
from collabtrain.terminal import say

CLEAR_GAIN = 1.0  # nats. With few tasks, no test would pass even a perfect twin.

Keyed = Sequence[tuple[Episode, str]]  # tasks as they begin, each with its key


def warn_of_unused_views(game: Game, keyed: Keyed, twin: Twin) -> None:
    """All processes call this, each with its share of the validation tasks."""
    if not any(processes.from_all(len(keyed))):
        say(
            f"Warning: the twin solved no validation task of {game.name}, so only outcomes can reward messages. "
            "Give the game an `answer_key`, or train a larger model."
        )
        return
    true = twin.logprobs([(solo_chat(game, start, private_texts(game, start)), key) for start, key in keyed])
    unused = []
    for seat in game.informants:
        views = {private_texts(game, start)[seat] for start, _ in keyed}
        if len(set().union(*processes.from_all(views))) < 2:  # no other task has another view to give it
            continue
        pairs = zip(true, _with_swapped_view(game, keyed, seat, twin), strict=True)
        own_gains = [first - second for first, second in pairs if first is not None and second is not None]
        gains = [gain for share in processes.from_all(own_gains) for gain in share]
        if len(gains) < 2 or fmean(gains) <= min(CLEAR_GAIN, 2 * stdev(gains) / math.sqrt(len(gains))):
            unused.append(str(seat))
    if unused:
        say(
            f"Warning: the twin cannot solve {game.name} from what agent {' and '.join(unused)} knows: on validation "
            "tasks, another task's view serves it about as well. Expect little of that agent's messages. If its view "
            "does matter, stop now, and train a larger model or on more tasks."
        )


def _with_swapped_view(game: Game, keyed: Keyed, seat: int, twin: Twin) -> list[float | None]:
    """Each key's log-probability when that seat has the view of the task before."""
    pairs = []
    for number, (start, key) in enumerate(keyed):
        texts = private_texts(game, start)
        texts[seat] = private_texts(game, keyed[number - 1][0])[seat]
        pairs.append((solo_chat(game, start, texts), key))
    return twin.logprobs(pairs)
