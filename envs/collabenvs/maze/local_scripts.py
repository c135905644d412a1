"""Scripted players of the `local` level. Like a model there, they remember nothing from move to move."""

import random
import re
from collections.abc import Sequence
from typing import NamedTuple

from collabenvs.maze.dialogue import DIRECTION, DIRECTIONS, move_line, proposal
from collabenvs.maze.rules import BACK, HIDDEN, OPEN, WALL
from collabtrain import Message, Script

OBJECTION_RATE = 0.35  # how often `careless` speaks up when it should


class Sight(NamedTuple):
    towards: tuple[int, ...]  # the one or two moves that head for the goal
    cells: tuple[int, ...]  # what each move leads onto


# Kinds of move, best first: whether it heads for the goal, and what it leads onto.
Ranking = Sequence[tuple[bool, int]]
_WITH_HELP: Ranking = [(True, OPEN), (False, OPEN), (True, BACK), (False, BACK)]
# With no help, this is the best of all orders that start with an open cell towards the goal.
_UNAIDED: Ranking = [(True, OPEN), (True, HIDDEN), (True, BACK), (False, OPEN), (False, HIDDEN), (False, BACK)]


def _best(sight: Sight, ranking: Ranking) -> int:
    def rank(move: int) -> int:
        kind = (move in sight.towards, sight.cells[move])
        return ranking.index(kind) if kind in ranking else len(ranking)

    return min(range(4), key=rank)


def expert(sight: Sight, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """Proposes the most promising move, and objects to a move into a wall that it sees."""
    proposed = proposal(dialogue)
    if proposed is not None and sight.cells[proposed] != WALL:
        return move_line(proposed)
    told = [DIRECTIONS.index(name) for each in dialogue for name in re.findall(f"{DIRECTION} is wall", each.text)]
    # A hidden cell is as good as an open one, since the partner will speak up if it is not.
    cells = [WALL if move in told else OPEN if cell == HIDDEN else cell for move, cell in enumerate(sight.cells)]
    choice = move_line(_best(Sight(sight.towards, tuple(cells)), _WITH_HELP))
    return choice if proposed is None else f"No, {DIRECTIONS[proposed]} is wall. {choice}"


def careless(sight: Sight, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """The expert, except that it mostly goes along with its partner, walls or not."""
    proposed = proposal(dialogue)
    if proposed is not None and rng.random() >= OBJECTION_RATE:
        return move_line(proposed)
    return expert(sight, seat, dialogue, rng)


def silent(sight: Sight, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """Whoever speaks first decides from its own half, and the other agrees."""
    proposed = proposal(dialogue)
    return move_line(_best(sight, _UNAIDED) if proposed is None else proposed)


def at_random(sight: Sight, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    proposed = proposal(dialogue)
    return move_line(rng.randrange(4) if proposed is None else proposed)


SCRIPTS: dict[str, Script] = {"expert": expert, "silent": silent, "careless": careless, "random": at_random}
