"""What CRAFT's levels share: the order of a turn, the referee, and the diagnosis."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from collabenvs.craft import diagnosis, drawing, records, scripts
from collabenvs.craft.board import WALLS, Move
from collabenvs.craft.instructions import public_part, read_instruction
from collabenvs.craft.notation import read_long_form
from collabenvs.craft.presets import PRESETS
from collabenvs.craft.rules import BUILDER, DIRECTORS, Observation, Rules, State
from collabenvs.craft.views import Sight, Yard, stacks_text, wall_text, walls_text, yard_of
from collabtrain import Chat, Finding, Game, Message, Turn, as_chat

MAX_TURNS = 100


@dataclass(frozen=True)
class Craft(Game):
    """The turn's directors speak without hearing each other, and then the builder, in seat 0, makes one move."""

    name = "craft"
    metric = "slots_right"
    assent = staticmethod(scripts.assent)
    scripts = scripts.SCRIPTS
    presets = PRESETS
    palette = drawing.PALETTE
    picture = staticmethod(drawing.picture)
    score_record = staticmethod(records.score_record)
    remembers = False
    interim_rewards = True

    turns: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("turns", 1, MAX_TURNS)

    @property
    @abstractmethod
    def env(self) -> Rules: ...

    @property
    def informants(self) -> Sequence[int]:
        return DIRECTORS

    def speakers(self, state: State, dialogue: Sequence[Message]) -> list[int]:
        if self.twin or (dialogue and dialogue[-1].seat != BUILDER):
            return [BUILDER]
        return state.task.speakers[state.turn].tolist()

    def view(self, observations: Sequence[Observation], seat: int) -> Sight | Yard:
        def sight(director: int) -> Sight:
            return Sight(observations[director].wanted.tolist(), observations[director].built[director - 1].tolist())

        if seat != BUILDER:
            return sight(seat)
        yard = yard_of(observations[seat].board, observations[seat].candidates)
        return yard._replace(sights=list(map(sight, DIRECTORS))) if self.twin else yard

    def prompt(self, view: Sight | Yard, seat: int, dialogue: Sequence[Message]) -> Chat:
        if isinstance(view, Sight):
            told = self.say("sight", wanted=wall_text(view.wanted), built=wall_text(view.built))
            return as_chat(self.say("director"), told, seat, ())
        return as_chat(self.say("builder"), "\n".join(self.yard_lines(view, dialogue)), seat, ())

    def yard_lines(self, yard: Yard, dialogue: Sequence[Message]) -> list[str]:
        # The walls come first because they never change, so the model's cache keeps them from turn to turn.
        walls = [self.say("walls", walls=walls_text([sight.wanted for sight in yard.sights]))] if yard.sights else []
        return [*walls, self.say("board", board=self.board_text(yard)), *map(quoted, scripts.this_turn(dialogue))]

    def board_text(self, yard: Yard) -> str:
        return stacks_text(yard.stacks, yard.partners)

    def read_move(self, text: str) -> Move | None:
        return read_long_form(text)

    def valid(self, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        return self.read_move(text) is not None if seat == BUILDER else bool(public_part(text))

    def reply_forms(self, view: Sight | Yard, seat: int, dialogue: Sequence[Message]) -> str:
        return self.explained().say("builder")

    def referee(self, state: State, messages: Sequence[Message]) -> list[Move]:
        if messages[-1].seat != BUILDER:
            return []
        move = self.read_move(messages[-1].text) if messages[-1].valid else None
        return [move or Move()]

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        """The builder's right move on the walls of this turn's directors, whatever they said."""
        if seat != BUILDER:
            return None
        scene = self._scene(state)
        directors = DIRECTORS if self.twin else state.task.speakers[state.turn].tolist()
        sights = {director: Sight(scene.wanted[director - 1], scene.built[director - 1]) for director in directors}
        return scripts.right_command(scene.yard if self.env.shown else scene.yard._replace(candidates=()), sights)

    def facts(self, state: State, message: Message) -> list[bool]:
        instruction = read_instruction(message.text) if message.seat != BUILDER and message.valid else None
        return [self._scene(state).truth(message.seat, instruction)] if instruction else []

    def diagnose(
        self, before: State, after: State, earlier: Sequence[Message], turns: Sequence[Turn]
    ) -> Iterable[Finding]:
        return diagnosis.findings(self._scene(before), after, earlier, turns, self.say)

    def features(self, state: State, dialogue: Sequence[Message]) -> list[float]:
        """How far each wall has come, who speaks, and whether what has been asked for would help."""
        scene, now = self._scene(state), scripts.this_turn(dialogue)
        standing = (state.board.codes == state.task.target.codes)[WALLS].mean((1, 2))
        speaking = np.isin(DIRECTORS, state.task.speakers[min(int(state.turn), self.turns - 1)])
        read = [(message.seat, instruction) for message in now if (instruction := read_instruction(message.text))]
        grounded = max((np.mean(scene.spatial_grounding(*told)) for told in read), default=0.0)
        progress = [int(state.turn) / self.turns, len(scene.yard.candidates)]
        unfinished = float((standing[speaking] < 1).any())
        return [*standing, *speaking, unfinished, *progress, len(now), len(read), float(grounded)]

    def _scene(self, state: State) -> diagnosis.Scene:
        return diagnosis.Scene(state, self.env.hidden_span_ban)


def quoted(message: Message) -> str:
    """On one line, so that no message can pass for another seat's."""
    return f"D{message.seat}: {' '.join(public_part(message.text).split())}"
