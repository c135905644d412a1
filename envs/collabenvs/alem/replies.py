"""Reading a reply's tags. An action must be spelled exactly: fuzzy matching takes "Move Up" for Move South."""

import functools
import re
from collections.abc import Sequence

from collabenvs.alem import upstream
from collabenvs.alem.upstream import AGENTS
from collabtrain import unwrap

MESSAGE_CHARACTERS, SCRATCHPAD_CHARACTERS = 400, 1000
_OPENING = re.compile("<(action|communication|scratchpad)>", re.IGNORECASE)
_SCRATCHPAD = re.compile(r"<scratchpad>.*?(?:</scratchpad>|\Z)", re.IGNORECASE | re.DOTALL)


@functools.cache
def action_names(seat: int) -> tuple[str, ...]:
    """By index. The last ones give to each teammate."""
    *shared, _ = upstream.module("llm.alem_language_wrapper").ACTIONS
    return (*shared, *(f"Give to Agent {other}" for other in range(AGENTS) if other != seat))


def reply(actions: Sequence[str], message: str = "") -> str:
    told = f"<communication>{message}</communication>" if message else ""
    return "".join(f"<action>{action}</action>" for action in actions) + told


def tagged(text: str, tag: str) -> list[str]:
    """What each closed pair of these tags holds. In a scratchpad, closed or not, other tags are only private text."""
    if tag != "scratchpad":
        text = _SCRATCHPAD.sub("", text)
    pairs = re.findall(f"<{tag}>((?:(?!<{tag}>).)*?)</{tag}>", text, re.IGNORECASE | re.DOTALL)
    return [inside.strip() for inside in pairs]


def _action(name: str, seat: int) -> int | None:
    names = [name.lower() for name in action_names(seat)]
    name = " ".join(unwrap(name).lower().rstrip(".").split())
    return names.index(name) if name in names else None


def read_actions(text: str, seats: list[int]) -> list[int] | None:
    """The actions in a reply's last tags, one for each of these seats."""
    names = tagged(text, "action")[-len(seats) :]
    actions = [action for name, seat in zip(names, seats, strict=False) if (action := _action(name, seat)) is not None]
    return actions if len(actions) == len(seats) else None


def message_in(text: str) -> str:
    """On one line, so that no message can pass for another agent's."""
    return " ".join("".join(tagged(text, "communication")[-1:]).split())[:MESSAGE_CHARACTERS]


def scratchpad_in(text: str) -> str:
    return "".join(tagged(text, "scratchpad")[-1:])[:SCRATCHPAD_CHARACTERS]


def reasoning_in(text: str) -> str:
    return _OPENING.split(text, maxsplit=1)[0].strip()
