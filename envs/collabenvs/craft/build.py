"""The `build` level: the whole game, with no candidates and nothing that the directors cannot see."""

from collections.abc import Sequence
from dataclasses import dataclass

from collabenvs.craft import diagnosis, methodical
from collabenvs.craft.game import Craft
from collabenvs.craft.rules import BUILDER, DIRECTORS, Rules, State
from collabenvs.craft.views import Sight, Yard, wall_text
from collabtrain import Chat, Message, UsageError, as_chat

BLOCKS = (
    "Blocks are green, blue, red, yellow or orange. A small one fills one cell, and a large one two neighbouring "
    "cells of one layer. Stacks are at most three high."
)
DIRECTING = (
    f"A builder must copy a structure that it cannot see. You and two other directors each see one wall of it. "
    f"{BLOCKS} Walls are listed from your left to your right. The far wall shares a corner with each side wall, and a "
    "large block that turns a corner looks small from the other side."
)


@dataclass(frozen=True)
class BuildCraft(Craft):
    """All three directors speak on every turn, in a fresh context. The builder is told which halves belong together."""

    level = "build"
    message_tokens = 64
    scripts = {**Craft.scripts, "methodical": methodical.play}
    wording = {
        "director": f"{DIRECTING} Ask for one change in a sentence: its size, colour, layer, and place as you see it.",
        "sight": "Your wall should be:\n$wanted\nIt is now:\n$built",
        "builder": "Build the structure whose walls the directors see, one move a turn. Cells are (row,column), from "
        f"(0,0) at the far left to (2,2) at the near right, and layers count from 0. {BLOCKS} A code is the colour's "
        "initial with s for small or l for large. From their left to their right, D1 sees (0,0) (1,0) (2,0), D2 sees "
        "(0,0) (0,1) (0,2), and D3 sees (0,2) (1,2) (2,2). Half a large block looks small to a director who cannot "
        "see the other half. A block goes on top of its stack, and a large one needs two stacks of equal height.\n"
        "Reply with one line, in one of these forms:\nPLACE:gs:(0,0):0:CONFIRM:comment\n"
        "PLACE:gl:(0,0):0:(0,1):CONFIRM:comment\nREMOVE:(0,0):0:CONFIRM:comment\n"
        "REMOVE:(0,0):0:(0,1):CONFIRM:comment\nCLARIFY:question",
        "walls": "There are no directors. Their walls should be:\n$walls",
        "board": "The stacks, bottom first: $board",
        **diagnosis.WORDING,
    }
    full_wording = {
        "director": f"{DIRECTING} Ask for one change in one sentence. To add a block, give its size, its colour, its "
        "place as you see it (left, middle or right; two of them for a large block) and its layer (bottom, second or "
        "top). To remove one, give its place. If nothing differs, say that your wall is done.",
    }
    full_message_tokens = 192
    untrained_tokens = 1024

    turns: int = 24  # a target of small blocks alone takes 21
    key_script: str = "expert"  # whose reply is the answer key; a builder that imitated one should be asked for it

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key_script not in ("expert", "methodical"):
            raise UsageError(f"key_script must be expert or methodical, not {self.key_script!r}.")

    @property
    def env(self) -> Rules:
        return Rules(layers=3, turns=self.turns, speakers="all")

    def private_text(self, view: Sight | Yard, seat: int) -> str:
        """A director's wall as it should be. The builder sees what is built."""
        return wall_text(view.wanted) if isinstance(view, Sight) else ""

    def twin_prompt(self, view: Yard, texts: Sequence[str]) -> Chat:
        walls = self.say("walls", walls="\n".join(f"D{seat}:\n{texts[seat]}" for seat in DIRECTORS))
        return as_chat(self.say("builder"), "\n".join([walls, *self.yard_lines(view._replace(sights=()), ())]), 0, ())

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        if seat != BUILDER or self.key_script == "expert":
            return super().answer_key(state, seat, dialogue)
        scene = self._scene(state)
        return methodical.command(scene.yard, methodical.layers_of(scene.wanted))
