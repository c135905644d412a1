"""The drills' words: what a seat knows, and the lines that name an action."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from collabenvs.drills.generator import SIDE
from collabenvs.drills.rules import UNKNOWN, WAIT, Observation

NAMES = ("Ann", "Ben", "Eve", "Tom")
COLOURS = ("red", "blue", "green", "gold", "black", "white")
BUILDINGS = ("mill", "barn", "tower", "forge", "dock", "shed")
READY = "Ready"

_ACTION = rf"[\s*_`]*(?:wait|work (?:at )?(?:the )?({'|'.join(COLOURS)}) ({'|'.join(BUILDINGS)}))[\s.!*_`]*"


class Briefing(NamedTuple):
    """What a seat is told of the drill in hand. A part that it is not told is UNKNOWN."""

    agents: int
    alone: bool
    talking: bool  # whether a round of talk comes before each action
    kind: int
    colour: int
    building: int
    specialist: int
    recipient: int
    needed: int
    tries: int
    steps_left: int
    starters: tuple[int, ...]


def briefing(observations: Sequence[Observation], seat: int, alone: bool, talking: bool) -> Briefing:
    seen = observations[seat]
    known = observations if alone else [seen]
    colour, building = (max(int(observation.site[part]) for observation in known) for part in (0, 1))
    return Briefing(
        len(observations),
        alone,
        talking and not alone,
        int(seen.kind),
        colour,
        building,
        max(UNKNOWN, *(int(observation.specialist) for observation in known)),
        int(seen.recipient),
        int(seen.needed),
        int(seen.tries),
        int(seen.steps_left),
        tuple(seen.starters.nonzero()[0].tolist()),
    )


def action_line(action: int) -> str:
    return "Wait" if action == WAIT else f"Work {COLOURS[action // SIDE]} {BUILDINGS[action % SIDE]}"


def read_action(text: str) -> int | None:
    """The action must be the message's whole last sentence, so "Do not work red mill" names none."""
    found = re.fullmatch(_ACTION, re.split(r"[.!?;:\n]", text.strip().rstrip(".!*_` ")[-200:].lower())[-1])
    if found is None:
        return None
    return WAIT if found[1] is None else COLOURS.index(found[1]) * SIDE + BUILDINGS.index(found[2])


def read_orders(text: str, agents: int) -> list[int] | None:
    """A solo twin's last lines, one for each agent in any order, such as `Ann: Wait`."""
    lines = [line.lower().partition(":") for line in text.split("\n") if line.strip()][-agents:]
    orders = {name.strip(" *_`-"): read_action(action) for name, _, action in lines}
    actions = [action for name in NAMES[:agents] if (action := orders.get(name.lower())) is not None]
    return actions if len(actions) == agents else None
