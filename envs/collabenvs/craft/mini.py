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
    full_wording = {
        "director": "A builder must copy a row of three coloured blocks that only you can see. You are shown how your "
        "wall should be and what is built so far, each from your left to your right. Ask for one change in one "
        "sentence: a colour to put on your left, middle or right, or a wrong block to remove. If nothing differs, "
        "say that your wall is done.",
        "sight": "Your wall should be: $wanted\nIt is now: $built\nWhat should the builder do?",
        "builder": "You place coloured blocks on a board of 3 by 3 cells, one move a turn, to build the walls that "
        "three directors see. A cell is row,column. The left, middle and right of D1 are 0,0 1,0 2,0; of D2 they are "
        "0,0 0,1 0,2; and of D3 they are 0,2 1,2 2,2. The colours are green, blue, red, yellow and orange. Reply with "
        'one move, in the form of "At 1,0 place red", "At 2,2 remove" or "Wait".',
        "walls": "There are no directors. Their walls should be:\n$walls",
        "board": "The board, row by row: $board",
    }
    full_message_tokens = 96
    untrained_tokens = 512

    turns: int = 12

    @property
    def env(self) -> Rules:
        return Rules(layers=1, turns=self.turns, speakers="in turn", large_share=0.0)

    def board_text(self, yard: Yard) -> str:
        colours = [colour_of(stack[0] if stack else 0) for stack in yard.stacks]
        return ", ".join(" ".join(colours[row : row + 3]) for row in (0, 3, 6))

    def read_move(self, text: str) -> Move | None:
        return read_short_form(text)
