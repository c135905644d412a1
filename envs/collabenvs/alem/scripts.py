"""Simple baselines, which only cut trees. They are no floor: a good silent team would score far more."""

import random
import re
from collections.abc import Sequence

from collabenvs.alem.replies import action_names, message_in
from collabenvs.alem.sights import HEADINGS, Bodies, Cell, Sight, distance
from collabenvs.alem.upstream import AGENTS
from collabtrain import Message, Script

JOIN_RATE = 0.35  # how often `careless` takes part in a joint task
_CALL = re.compile(r"\bmeet (\d{1,2}),(\d{1,2})\b", re.IGNORECASE)


def _towards(sight: Sight, target: Cell, rng: random.Random) -> str:
    """A move that gets nearer. Next to the target, that turns the agent to face it."""
    after = {name: (sight.position[0] + down, sight.position[1] + right) for name, (down, right) in HEADINGS.items()}
    nearer = [name for name, cell in after.items() if distance(cell, target) < distance(sight.position, target)]
    options = [name for name in nearer if name in sight.free or after[name] == target] or list(sight.free or HEADINGS)
    return f"Move {rng.choice(options).title()}"


def _faces(sight: Sight, target: Cell) -> bool:
    return (target[0] - sight.position[0], target[1] - sight.position[1]) == HEADINGS[sight.facing]


def _act(sight: Sight, called: Cell | None, joins: bool, rng: random.Random) -> str:
    if not sight.active:
        return "Noop"
    target = (called or (sight.chance and sight.chance.cell)) if joins else None
    if target is None:
        if sight.tree is None:
            return f"Move {rng.choice(sight.free or list(HEADINGS)).title()}"
        return "Do" if _faces(sight, sight.tree) else _towards(sight, sight.tree, rng)
    if not _faces(sight, target):
        return _towards(sight, target, rng)
    hands = sight.chance.hands if sight.chance and sight.chance.cell == target else 0
    gathered = 1 + sum(distance(cell, target) == 1 for cell in sight.teammates.values())
    return "Do" if gathered >= hands and sight.ahead == "tree" else "Noop"


def _script(talks: bool, join_rate: float = 1.0) -> Script:
    """Agent 0 calls the others to the nearest joint task. Without talk, each goes to its own."""

    def script(view: Bodies, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
        first, joins = view.sights[0], rng.random() < join_rate
        called = first.chance.cell if first.chance and first.seat == 0 else None
        if talks and first.seat and dialogue and (call := _CALL.search(message_in(dialogue[-AGENTS].text))):
            called = int(call[2]), int(call[1])
        reply = "".join(f"<action>{_act(sight, called, joins, rng)}</action>" for sight in view.sights)
        if talks and called and joins and len(view.sights) == 1 and seat == 0:
            reply += f"<communication>Meet {called[1]},{called[0]}</communication>"
        return reply

    return script


def at_random(view: Bodies, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """Uniform among the legal actions."""
    return "".join(f"<action>{action_names(sight.seat)[rng.choice(sight.legal)]}</action>" for sight in view.sights)


SCRIPTS: dict[str, Script] = {
    "expert": _script(talks=True),
    "silent": _script(talks=False),
    "careless": _script(talks=True, join_rate=JOIN_RATE),
    "random": at_random,
}
