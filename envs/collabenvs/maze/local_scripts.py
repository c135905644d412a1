"""Scripted players of the `local` level. Like a model there, they remember nothing from move to move."""

import random
import re
from collections.abc import Sequence
from typing import NamedTuple

from collabenvs.maze.dialogue import move_line, proposal
from collabenvs.maze.offers import DIRECTION, DIRECTIONS
from collabenvs.maze.rules import BACK, HIDDEN, OPEN, WALL
from collabtrain import Message, Script, unwrap

CHECK_RATE = 0.35  # how often `careless` looks at its own half before it accepts an opening proposal
SEEN = ("open", "wall", "?", "back")  # the word for each kind of cell
CLAIM = re.compile(rf"\b{DIRECTION} (?:is )?(?:a )?(wall|open)\b")


class Sight(NamedTuple):
    towards: tuple[int, ...]  # the one or two moves that head for the goal
    cells: tuple[int, ...]  # what each move leads onto


# Kinds of move, best first: whether it heads for the goal, and what it leads onto.
Ranking = Sequence[tuple[bool, int]]
_WITH_HELP: Ranking = [(True, OPEN), (False, OPEN), (True, BACK), (False, BACK)]
_ODDS = dict(zip(_WITH_HELP, (20, 4, 1, 1), strict=True))
# With no help, this is the best of all orders that start with an open cell towards the goal.
_UNAIDED: Ranking = [(True, OPEN), (True, HIDDEN), (True, BACK), (False, OPEN), (False, HIDDEN), (False, BACK)]


def _best(sight: Sight, ranking: Ranking) -> int:
    def rank(move: int) -> int:
        kind = (move in sight.towards, sight.cells[move])
        return ranking.index(kind) if kind in ranking else len(ranking)

    return min(range(4), key=rank)


def expert(sight: Sight, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """Proposes the most promising move. It answers a proposal with what it sees there, and objects to a wall."""
    proposed = proposal(dialogue)
    # A hidden cell is as good as an open one, since the partner will speak up if it is not.
    cells = [OPEN if cell == HIDDEN else cell for cell in sight.cells]
    for message in dialogue:
        for direction, said in CLAIM.findall(unwrap(message.text).lower()):
            if said == "wall":
                cells[DIRECTIONS.index(direction)] = WALL
    best = _best(Sight(sight.towards, tuple(cells)), _WITH_HELP)
    if proposed is None:
        return move_line(best)
    # Saying the cell first lets a small model copy it and then decide, which it learns far sooner than both at once.
    cell = sight.cells[proposed]
    return f"I see {DIRECTIONS[proposed]} {SEEN[cell]}. {move_line(best if cell == WALL else proposed)}"


def exploring(sight: Sight, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """For solo play. It mostly heads for the goal, sometimes tries a worse way, and never a wall that it sees.

    A model that imitates `expert` is as sure against a detour as against a wall, so it never samples either.
    """
    cells = [OPEN if cell == HIDDEN else cell for cell in sight.cells]
    odds = [_ODDS.get((move in sight.towards, cell), 0) for move, cell in enumerate(cells)]
    proposed = proposal(dialogue)
    return move_line(rng.choices(range(4), odds)[0] if proposed is None else proposed)


def careless(sight: Sight, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """The expert, except that it mostly goes along with an opening proposal, walls or not."""
    proposed = proposal(dialogue)
    if proposed is not None and len(dialogue) == 1 and rng.random() >= CHECK_RATE:
        return move_line(proposed)
    return expert(sight, seat, dialogue, rng)


def silent(sight: Sight, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """Whoever speaks first decides from its own half, and the other agrees."""
    proposed = proposal(dialogue)
    return move_line(_best(sight, _UNAIDED) if proposed is None else proposed)


def at_random(sight: Sight, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    proposed = proposal(dialogue)
    return move_line(rng.randrange(4) if proposed is None else proposed)


SCRIPTS: dict[str, Script] = {
    "expert": expert,
    "silent": silent,
    "careless": careless,
    "exploring": exploring,
    "random": at_random,
}
