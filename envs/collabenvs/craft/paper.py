"""The `paper` level: the published protocol, with its speaker draw, archetypes, history and oracle candidates."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from collabenvs.craft.board import ACCEPTED, CELLS, CLARIFY, VERDICTS, Blocks, Move
from collabenvs.craft.build import DIRECTING, BuildCraft
from collabenvs.craft.game import Craft, quoted
from collabenvs.craft.notation import comment, long_form
from collabenvs.craft.records import read_structures
from collabenvs.craft.rules import ARCHETYPES, BUILDER, DIRECTORS, Observation, Rules, Task
from collabenvs.craft.views import Event, Sight, Yard, stacks_of, stacks_text, wall_text, walls_text
from collabtrain import Chat, Message, as_chat

MAX_HISTORY, KEPT_HISTORY = 50, 40  # entries


@dataclass(frozen=True)
class PaperCraft(Craft):
    level = "paper"
    metric = "overall_progress"
    remembers = True
    interim_rewards = False  # the rewards count exact slots, which is not this level's score
    message_tokens = 400
    temperature = 0.7
    wording = BuildCraft.wording | {
        "director": f"{DIRECTING} You are D$number; D1 has the left wall, D2 the far one and D3 the right. $manner\n"
        "Reason between <think> and </think>, which nobody else reads. Then write between <message> and </message>, "
        "in at most 35 words, one thing that you notice and one thing for the builder to do. Speak as you see it, "
        "without coordinates, layer numbers or block codes.",
        "assertive": "You make up your mind fast and say it firmly.",
        "cautious": "You check before you ask for anything.",
        "observant": "You point out whatever does not match.",
        "skeptical": "You test what others claim before you accept it.",
        "synthesizer": "You fit the others' accounts together with your own.",
        "sight": "Your wall should be:\n$wanted\nThe three walls are now:\n$built\nSo far:\n$history",
        "ban": "A large block may not touch (1,1) or (2,1).",
        "candidates": "Each of these moves is legal and helps. Prefer the one that the directors mean:\n$moves",
    }

    candidates: int = 5
    hidden_span_ban: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("candidates", 0, CELLS)

    @property
    def env(self) -> Rules:
        return Rules(
            3, self.turns, "drawn", published=True, hidden_span_ban=self.hidden_span_ban, shown=self.candidates
        )

    def read_tasks(self, text: str, seed: int) -> list[Task]:
        def task(target: Blocks) -> Task:
            rng = random.Random(f"{seed}/{target.codes.tolist()}")
            speakers = [rng.choices(DIRECTORS, k=3) for _ in range(self.turns)]
            return Task(target, np.array(speakers, np.int32), np.array(rng.choices(range(5), k=3), np.int32))

        return list(map(task, read_structures(text)))

    def view(self, observations: Sequence[Observation], seat: int) -> Sight | Yard:
        view = super().view(observations, seat)
        seen = observations[seat]
        if isinstance(view, Yard):
            return view if self.twin else view._replace(partners=None)
        played = zip(*(column[: seen.turn].tolist() for column in seen.log), strict=True)
        events = [Event(Move(*move), verdict, stacks_of(codes)) for move, verdict, codes in played]
        return view._replace(all_built=seen.built.tolist(), archetype=ARCHETYPES[seen.archetype], events=events)

    def prompt(self, view: Sight | Yard, seat: int, dialogue: Sequence[Message]) -> Chat:
        if isinstance(view, Yard):
            return super().prompt(view, seat, dialogue)
        history = "\n".join(_history(dialogue, view.events)) or "nothing"
        told = self.say("sight", wanted=wall_text(view.wanted), built=walls_text(view.all_built), history=history)
        return as_chat(self.say("director", number=seat, manner=self.say(view.archetype)), told, seat, ())

    def yard_lines(self, yard: Yard, dialogue: Sequence[Message]) -> list[str]:
        lines = [self.say("ban")] if self.hidden_span_ban else []
        lines += super().yard_lines(yard, dialogue)
        if yard.candidates:
            lines.append(self.say("candidates", moves="\n".join(map(long_form, yard.candidates))))
        return lines


def _history(dialogue: Sequence[Message], events: Sequence[Event]) -> list[str]:
    entries, outcomes = [], iter(events)
    for message in dialogue:
        if message.seat != BUILDER:
            entries.append(quoted(message))
            continue
        entries.append(f"Builder: {comment(message.text)}")
        move, verdict, stacks = next(outcomes)
        if move.action != CLARIFY:
            outcome = "done" if verdict == ACCEPTED else f"rejected ({VERDICTS[verdict].replace('_', ' ')})"
            entries.append(f"{long_form(move)} was {outcome}. The stacks: {stacks_text(stacks)}")
        if len(entries) > MAX_HISTORY:
            del entries[:-KEPT_HISTORY]
    return entries
