"""The `mini` level: one layer of small blocks, and one director a turn."""

from dataclasses import dataclass

from collabenvs.craft import diagnosis
from collabenvs.craft.board import Move
from collabenvs.craft.game import Craft
from collabenvs.craft.notation import colour_of, read_short_form
from collabenvs.craft.rules import Rules
from collabenvs.craft.views import Yard


@dataclass(frozen=True)
class MiniCraft(Craft):
    """Seven blocks, of which each director sees three. Nine turns are enough if none is wasted."""

    level = "mini"
    message_tokens = 16
    wording = {
        "director": 'Tell the builder what your wall still needs, like "My left needs red".',
        "sight": "Wall: $wanted\nBuilt: $built",
        "builder": "From left to right D1 sees 0,0 1,0 2,0, D2 0,0 0,1 0,2, D3 0,2 1,2 2,2. "
        'Build their walls. Say "At 1,0 place red", "At 1,0 remove" or "Wait".',
        "walls": "$walls",
        "board": "Board: $board",
        **diagnosis.WORDING,
    }

    turns: int = 12

    @property
    def env(self) -> Rules:
        return Rules(layers=1, turns=self.turns, speakers="in turn", large_share=0.0)

    def board_text(self, yard: Yard) -> str:
        colours = [colour_of(stack[0] if stack else 0) for stack in yard.stacks]
        return ", ".join(" ".join(colours[row : row + 3]) for row in (0, 3, 6))

    def read_move(self, text: str) -> Move | None:
        return read_short_form(text)
