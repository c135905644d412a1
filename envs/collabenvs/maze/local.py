"""The `local` level: before each move a seat is told the goal's direction and its half of the four neighbours."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from collabenvs.maze import local_scripts
from collabenvs.maze.dialogue import MOVE_FORMS, PASS, agreement, proposal
from collabenvs.maze.game import Maze
from collabenvs.maze.generator import STEPS
from collabenvs.maze.local_scripts import CLAIM, SEEN, Sight
from collabenvs.maze.offers import DIRECTION, DIRECTIONS, read_move, read_offer
from collabenvs.maze.rules import BACK, HIDDEN, OPEN, STOP, WALL, Rules, State, Surroundings
from collabtrain import Chat, Message, as_chat

MESSAGES_PER_MOVE = 4
SPARE_MOVES = 2  # beyond the longest shortest path

_HIDDEN_CELL = re.compile(rf"\b{DIRECTION} \?")
_RULES = 'Reach the goal. A wall ends the game. Be brief and end like "Move up".'

_NEIGHBOURS = (
    "Before each move you are told which way the goal lies, and then what is in the four neighbouring cells: open, "
    "wall, or back, the cell that you came from. Moving into a wall ends the game."
)
_FORMAT = 'Write one or two sentences, and end with one step: "Move up", "Move down", "Move left" or "Move right".'


@dataclass(frozen=True)
class LocalMaze(Maze):
    """Seat 0 opens every move, in a fresh context. Four messages without agreement end the episode."""

    level = "local"
    scripts = local_scripts.SCRIPTS
    remembers = False
    interim_rewards = True
    message_tokens = 24
    wording = {
        "team": f"{_RULES} Your partner sees the ? cells and must name the same move.",
        "solo": _RULES,
        "view": "Goal: $goal. $neighbours.",
    }
    full_wording = {
        "team": f"You and a partner steer one token through a maze. {_NEIGHBOURS} A ? is a cell that only your partner "
        "sees, so it may be a wall. Take turns, and tell your partner if they propose a wall. The token moves when "
        f"both of you name the same move, and the game ends if {MESSAGES_PER_MOVE} messages pass without that. "
        + _FORMAT,
        "solo": f"Steer a token through a maze. {_NEIGHBOURS} {_FORMAT}",
        "view": "The goal lies this way: $goal. Around you: $neighbours. Which one direction do you take now?",
    }
    full_message_tokens = 96
    untrained_tokens = 512

    @property
    def default_path_bounds(self) -> tuple[int, int]:
        return self.size * 2 // 3, self.size * 4 // 3

    @property
    def env(self) -> Rules:
        return replace(super().env, local=True, max_moves=self.path_bounds[1] + SPARE_MOVES)

    def view(self, observations: Sequence[Surroundings], seat: int) -> Sight:
        around, other = observations[seat].neighbours.tolist(), observations[1 - seat].neighbours.tolist()
        cells = [theirs if self.twin and ours == HIDDEN else ours for ours, theirs in zip(around, other, strict=True)]
        towards = tuple(move for move, gain in enumerate(STEPS @ observations[seat].heading) if gain > 0)
        return Sight(towards, tuple(cells))

    def prompt(self, view: Sight, seat: int, dialogue: Sequence[Message]) -> Chat:
        goal = " ".join(DIRECTIONS[move] for move in view.towards)
        opening = self.say("view", goal=goal, neighbours=self.private_text(view, seat))
        return as_chat(self.say("solo" if self.twin else "team"), opening, seat, dialogue)

    def private_text(self, view: Sight, seat: int) -> str:
        return ", ".join(f"{name} {SEEN[cell]}" for name, cell in zip(DIRECTIONS, view.cells, strict=True))

    def twin_prompt(self, view: Sight, texts: Sequence[str]) -> Chat:
        """A cell that no text names is hidden. Both seats know the way back."""
        said = {name: SEEN.index(seen) for text in texts for name, seen in CLAIM.findall(text.lower())}
        named = zip(DIRECTIONS, view.cells, strict=True)
        cells = tuple(BACK if cell == BACK else said.get(name, HIDDEN) for name, cell in named)
        return self.prompt(view._replace(cells=cells), 0, ())

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        """The move of `expert` as the solo twin, which sees only the four neighbours. An opening has no key."""
        if not self.twin and not dialogue:
            return None
        cells = np.where(_around(state, state.task.walls, edge=True), WALL, OPEN)
        cells[(state.position + STEPS == state.previous).all(1)] = BACK
        sight = Sight(tuple(np.flatnonzero(_towards_goal(state)).tolist()), tuple(cells.tolist()))
        return local_scripts.expert(sight, 0, (), random.Random(0))

    def valid(self, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        offer = read_offer(text)
        if self.twin:
            return read_move(text) is not None or text == PASS
        tells = offer.kind == "talk" and (CLAIM.search(text.lower()) or _HIDDEN_CELL.search(text.lower()))
        return offer.move is not None or offer.kind in ("yes", "no") or bool(tells)

    def reply_forms(self, view: Sight, seat: int, dialogue: Sequence[Message]) -> str:
        return MOVE_FORMS

    def referee(self, state: State, messages: Sequence[Message]) -> list[int]:
        move = proposal(messages) if self.twin else agreement(messages)
        if move is not None:
            return [move]
        return [STOP] if self.twin or len(messages) >= MESSAGES_PER_MOVE else []

    def situation(self, state: State) -> str:
        """Dead ends are rare, so a small model that is trained only on typical decisions never learns to turn back."""
        ways = ~_around(state, state.task.walls, edge=True) & (state.position + STEPS != state.previous).any(1)
        if (ways & _towards_goal(state)).any():
            return "ahead"
        return "detour" if ways.any() else "dead end"

    def features(self, state: State, dialogue: Sequence[Message]) -> list[float]:
        """What lies around the token, and where the proposed move leads. A critic learns this far faster than a map."""
        walls = _around(state, state.task.walls, edge=True)
        distance = state.distance[tuple(state.position)]
        closer = ~walls & (_around(state, state.distance, edge=0) < distance)
        owner = _around(state, state.task.owner, edge=-1)
        moves = np.stack([walls, closer, owner == 0, owner == 1, _towards_goal(state)], 1)
        towards = moves[moves[:, -1]]
        proposed = np.zeros(moves.shape[1]) if (move := proposal(dialogue)) is None else moves[move]
        return [*moves.mean(0), *towards.mean(0), *proposed, move is not None, int(distance), int(state.moves)]

    def facts(self, state: State, message: Message) -> list[bool]:
        is_wall = dict(zip(DIRECTIONS, _around(state, state.task.walls, edge=True).tolist(), strict=True))
        return [is_wall[direction] == (said == "wall") for direction, said in CLAIM.findall(message.text.lower())]


def _around(state: State, grid: Any, edge: int) -> np.ndarray:
    """A grid's value where each move leads."""
    return np.pad(grid, 1, constant_values=edge)[tuple((state.position + STEPS + 1).T)]


def _towards_goal(state: State) -> np.ndarray:
    return STEPS @ np.sign(state.task.goal - state.position) > 0
