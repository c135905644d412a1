"""Simple baselines, which only cut trees. They are no floor: a good silent team would score far more."""

import random
from collections.abc import Sequence

from collabenvs.alem.replies import action_names, message_in, reply
from collabenvs.alem.sights import HEADINGS, Bodies, Cell, Chance, Sight, distance, read_chance
from collabenvs.alem.upstream import AGENTS
from collabtrain import Message, Script

JOIN_RATE = 0.35  # how often `careless` takes part in a joint task
_BACK = {"west": "east", "east": "west", "north": "south", "south": "north"}


def _beside(sight: Sight, heading: str) -> Cell:
    return sight.position[0] + HEADINGS[heading][0], sight.position[1] + HEADINGS[heading][1]


def _is_wanted(sight: Sight, cell: Cell, target: Cell | None) -> bool:
    """By a lower seat. Two who step onto one cell both stay where they are, and would try again for ever."""
    rivals = [place for seat, place in sight.teammates.items() if seat < sight.seat and distance(place, cell) == 1]
    return any(not target or distance(place, target) > distance(cell, target) for place in rivals)


def _act(sight: Sight, target: Cell | None) -> str:
    """Walks to the target and works at it, or with none walks on. It cuts a tree in its way, and turns back last."""
    if not sight.active:
        return "Noop"
    ways = [sight.facing]
    if target:
        ways = [way for way in HEADINGS if distance(_beside(sight, way), target) < distance(sight.position, target)]
    trees = [way for way in ways if _beside(sight, way) in (target, sight.tree)]
    if sight.facing in trees and sight.ahead == "tree":
        return "Do"
    free = [way for way in sight.free if not _is_wanted(sight, _beside(sight, way), target)]
    onward = [way for way in free if way != _BACK[sight.facing]]
    aside = sorted(onward, key=lambda way: (way != sight.facing, _BACK[way] in ways))
    options = [way for way in ways if way in onward] + trees + aside + free
    return f"Move {options[0].title()}" if options else "Noop"


def orders(sights: Sequence[Sight], chances: Sequence[Chance | None]) -> list[str]:
    """Every body goes to the first of these joint tasks."""
    return [_act(sight, next((chance.cell for chance in chances if chance), None)) for sight in sights]


def _script(talks: bool, join_rate: float = 1.0) -> Script:
    """Each agent tells of its nearest joint task, and all go to the lowest seat's. In silence each goes to its own."""

    def script(view: Bodies, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
        heard = {message.seat: read_chance(message_in(message.text)) for message in dialogue[-AGENTS:] if talks}
        known = heard | {sight.seat: sight.chance for sight in view.sights}
        chances = [known[other] for other in sorted(known)] if rng.random() < join_rate else []
        own = view.sights[0].chance if talks and chances and len(view.sights) == 1 else None
        return reply(orders(view.sights, chances), f"{own}." if own else "")

    return script


def at_random(view: Bodies, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """Uniform among the legal actions."""
    return reply([action_names(sight.seat)[rng.choice(sight.legal)] for sight in view.sights])


SCRIPTS: dict[str, Script] = {
    "expert": _script(talks=True),
    "silent": _script(talks=False),
    "careless": _script(talks=True, join_rate=JOIN_RATE),
    "random": at_random,
}
