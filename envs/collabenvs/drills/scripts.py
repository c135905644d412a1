"""Scripted players. Like a model, they remember nothing from step to step."""

import random
import re
from collections.abc import Callable, Sequence

from collabenvs.drills.dialogue import BUILDINGS, COLOURS, NAMES, READY, Briefing, action_line
from collabenvs.drills.generator import HANDOVER, HARD_SYNC, SIDE, SUPPLY, USE
from collabenvs.drills.rules import UNKNOWN, WAIT
from collabtrain import Message, Script, unwrap

REPORT_RATE = 0.35  # how often `careless` says what it knows


def named(words: Sequence[str], text: str, after: str = "") -> list[int]:
    """Which of the words a text has, in its order."""
    lowered = [word.lower() for word in words]
    return [lowered.index(word) for word in re.findall(rf"\b({'|'.join(lowered)}){after}\b", text.lower())]


def worker(view: Briefing) -> int:
    """Who should take a one-hand step, if this seat can tell. The specialist is kept back to finish a handover."""
    if view.kind == USE:
        return view.recipient
    starting = view.kind == HANDOVER and not view.tries
    return (view.specialist + starting) % view.agents if view.specialist != UNKNOWN else UNKNOWN


def _report(view: Briefing) -> str:
    clues = [words[part] for words, part in ((COLOURS, view.colour), (BUILDINGS, view.building)) if part != UNKNOWN]
    parts = [f"Clue: {' '.join(clues)}"] if clues else []
    if worker(view) != UNKNOWN:
        parts.append(f"{NAMES[worker(view)]} goes")
    return ". ".join(parts) or READY


def _choose(view: Briefing, seat: int, heard: str) -> int:
    """The best action on what the seat knows and has heard. Without talk, this is the floor."""

    def known(told: int, words: Sequence[str], after: str = "") -> int:
        return told if told != UNKNOWN else next(iter(named(words, heard, after)), UNKNOWN)

    colour, building = known(view.colour, COLOURS), known(view.building, BUILDINGS)
    chosen = known(worker(view), NAMES[: view.agents], " goes")
    # All guess alike, which gives a sync its best chance, and anew on each try.
    site = [view.tries % SIDE if part == UNKNOWN else part for part in (colour, building)]
    barred = seat in view.starters or (view.kind == SUPPLY and seat == view.recipient)
    if view.kind >= HARD_SYNC:
        works = True
    elif chosen in (UNKNOWN, *view.starters) or (not heard and not view.alone and view.kind != USE):
        works = max(colour, building) != UNKNOWN  # the specialist may not know where to go, so whoever has a clue tries
    else:
        works = seat == chosen
    return site[0] * SIDE + site[1] if works and not barred else WAIT


def _script(talk: Callable[[Briefing, random.Random], str], listens: bool = True) -> Script:
    def script(view: Briefing, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
        if view.talking and not dialogue:
            return talk(view, rng)
        heard = "\n".join(unwrap(message.text) for message in dialogue if message.seat != seat and listens)
        return _lines(view, seat, lambda agent: _choose(view, agent, heard))

    return script


def _lines(view: Briefing, seat: int, choose: Callable[[int], int]) -> str:
    if view.alone:
        return "\n".join(f"{NAMES[agent]}: {action_line(choose(agent))}" for agent in range(view.agents))
    return action_line(choose(seat))


def right_orders(alone: Briefing) -> str:
    """What `expert` replies as the solo twin."""
    return _lines(alone, 0, lambda agent: _choose(alone, agent, ""))


def at_random(view: Briefing, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    return READY if view.talking and not dialogue else _lines(view, seat, lambda _: rng.randrange(WAIT + 1))


assent = _script(lambda view, rng: READY)

SCRIPTS: dict[str, Script] = {
    "expert": _script(lambda view, rng: _report(view)),
    "silent": _script(lambda view, rng: READY, listens=False),
    "careless": _script(lambda view, rng: _report(view) if rng.random() < REPORT_RATE else READY),
    "random": at_random,
}
