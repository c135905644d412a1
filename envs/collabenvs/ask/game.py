"""The language of ask, and its levels. The prompts explain the game, and show no example of talk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from collabenvs.ask import dialogue as language
from collabenvs.ask import scripts
from collabenvs.ask.dialogue import Briefing, Hop, Note, answer, asserted, chain
from collabenvs.ask.presets import PRESETS
from collabenvs.ask.rules import UNKNOWN, Observation, Rules, State
from collabenvs.ask.words import PLACES, THINGS
from collabtrain import Chat, Game, Message, as_chat

NOTES = 5  # of each hop
NOBODY = -1  # the seat of all that a player is told


@dataclass(frozen=True)
class DirectAsk(Game):
    """Seat 0 writes, seat 1 replies from five notes, and seat 0 answers.

    An answer is right if it names the right place and no other.
    """

    name = "ask"
    level = "direct"
    metric = "correct"
    assent = staticmethod(scripts.assent)
    scripts = scripts.SCRIPTS
    presets = PRESETS
    message_tokens = 14  # too few to pass on all the notes
    untrained_tokens = 256
    wording = {
        "asker": "Only your partner has the notes.",
        "holder": "Answer your partner from your notes.",
        "solo": "Answer from the notes.",
        "notes": "Notes: $notes",
        "question": "Question: Where is the $thing?",
        "first": "First write to your partner.",
        "last": "Now give the answer.",
    }

    hops: ClassVar[tuple[Hop, ...]] = (language.THING_IN_PLACE,)
    holders: ClassVar[tuple[tuple[int, ...], ...]] = ((1,) * NOTES,)  # for each hop, the seat that holds each note
    rounds: ClassVar[tuple[tuple[int, ...], ...]] = ((0,), (1,), (0,))  # who speaks in each
    wanted: ClassVar[tuple[int, ...]] = (0,)  # for each round between the first and the last, the hop that is its key

    @property
    def env(self) -> Rules:
        kinds = [self.hops[0].source, *(hop.target for hop in self.hops)]
        return Rules(tuple(tuple(map(len, kind)) for kind in kinds), self.holders)

    def speakers(self, state: State, dialogue: Sequence[Message]) -> Sequence[int]:
        return (0,) if self.twin else self.rounds[self._round(len(dialogue))]

    def view(self, observations: Sequence[Observation], seat: int) -> Briefing:
        seen = observations if self.twin else [observations[seat]]
        question = max(int(observation.question) for observation in seen)
        notes = self._notes(np.max([observation.notes for observation in seen], axis=0))
        return Briefing(None if question == UNKNOWN else THINGS.words[question], notes, self.hops, self._messages)

    def prompt(self, view: Briefing, seat: int, dialogue: Sequence[Message]) -> Chat:
        lines = [self.say("notes", notes=" ".join(map(view.sentence, view.notes)))] if view.notes else []
        if view.thing:
            lines.append(self.say("question", thing=view.thing))
        told = []
        for place, message in enumerate(dialogue):
            told += self._cue(seat, place)
            text = " ".join(message.text.split())  # on one line, so that no message can pass for another seat's
            if message.seat == seat:
                told.append(Message(seat, text))
            elif self._hears(seat, place):
                told.append(Message(NOBODY, f"Partner: {text}"))
        told += self._cue(seat, len(dialogue))
        role = "holder" if seat else "asker"
        return as_chat(self.say("solo" if self.twin else role), "\n".join(lines), seat, told, label="")

    def limit_is_rule(self, view: Briefing, seat: int, dialogue: Sequence[Message]) -> bool:
        """For a seat that has notes to pass on. A question and the answer pass on none."""
        return bool(view.notes) and len(dialogue) < self._messages - 1

    def referee(self, state: State, messages: Sequence[Message]) -> list[int]:
        if len(messages) < self._messages:
            return []
        places = asserted(PLACES, messages[-1].text)
        return [PLACES.words.index(places[0]) if len(places) == 1 else UNKNOWN]

    def private_text(self, view: Briefing, seat: int) -> str:
        question = [language.THING_IN_PLACE.question.format(source=view.thing)] if view.thing else []
        return " ".join([*question, *map(view.sentence, view.notes)])

    def twin_prompt(self, view: Briefing, texts: Sequence[str]) -> Chat:
        notes = self.say("notes", notes=" ".join(filter(None, texts[1:])))
        return as_chat(self.say("solo"), f"{notes}\nQuestion: {texts[0]}", 0, ())

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        """The answer at the end. Before that, the note that the seat has been asked for, or has just been told."""
        thing = THINGS.words[state.task.question]
        notes = self._notes(state.task.notes)
        links = chain(thing, notes)
        if len(dialogue) == self._messages - 1:
            return answer(thing, links[-1].target)
        if not dialogue:
            return None
        note = links[self.wanted[self._round(len(dialogue)) - 1]]
        if seat not in (0, np.ravel(self.holders)[notes.index(note)]):
            return None
        return self.hops[note.hop].sentence.format(source=note.source, target=note.target)

    def facts(self, state: State, message: Message) -> list[bool]:
        notes = self._notes(state.task.notes)
        links = {(note.source.lower(), note.target.lower()) for note in notes}
        links |= {(note.source, chain(note.source, notes)[-1].target) for note in notes if note.hop == 0}
        hops = dict.fromkeys([*self.hops, language.THING_IN_PLACE])
        return [claim in links for hop in hops for claim in hop.claims(message.text)]

    @property
    def _messages(self) -> int:
        return 1 if self.twin else sum(map(len, self.rounds))

    def _round(self, place: int) -> int:
        """The round of the message in that place."""
        return [number for number, seats in enumerate(self.rounds) for _ in seats][place]

    def _cue(self, seat: int, place: int) -> list[Message]:
        """What tells seat 0 of a team what is due in that place."""
        if seat or self.twin or place >= self._messages or 0 not in self.rounds[self._round(place)]:
            return []
        if place == self._messages - 1:
            return [Message(NOBODY, self.say("last"))]
        return [Message(NOBODY, self.say("next" if place else "first"))]

    def _hears(self, seat: int, place: int) -> bool:
        """Seat 0 hears everyone. A holder hears what seat 0 says just before the holder's rounds."""
        following = self._round(place) + 1
        return seat == 0 or (following < len(self.rounds) and seat in self.rounds[following])

    def _notes(self, notes: object) -> tuple[Note, ...]:
        known = []
        for number, hop in enumerate(self.hops):
            for source, target in np.asarray(notes)[number].tolist():
                if source != UNKNOWN:
                    known.append(Note(number, hop.source.words[source], hop.target.words[target]))
        return tuple(known)


@dataclass(frozen=True)
class TwoHopAsk(DirectAsk):
    """Seat 1 knows who has each thing, and seat 2 where each person is. Seat 0 talks to one and then to the other."""

    level = "hops"
    wording = DirectAsk.wording | {
        "asker": "Your first partner knows who has each thing, and your second where each person is.",
        "next": "Now ask your second partner about that person.",
    }
    hops = (language.THING_WITH_PERSON, language.PERSON_IN_PLACE)
    holders = ((1,) * NOTES, (2,) * NOTES)
    rounds = ((0,), (1,), (0,), (2,), (0,))
    wanted = (0, 0, 1)


@dataclass(frozen=True)
class SpreadAsk(DirectAsk):
    """Three seats hold three notes each. All hear seat 0, and reply at once."""

    level = "spread"
    wording = DirectAsk.wording | {"asker": "Only your three partners have the notes."}
    holders = ((1, 1, 1, 2, 2, 2, 3, 3, 3),)
    rounds = ((0,), (1, 2, 3), (0,))


@dataclass(frozen=True)
class AskBack(DirectAsk):
    """Seat 1 knows whom a thing is for, and where each sort of it is. Only seat 0 knows which sort a person wants."""

    level = "back"
    wording = DirectAsk.wording | {
        "asker": "Your partner has other notes.",
        "next": "Reply to your partner from your notes.",
        "holder": "Answer your partner from your notes. Only they know which one each person wants, so ask them.",
    }
    hops = (language.THING_FOR_PERSON, language.PERSON_WANTS_LOOK, language.LOOK_IN_PLACE)
    holders = ((1,) * NOTES, (0,) * NOTES, (1,) * NOTES)
    rounds = ((0,), (1,), (0,), (1,), (0,))
    wanted = (0, 1, 2)
