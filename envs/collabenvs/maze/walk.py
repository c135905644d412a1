"""The `walk` level: a team plays `map`, but a solo twin names one move a message, as a team has to."""

import functools
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from collabenvs.maze import map_scripts
from collabenvs.maze.dialogue import MOVE_FORMS, PASS, Grid, Maps, grid_text, merge, move_line, proposal, to_grid
from collabenvs.maze.map import LEGEND, MapMaze
from collabenvs.maze.offers import read_route
from collabenvs.maze.rules import HalfMap, Rules, State
from collabenvs.maze.sweep import sweeping
from collabtrain import Chat, Message, Script, as_chat

NOBODY = -1  # the seat of the word that asks a solo twin to go on


def _move_by_move(script: Script) -> Script:
    """A script of `map`, which alone gives its whole route at once."""

    def play(maps: Maps, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
        if not maps.alone:
            return script(maps, seat, dialogue, rng)
        left = (read_route(script(maps, seat, (), rng)) or [])[len(dialogue) :]
        return move_line(left[0]) if left else PASS

    return play


@dataclass(frozen=True)
class WalkMaze(MapMaze):
    """So that the keys of solo play are messages that a team could send."""

    level = "walk"
    scripts = {name: _move_by_move(script) for name, script in map_scripts.SCRIPTS.items()}
    message_tokens = 384
    untrained_tokens = 1024
    wording = MapMaze.wording | {
        "solo": f"Find a way through a maze. {LEGEND}\nYou may write anything. To make a move, close your message "
        'with a line like "Move down". Nobody tells you where you are, so keep track.',
        "next": "Go on.",
    }

    anywhere: bool = False  # the start need not be the top left corner, and the goal may be nearer
    fog: bool = False  # the twin that would get both halves gets only the first

    @property
    def default_path_bounds(self) -> tuple[int, int]:
        shortest, longest = super().default_path_bounds
        return self.size * 2 // 3 if self.anywhere else shortest, longest

    @property
    def env(self) -> Rules:
        return replace(super().env, anywhere=self.anywhere)

    @property
    def _from_corner(self) -> bool:
        return not (self.frames or self.anywhere)

    def view(self, observations: Sequence[HalfMap], seat: int) -> Maps:
        return super().view(observations[:1] if self.fog and self.twin == "solo_halves" else observations, seat)

    def prompt(self, view: Maps, seat: int, dialogue: Sequence[Message]) -> Chat:
        if not self.twin:
            return super().prompt(view, seat, dialogue)
        asked = []
        for message in dialogue:
            asked += [message, Message(NOBODY, self.say("next"))]
        return as_chat(self.say("solo"), self.opening(view), seat, asked, label="")

    def private_text(self, view: Maps, seat: int) -> str:
        return grid_text(view.grids[0], self.spaced).strip()

    def twin_prompt(self, view: Maps, texts: Sequence[str]) -> Chat:
        """Each text's symbols fill in the map, in reading order."""
        unknown = tuple(re.sub("[.#]", "?", row) for row in view.grids[0])
        grid = functools.reduce(merge, map(self._as_grid, texts), unknown)
        return self.prompt(view._replace(grids=(grid,)), 0, ())

    def _as_grid(self, text: str) -> Grid:
        symbols = "".join(re.findall("[@*.#?]", text)).ljust(self.size**2, "?")
        return tuple(symbols[row * self.size :][: self.size] for row in range(self.size))

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        """Of solo play. With frames, no one message would suit both seats."""
        if not self.twin or self.frames:
            return None
        grid = to_grid(state.task.walls.astype(int), state.task.start, state.task.goal)
        return sweeping(grid, tuple(state.position.tolist()), first=not state.moves)

    def valid(self, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        return self._is_message(text, () if self.twin else dialogue)

    def reply_forms(self, view: Maps, seat: int, dialogue: Sequence[Message]) -> str:
        return MOVE_FORMS

    def referee(self, state: State, messages: Sequence[Message]) -> list[int]:
        if not self.twin:
            return super().referee(state, messages)
        move = self._true_offer(state, messages[-1]).move if proposal(messages) is not None else None
        return self._stop_if_idle(messages) if move is None else [move]
