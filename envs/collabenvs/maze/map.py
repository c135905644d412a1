"""The `map` level: the paper's mazes and half maps, shown once, with a referee in place of its grader."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from collabenvs.maze import map_scripts
from collabenvs.maze.dialogue import DIRECTION, DIRECTIONS, agreement, merge, read_grid, read_move, to_grid
from collabenvs.maze.game import Maze
from collabenvs.maze.map_scripts import Maps
from collabenvs.maze.rules import STOP, HalfMap, State
from collabtrain import Chat, Message, as_chat

MESSAGES = 50
LEGEND = (
    "On a map, @ is the start, * the goal, . an open cell, # a wall and ? a cell that the map hides. "
    "A move goes one cell up, down, left or right. Entering a wall or leaving the grid ends the game."
)
_ROUTE = re.compile(rf"[*_`]*route[\s:*_`]+((?:{DIRECTION}\b[\s,.*_`]*)+)")


def read_route(text: str) -> list[int] | None:
    """The moves of a closing line such as `Route: down, right`."""
    found = _ROUTE.fullmatch(text.strip().rpartition("\n")[2].strip().lower())
    return [DIRECTIONS.index(name) for name in re.findall(DIRECTION, found[1])] if found else None


@dataclass(frozen=True)
class MapMaze(Maze):
    """Messages are free text, and a move happens when both seats name it in turn. A solo twin replies once."""

    level = "map"
    scripts = map_scripts.SCRIPTS
    twins = ("solo", "solo_halves")
    message_limit = MESSAGES
    wording = {
        "team": "You and a partner steer one token through a maze. Each of you sees the cells that the other cannot. "
        f"{LEGEND}\nYou take turns, with $messages messages between you, and may write anything. To propose or accept "
        'a move, close your message with a line like "Move down". The token moves when two messages in a row name '
        "the same move; the message after that starts afresh. Nobody tells you where the token is, so keep track.",
        "solo": f"Find a way through a maze. {LEGEND}\n"
        'You reply once. Close with a line that lists every move, like "Route: down, right, right".',
        "advice": "",  # follows the team's rules
        "view": "Your map:\n$map",
        "halves": "Two maps of the same maze:\n$first\n\n$second",
    }

    def view(self, observations: Sequence[HalfMap], seat: int) -> Maps:
        if not self.twin:
            return Maps((to_grid(observations[seat]),), alone=False)
        halves = tuple(map(to_grid, observations))
        return Maps((merge(*halves),) if self.twin == "solo" else halves, alone=True)

    def opening(self, view: Maps) -> str:
        first, *second = ("\n".join(grid) for grid in view.grids)
        return self.say("halves", first=first, second=second[0]) if second else self.say("view", map=first)

    def prompt(self, view: Maps, seat: int, dialogue: Sequence[Message]) -> Chat:
        team_rules = f"{self.say('team', messages=MESSAGES)}\n{self.say('advice')}".strip()
        return as_chat(self.say("solo") if self.twin else team_rules, self.opening(view), seat, dialogue)

    def valid(self, seat: int, text: str) -> bool:
        if self.twin:
            return read_route(text) is not None
        last_line = text.strip().rpartition("\n")[2]
        meant_as_move = re.match(r"[\s*_`]*move\b", last_line, re.IGNORECASE)
        return bool(last_line) and (not meant_as_move or read_move(text) is not None)

    def referee(self, state: State, messages: Sequence[Message]) -> list[int]:
        if self.twin:
            route = read_route(messages[-1].text) if messages[-1].valid else None
            return [*(route or []), STOP]
        move = agreement(messages)
        return [] if move is None else [move]

    def facts(self, state: State, message: Message) -> list[bool]:
        grid = read_grid(message.text, self.size) or ()
        return [
            (symbol == "#") == bool(state.task.walls[row, column])
            for row, symbols in enumerate(grid)
            for column, symbol in enumerate(symbols)
            if symbol in ".#"
        ]
