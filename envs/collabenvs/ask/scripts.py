"""Scripted players, for the floor, the controls and `check_game`. No preset trains on them."""

import random
from collections.abc import Sequence

from collabenvs.ask.dialogue import Briefing, answer, chain, named
from collabenvs.ask.words import PLACES, THINGS
from collabtrain import Message, Script

ASK_RATE = 0.35  # how often `careless` opens with its question, and not with a guess
NOTHING = "Go on."


def expert(view: Briefing, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    heard = _since_last_turn(seat, dialogue)
    if view.thing and _is_last(view, dialogue):
        known = [note.target for note in chain(view.thing, view.notes)]
        places = named(PLACES, " ".join([*known, heard]))
        return answer(view.thing, places[0]) if places else silent(view, seat, dialogue, rng)
    if view.thing and not dialogue:
        return view.hops[0].question.format(source=view.thing)
    for note in reversed(view.notes):
        if note.source in named(view.hops[note.hop].source, heard):
            must_ask_back = note.hop == 0 and any(other.hop > 1 for other in view.notes)
            return view.hops[1].question.format(source=note.target) if must_ask_back else view.sentence(note)
    if view.thing and (people := named(view.hops[1].source, heard)):
        return view.hops[1].question.format(source=people[0])
    return NOTHING


def silent(view: Briefing, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """It guesses among the places that can go with the thing."""
    if view.thing and _is_last(view, dialogue):
        return answer(view.thing, rng.choice(PLACES[THINGS.split_with(view.thing)]))
    return NOTHING


def careless(view: Briefing, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    if not dialogue and not _is_last(view, dialogue) and rng.random() >= ASK_RATE:
        return NOTHING
    return expert(view, seat, dialogue, rng)


def at_random(view: Briefing, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    return answer(rng.choice(THINGS.words), rng.choice(PLACES.words))


def assent(view: Briefing, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
    """A muted seat 0 asks nothing, but still answers from what it hears."""
    return expert(view, seat, dialogue, rng) if _is_last(view, dialogue) else NOTHING


def _is_last(view: Briefing, dialogue: Sequence[Message]) -> bool:
    return len(dialogue) == view.messages - 1


def _since_last_turn(seat: int, dialogue: Sequence[Message]) -> str:
    """A holder hears only seat 0, and of that the last message."""
    if seat:
        return [message.text for message in dialogue if message.seat == 0][-1]
    spoke = max((place for place, message in enumerate(dialogue) if message.seat == 0), default=-1)
    return " ".join(message.text for message in dialogue[spoke + 1 :])


SCRIPTS: dict[str, Script] = {"expert": expert, "silent": silent, "careless": careless, "random": at_random}
