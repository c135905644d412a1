"""The `map` level: the paper's mazes and half maps, shown once, with a referee in place of its grader."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from collabenvs.maze import map_scripts
from collabenvs.maze.dialogue import (
    MOVE_FORMS,
    Maps,
    arrived_at,
    assent,
    follow,
    grid_text,
    merge,
    offer_of,
    proposal,
    read_grid,
    to_grid,
)
from collabenvs.maze.frames import aligned, true_move, turn, turn_grid
from collabenvs.maze.game import Maze
from collabenvs.maze.offers import Offer, agreed_move, last_agreed, read_offer, read_route
from collabenvs.maze.rules import STOP, HalfMap, Rules, State
from collabtrain import Chat, Message, UsageError, as_chat

MESSAGES = 50
LEGEND = (
    "On a map, @ is the start, * the goal, . an open cell, # a wall and ? a cell that the map hides. "
    "A move goes one cell up, down, left or right. Entering a wall or leaving the grid ends the game."
)


@dataclass(frozen=True)
class MapMaze(Maze):
    """Messages are free text, and a move happens when both seats name it in turn. A solo twin replies once."""

    level = "map"
    scripts = map_scripts.SCRIPTS
    assent = staticmethod(aligned(assent))
    twins = ("solo", "solo_halves")
    message_limit = MESSAGES
    wording = {
        "team": "You and a partner steer one token through a maze. Each of you sees the cells that the other cannot. "
        f"{LEGEND}\nYou take turns, with $messages messages between you, and may write anything. To propose or accept "
        'a move, close your message with a line like "Move down". The token moves when two messages in a row name '
        "the same move; the message after that starts afresh. Nobody tells you where the token is, so keep track.",
        "solo": f"Find a way through a maze. {LEGEND}\n"
        'You reply once. Close with a line that lists every move, like "Route: down, right, right".',
        "frames": "Your partner's map may be turned or mirrored against yours. Name moves as they look on your map.",
        "advice": "",  # follows the team's rules
        "view": "Your map:\n$map",
        "halves": "Two maps of the same maze:\n$first\n\n$second",
    }

    spaced: bool = False  # a space before each symbol of a map
    frames: bool = False  # each seat's map is privately turned or mirrored, and it names moves as it sees them
    patience: int = MESSAGES  # the game stops when this many messages in a row name no move

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("patience", 1, MESSAGES)
        if self.graded and (self.frames or self.patience != MESSAGES):
            raise UsageError("The paper's protocol has neither frames nor patience. Use --level map.")

    @property
    def env(self) -> Rules:
        return replace(super().env, frames=self.frames)

    def view(self, observations: Sequence[HalfMap], seat: int) -> Maps:
        halves = observations if self.twin else [observations[seat]]
        grids = [to_grid(half.cells, half.start, half.goal) for half in halves]
        if self.twin == "solo":
            grids = [merge(*grids)]
        turned = [turn_grid(grid, int(half.frame or 0)) for grid, half in zip(grids, halves, strict=False)]
        return Maps(tuple(turned), bool(self.twin), self.frames)

    def opening(self, view: Maps) -> str:
        first, *second = (grid_text(grid, self.spaced) for grid in view.grids)
        return self.say("halves", first=first, second=second[0]) if second else self.say("view", map=first)

    def prompt(self, view: Maps, seat: int, dialogue: Sequence[Message]) -> Chat:
        if self.twin:
            return as_chat(self.say("solo"), self.opening(view), seat, dialogue)
        rules = [self.say("team", messages=MESSAGES), self.say("frames") if self.frames else "", self.say("advice")]
        return as_chat("\n".join(filter(None, rules)), self.opening(view), seat, dialogue)

    def valid(self, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        return read_route(text) is not None if self.twin else self._is_message(text, dialogue)

    @property
    def _from_corner(self) -> bool:
        """Whether the moves so far tell the row and column by which a seat would name the token's cell."""
        return not self.frames

    def _is_message(self, text: str, dialogue: Sequence[Message]) -> bool:
        here = arrived_at(follow(dialogue)[0]) if "(" in text and self._from_corner else None
        offer = read_offer(text, here)
        if offer.kind == "move" and offer.move is None:  # a cell alone means a move only beside its direction
            return bool(dialogue) and agreed_move(offer_of(dialogue[-1], here), offer) is not None
        last_line = text.strip().rpartition("\n")[2]
        failed_move = offer.kind == "talk" and re.match(r"[\s*_`]*move\b", last_line, re.IGNORECASE)
        return bool(last_line) and offer.kind != "unread" and not failed_move

    def reply_forms(self, view: Maps, seat: int, dialogue: Sequence[Message]) -> str:
        return 'List every move of the route, like "Route: down, right, right".' if self.twin else MOVE_FORMS

    def referee(self, state: State, messages: Sequence[Message]) -> list[int]:
        if self.twin:
            route = read_route(messages[-1].text) if messages[-1].valid else None
            return [*(true_move(move, _frame(state, 0)) for move in route or []), STOP]
        offers = [self._true_offer(state, message) for message in messages[-3:]]
        if (move := last_agreed(offers)) is not None:
            return [move]
        return self._stop_if_idle(messages)

    def _stop_if_idle(self, messages: Sequence[Message]) -> list[int]:
        idle = self.patience < MESSAGES and len(messages) >= self.patience
        return [STOP] if idle and all(proposal([message]) is None for message in messages[-self.patience :]) else []

    def _true_offer(self, state: State, message: Message) -> Offer:
        """With frames, the cells that seats name cannot be matched."""
        row, column = (state.position - state.task.start).tolist()
        offer = offer_of(message, (row, column) if state.moves and self._from_corner else None)
        if not self.frames or offer.kind not in ("move", "if"):
            return offer
        if offer.move is None:
            return Offer("talk")
        return offer._replace(move=true_move(offer.move, _frame(state, message.seat)), target=None)

    def facts(self, state: State, message: Message) -> list[bool]:
        grid = read_grid(message.text, self.size) or ()
        walls = turn(state.task.walls, _frame(state, message.seat))
        return [
            (symbol == "#") == bool(walls[row, column])
            for row, symbols in enumerate(grid)
            for column, symbol in enumerate(symbols)
            if symbol in ".#"
        ]

    def picture(self, state: State) -> dict[str, list[str]]:
        frames = [0, _frame(state, 0), _frame(state, 1)]
        panels = zip(super().picture(state).items(), frames, strict=False)
        return {title: list(turn_grid(tuple(rows), frame)) for (title, rows), frame in panels}


def _frame(state: State, seat: int) -> int:
    return 0 if state.task.frames is None else int(state.task.frames[seat])
