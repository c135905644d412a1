"""Simple baselines, which only cut trees. They are no floor: a good silent team would score far more."""

import random
from collections.abc import Sequence

from collabenvs.alem.replies import action_names, message_in, reply
from collabenvs.alem.sights import HEADINGS, Bodies, Cell, Chance, Sight, read_chance
from collabenvs.alem.upstream import AGENTS
from collabtrain import Message, Script

JOIN_RATE = 0.35  # how often `careless` takes part in a joint task
_CLOCKWISE = ("north", "east", "south", "west")


def _beside(sight: Sight, heading: str) -> Cell:
    return sight.position[0] + HEADINGS[heading][0], sight.position[1] + HEADINGS[heading][1]


def _ways(sight: Sight, target: Cell) -> list[str]:
    """The headings that lead nearer, the longer leg first."""
    down, right = target[0] - sight.position[0], target[1] - sight.position[1]
    legs = [(abs(right), "east" if right > 0 else "west"), (abs(down), "south" if down > 0 else "north")]
    return [heading for steps, heading in sorted(legs, key=lambda leg: -leg[0]) if steps]


def act(sight: Sight, target: Cell | None) -> str:
    """Goes to a joint task and works at it, or with none goes straight on. A tree in the way is cut."""
    if not sight.active:
        return "Noop"
    ways = (target and _ways(sight, target)) or [sight.facing]
    free = [heading for heading in ways if heading in sight.free]
    trees = [heading for heading in ways if _beside(sight, heading) in (target, sight.tree)]
    turn = _CLOCKWISE.index(ways[0])
    aside = [_CLOCKWISE[(turn + quarters) % 4] for quarters in (1, 3, 2)]
    heading = next(iter(free + trees + [heading for heading in aside if heading in sight.free]), aside[0])
    return "Do" if heading == sight.facing and sight.ahead == "tree" else f"Move {heading.title()}"


def orders(sights: Sequence[Sight], chances: Sequence[Chance | None]) -> list[str]:
    """Every body goes to the first of these joint tasks."""
    return [act(sight, next((chance.cell for chance in chances if chance), None)) for sight in sights]


def _script(talks: bool, join_rate: float = 1.0) -> Script:
    """Each agent tells of its nearest joint task, and all go to the lowest seat's. Without talk, each goes to its own."""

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
