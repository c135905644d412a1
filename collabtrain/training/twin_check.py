"""Saying, before reinforcement learning, if the twin cannot solve the task."""

import itertools
import math
import random
from collections.abc import Sequence
from statistics import fmean, stdev

from collabtrain import processes
from collabtrain.episode import Episode
from collabtrain.games.game import Game
from collabtrain.rl.audience import private_texts, solo_chat
from collabtrain.rl.twin import Twin
from collabtrain.terminal import say

CLEAR_GAIN = 1.0  # nats. With few tasks, no test would pass even a perfect twin.
LATER = 4  # decisions of a task, after its first

Keyed = Sequence[tuple[Episode, str]]  # moments, each with its key


def warn_of_unused_views(game: Game, keyed: Keyed, solved: Sequence[Episode], twin: Twin) -> None:
    """All processes call this, each with its validation tasks: as they begin, and as their keys play them alone."""
    if not any(processes.from_all(len(keyed))):
        say(
            f"Warning: the twin solved no validation task of {game.name}, so only outcomes can reward messages. "
            "Give the game an `answer_key`, or train a larger model."
        )
        return
    unused = _unused(game, [seat for seat in game.informants if _differs(game, keyed, seat)], keyed, twin)
    if unused:  # a view may matter only later, as the last wall does to a builder
        unused = _unused(game, unused, _later(solved), twin)
    if unused:
        say(
            f"Warning: the twin cannot solve {game.name} from what agent {' and '.join(map(str, unused))} knows: on "
            "validation tasks, another task's view serves it about as well. Expect little of that agent's messages. "
            "If its view does matter, stop now, and train a larger model or on more tasks."
        )


def _differs(game: Game, keyed: Keyed, seat: int) -> bool:
    """Whether any other task has another view to give that seat."""
    views = {private_texts(game, moment)[seat] for moment, _ in keyed}
    return len(set().union(*processes.from_all(views))) > 1


def _later(solved: Sequence[Episode]) -> Keyed:
    """The tasks take turns, so that a moment's neighbour is of another task."""
    by_task = []
    for episode in solved:
        places = [place for place, turn in enumerate(episode.turns) if turn.decision and turn.source == "key"]
        chosen = random.Random(episode.task_id).sample(places, min(len(places), LATER))
        by_task.append([(episode.at(place), episode.turns[place].text) for place in chosen])
    return [pair for pairs in itertools.zip_longest(*by_task) for pair in pairs if pair]


def _unused(game: Game, seats: Sequence[int], keyed: Keyed, twin: Twin) -> list[int]:
    true = twin.logprobs([(solo_chat(game, moment, private_texts(game, moment)), key) for moment, key in keyed])
    unused = []
    for seat in seats:
        pairs = zip(true, _with_swapped_view(game, keyed, seat, twin), strict=True)
        own_gains = [first - second for first, second in pairs if first is not None and second is not None]
        gains = [gain for share in processes.from_all(own_gains) for gain in share]
        if len(gains) < 2 or fmean(gains) <= min(CLEAR_GAIN, 2 * stdev(gains) / math.sqrt(len(gains))):
            unused.append(seat)
    return unused


def _with_swapped_view(game: Game, keyed: Keyed, seat: int, twin: Twin) -> list[float | None]:
    """Each key's log-probability when that seat has the view of the task before."""
    pairs = []
    for number, (moment, key) in enumerate(keyed):
        texts = private_texts(game, moment)
        texts[seat] = private_texts(game, keyed[number - 1][0])[seat]
        pairs.append((solo_chat(game, moment, texts), key))
    return twin.logprobs(pairs)
