"""The language of the dataset game. The prompts say who knows what and whose turn it is, and show no talk."""

import copy
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from collabenvs.dataset import scoring
from collabenvs.dataset.cells import BadRow, label
from collabenvs.dataset.choices import choice_of
from collabenvs.dataset.columns import NONE, Row
from collabenvs.dataset.intake import RowIntake
from collabenvs.dataset.labelling import Labelling
from collabenvs.dataset.presets import PRESETS
from collabenvs.dataset.rules import ORDERS, Observation, Rules, State, key_of, task_of
from collabenvs.dataset.settings import ANSWERS, DatasetSettings
from collabtrain import Chat, Message, Request, UsageError, as_chat

if TYPE_CHECKING:  # `datasets` is slow to import
    from collabenvs.dataset.stock import Stock

LONGEST_ROWS = 32  # that are measured against a model's context
NOBODY = -1  # the seat of all that a player is told


class Briefing(NamedTuple):
    """What a seat is told."""

    sections: tuple[tuple[str, str], ...]  # a column's label, and its text
    choices: tuple[str, ...]
    seats: int  # that take part in this row
    labels: tuple[str, ...] = ()  # of the choices, if they refer to each other


@dataclass(frozen=True)
class DatasetGame(DatasetSettings):
    """The seats write in turn, from seat 0 on, and then seat 0 answers."""

    name = "dataset"
    level = "rows"
    presets = PRESETS
    message_tokens = 64
    untrained_tokens = 512
    wording = {
        "asker": "Only your partner has the $theirs.",
        "holder": "Answer your partner from your $yours.",
        "peer": "Each of you knows something that the others do not. Tell your partners what only you know.",
        "solo": "Answer from what you are told.",
        "section": "$column: $text",
        "choices": "Choose one of these:\n$choices",
        "first": "First write to your partner.",
        "next": "Now write to your partner.",
        "last": 'Now give the answer, in a few words. Begin with "$lead_in".',
        "lead_in": "The answer is",
    }

    _seats_setting: ClassVar[int | None]  # no setting of its own, so no field

    def __post_init__(self) -> None:
        super().__post_init__()
        table_size = self.env.seats  # this reads the data, while `seats` is still the setting
        object.__setattr__(self, "_seats_setting", self.seats)
        object.__setattr__(self, "seats", 1 if self.twin else table_size)

    @cached_property
    def _scoring(self) -> scoring.Scoring:
        by_data = scoring.BY_CHOICE if self._columns.choices else scoring.BY_WORDS
        chosen = scoring.by_function(self.scorer) if self.scorer else by_data
        return scoring.as_agreement(chosen) if self._is_unlabelled else chosen

    @cached_property
    def env(self) -> Rules:
        names = self._scoring.names
        named = type(self).metric  # a subclass may name one
        metric = named if isinstance(named, str) else names[0]
        if metric not in names:
            raise UsageError(f"The metric {metric!r} would not be rewarded. Name one of {names}, or give a scorer.")
        stock = self._load_stock()
        labelling = self._labelling(stock) if self._is_unlabelled else None
        return Rules(stock, self._table_size(stock.most_views), names, metric, labelling)

    def _labelling(self, stock: "Stock") -> Labelling:
        teachers = (self.teacher, self.labelled_by, self.teacher_answers)
        reading = (self.say("lead_in"), bool(self.scorer))
        return Labelling(stock, self._teacher_limits(), *teachers, self._solo_request, *reading)

    def _solo_request(self, key: int) -> Request:
        solo = self.alone()
        task = task_of(key, order=key % ORDERS)  # or a teacher that favours the first choice would teach the alphabet
        view = solo.view([Observation(task, task.row)] * self.env.seats, 0)
        return Request(solo, 0, view, (), seed=0, evaluated=True)

    @property
    def metric(self) -> str:  # type: ignore[override]
        return self.env.metric

    @property
    def args(self) -> dict[str, Any]:
        stock = self.env.stock
        found: dict[str, Any] = {"data_hash": stock.hash, "dataset_revision": stock.revision}
        found["scorer_digest"] = self._scoring.digest
        if labelling := self.env.labelling:
            done = labelling.done
            found |= {"answer": NONE, "labelled_by": done.teacher, "teacher_answers": done.name}
            found |= {"splits_ignore_answers": True}
        settings = {name: value for name, value in super().args.items() if name != "teacher"}
        return settings | {"seats": self._seats_setting} | found

    @property
    def advisers(self) -> Sequence[int]:
        return range(1, self.env.seats)

    def alone(self, twin: str = "solo") -> Self:
        """A copy, since building anew would read a file that may have changed since the job began."""
        game = copy.copy(self)
        object.__setattr__(game, "twin", twin)
        object.__setattr__(game, "seats", 1 if twin else self.env.seats)
        return game

    def speakers(self, state: State, dialogue: Sequence[Message]) -> Sequence[int]:
        seats = self._seats_at(self._row(state))
        return (0 if len(dialogue) >= self._talk(seats) else len(dialogue) % seats,)

    def view(self, observations: Sequence[Observation], seat: int) -> Briefing:
        task = observations[seat].task
        row = self.env.stock.row(key_of(task.row))
        columns = self._columns
        seats = self._seats_at(row)
        sections = [section for section in zip(columns.shared, row.shared, strict=True) if section[1]]
        if self.twin and len(columns.views) == 1:
            sections.append((columns.views[0], "\n".join(row.views)))
        elif self.twin:  # seat 0's view is last, as a question comes after its passage
            sections += [self._private(row, holder, seats) for holder in (*range(1, seats), 0)]
        elif seat < seats:
            sections.append(self._private(self.env.stock.row(key_of(observations[seat].view_row)), seat, seats))
        if row.labels:
            return Briefing(tuple(sections), row.choices, seats, row.labels)
        rng = random.Random(int(np.asarray(task.order)))
        shuffled = sorted(sorted(row.choices), key=lambda _: rng.random())  # only `random` is the same in every Python
        return Briefing(tuple(sections), tuple(shuffled), seats)

    def prompt(self, view: Briefing, seat: int, dialogue: Sequence[Message]) -> Chat:
        lines = [self.say("section", column=column.capitalize(), text=text) for column, text in view.sections]
        if view.choices:
            lines.append(self._choices_text(view))
        told = []
        for place, message in enumerate(dialogue):
            text = " ".join(message.text.split())  # on one line, so that no message can pass for another seat's
            if message.seat == seat:
                told += [*self._cue(view, seat, place), Message(seat, text)]
            else:
                speaker = "Partner" if view.seats == 2 else f"Partner {message.seat}"
                told.append(Message(NOBODY, f"{speaker}: {text}"))
        told += self._cue(view, seat, len(dialogue))
        return as_chat(self._rules_text(seat), "\n".join(lines), seat, told, label="")

    def legible(self, state: State, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        row = self._row(state)
        if not row.choices or self.scorer or len(dialogue) < self._talk(self._seats_at(row)):
            return True
        return choice_of(scoring.read_answer(text, row, self.say("lead_in")), row) is not None

    def reply_forms(self, view: Briefing, seat: int, dialogue: Sequence[Message]) -> str:
        return self._choices_text(view)

    def referee(self, state: State, messages: Sequence[Message]) -> list[np.ndarray]:
        row = self._row(state)
        if len(messages) <= self._talk(self._seats_at(row)):
            return []
        # A user's function gets the marks too, since they may be part of an answer.
        answer = scoring.read_answer(messages[-1].text, row, self.say("lead_in"), keep_markup=bool(self.scorer))
        try:
            return [np.array(self._scoring.score(answer, row), np.float32)]
        except BadRow as fault:
            place = self.env.stock.place(key_of(state.task.row))
            raise UsageError(f"{place}: {fault}. Mend the scorer or the row.") from fault

    def private_text(self, view: Briefing, seat: int) -> str:
        return view.sections[-1][1] if seat < view.seats else ""

    def twin_prompt(self, view: Briefing, texts: Sequence[str]) -> Chat:
        if len(self._columns.views) == 1:
            private = ["\n".join(filter(None, texts))]
        else:
            private = [*texts[1 : view.seats], texts[0]]
        shared, replaced = view.sections[: -len(private)], view.sections[-len(private) :]
        sections = [(column, text) for (column, _), text in zip(replaced, private, strict=True)]
        return self.prompt(view._replace(sections=(*shared, *sections)), 0, ())

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        """The first accepted answer, worded as the seat would say it. Only seat 0's final one is supervised."""
        if not dialogue and not self.twin:
            return None
        row = self._row(state)
        return f"{self.say('lead_in')} {row.answers[0].removesuffix('.')}.".strip()

    def columns(self, state: State) -> Mapping[str, object]:
        """The user's own row, with the columns that the game does not read."""
        row = self.env.stock.original(key_of(state.task.row))
        if not self._is_unlabelled:
            return row
        unread = [name for name in (*ANSWERS, "answer aliases") if not self._columns.reads(name)]
        return {column: cell for column, cell in row.items() if label(column) not in unread}

    def features(self, state: State, dialogue: Sequence[Message]) -> list[float]:
        """The state is only hashes, which would tell a critic nothing."""
        talk = self._talk(self._seats_at(self._row(state)))
        return [len(dialogue) / (talk + 1), float(sum(not message.valid for message in dialogue))]

    def longest_prompts(self) -> Iterator[tuple[str, Chat, int]]:
        solo = self.alone()
        for name, key in self.env.stock.longest(LONGEST_ROWS):
            observations = [Observation(task_of(key), task_of(key).row)] * self.env.seats
            yield name, solo.prompt(solo.view(observations, 0), 0, ()), 1
            for seat in range(self.seats):
                view = self.view(observations, seat)
                yield name, self.prompt(view, seat, ()), self._talk(view.seats) + 1

    @classmethod
    def intake(cls, settings: Mapping[str, Any], seats: int | None) -> RowIntake:
        return RowIntake(cls, settings, seats)

    def caveat(self, job: Mapping[str, Any]) -> str:
        """It goes on a model card, so it holds neither the data's name nor any of its text."""
        stock = self.env.stock
        sentences = [f"Rows: {stock.counts} (hash {stock.hash})."]
        if self.env.labelling:
            sentences.append(self.env.labelling.note)
        if stock.revision:
            sentences.append(f"Revision: {stock.revision}.")
        if stock.skipped:
            sentences.append(f"Rows skipped: {stock.skipped}.")
        if stock.overlap:
            tests = len(stock.by_split["test"])
            sentences.append(f"Overlap: {stock.overlap} of {tests} test rows share a context with a training row.")
        return " ".join(sentences)

    def _choices_text(self, view: Briefing) -> str:
        marks = [f"{mark}." for mark in view.labels] or ["-"] * len(view.choices)
        lines = [f"{mark} {choice}" for mark, choice in zip(marks, view.choices, strict=True)]
        return self.say("choices", choices="\n".join(lines))

    def _row(self, state: State) -> Row:
        key = key_of(state.task.row)
        row = self.env.stock.row(key)
        return row._replace(answers=(self.env.labelling.done.answers[key],)) if self.env.labelling else row

    def _seats_at(self, row: Row) -> int:
        """A seat that would be dealt nothing sits the row out."""
        return min(self.env.seats, len(row.views))

    def _talk(self, seats: int) -> int:
        """How many messages come before the answer."""
        return 0 if self.twin else self.messages or seats

    def _private(self, row: Row, seat: int, seats: int) -> tuple[str, str]:
        views = self._columns.views
        # A swapped seat may be shown a row that has too few items to reach it.
        dealt = row.views[seat::seats] or [row.views[seat % len(row.views)]]
        return views[seat % len(views)], "\n".join(dealt)

    def _rules_text(self, seat: int) -> str:
        views = self._columns.views
        if self.twin:
            return self.say("solo")
        if len(views) != 2:
            return self.say("peer")
        return self.say("holder", yours=views[1]) if seat else self.say("asker", theirs=views[1])

    def _cue(self, view: Briefing, seat: int, place: int) -> list[Message]:
        """Says what is due. Without it seat 0's turns look alike, and SFT on the answer would train it to guess."""
        if place >= self._talk(view.seats):
            return [Message(NOBODY, self.say("last", lead_in=self.say("lead_in")))]
        if seat and len(self._columns.views) == 2:
            return []
        return [Message(NOBODY, self.say("next" if place else "first"))]
