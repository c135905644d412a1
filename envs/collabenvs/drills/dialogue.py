"""The drills' words: what a seat knows, and the lines that name an action."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from collabenvs.drills.generator import SIDE
from collabenvs.drills.rules import UNKNOWN, WAIT, Observation
from collabtrain import read_choice, unwrap

NAMES = ("Ann", "Ben", "Eve", "Tom")
COLOURS = ("red", "blue", "green", "gold", "black", "white")
BUILDINGS = ("mill", "barn", "tower", "forge", "dock", "shed")
READY = "Ready"

_NAME = "|".join(NAMES).lower()
_COLOUR, _BUILDING = (f"(?:{'|'.join(words)})" for words in (COLOURS, BUILDINGS))
_LINK = r"(?:[:,]| -)? (?:(?:at|on|in|to|with|and|an?|the|site|colou?r(?:ed)?|building)[:,]? )*"
_ACTION = re.compile(
    rf"(?:\b(?:work(?:s|ing)?|go(?:es|ing)?|head(?:s|ing)?|act(?:ion)?)\b{_LINK}"
    r"|\A(?=\w+ \w+\W*\Z))"
    rf"(?P<site>{_COLOUR}{_LINK}{_BUILDING}|{_BUILDING}{_LINK}{_COLOUR}(?!{_LINK}{_BUILDING}))\b"
    r"|\bwait(?:s|ing)?\b(?!,| \d| a (?:moment|second|minute))"
)
_ORDER = re.compile(
    rf"(?:^|(?<=[.,;!] )|(?<=\band ))({_NAME})(?: ?[:\u2014-]|,? (?=(?:will |should )?(?:work|wait|go)))", re.M
)
_SOMEONE_ELSE = re.compile(rf"\b(?:{_NAME}|you|he|she|they)(?:'ll| will| should| can| must| to| is| are)? \Z")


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


def read_action(text: str, name: str = "") -> int | None:
    """The one action that a reply takes. If it gives orders to several agents, that of the one with this name."""
    orders = _orders(text)
    if len(orders) > 1 and name.lower() in orders:
        return orders[name.lower()]
    if name and orders and name.lower() not in orders:  # what follows another's name may be an order to them
        return _action_in(re.split(rf"\b(?:{_NAME}) ?:", unwrap(text).lower())[0])
    return _action_in(text)


def read_orders(text: str, agents: int) -> list[int] | None:
    """A solo twin's last order for each agent, such as `Ann: Wait`."""
    orders = _orders(text)
    actions = [action for name in NAMES[:agents] if (action := orders.get(name.lower())) is not None]
    return actions if len(actions) == agents else None


def _orders(text: str) -> dict[str, int | None]:
    _, *parts = _ORDER.split(unwrap(text).lower())
    return {name: _action_in(order) for name, order in zip(parts[::2], parts[1::2], strict=True)}


def _action_in(text: str) -> int | None:
    def action(found: re.Match[str]) -> int | None:
        if _SOMEONE_ELSE.search(found.string, 0, found.start()):
            return None
        if not found["site"]:
            return WAIT
        colour, building = (re.findall(rf"\b{part}\b", found["site"])[0] for part in (_COLOUR, _BUILDING))
        return COLOURS.index(colour) * SIDE + BUILDINGS.index(building)

    return read_choice(text, _ACTION, action)
