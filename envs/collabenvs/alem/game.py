"""What ALEM's levels share: their settings, the referee, and what passes between agents."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from collabenvs.alem import drawing, scripts, upstream
from collabenvs.alem.frames import UNREAD
from collabenvs.alem.presets import PRESETS
from collabenvs.alem.replies import message_in, read_actions, scratchpad_in
from collabenvs.alem.rules import Rules, State
from collabenvs.alem.sights import Bodies
from collabenvs.alem.upstream import AGENTS
from collabtrain import Game, Message, UsageError

MAX_STEPS, MAX_HISTORY = 10_000, 32
DIFFICULTIES = ("easy", "medium", "hard")


@dataclass(frozen=True)
class Alem(Game):
    """All three agents reply at every step, and their messages arrive at the next. A solo twin steers all three."""

    name = "alem"
    metric = "total"
    score_range = (0.0, 100.0)
    scripts = scripts.SCRIPTS
    presets = PRESETS
    palette = drawing.PALETTE
    picture = staticmethod(drawing.picture)
    interim_rewards = True
    message_limit = AGENTS * MAX_STEPS
    floor = "scripted baseline"
    episodes = 20
    shown_episodes = 2

    difficulty: str | float = "easy"  # or α itself
    steps: int = MAX_STEPS
    history: int = 8  # observations in a prompt
    messages: bool = True
    scratchpad: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.difficulty, str):
            object.__setattr__(self, "difficulty", self.difficulty.strip().lower())
        is_alpha = type(self.difficulty) in (int, float) and 0 <= float(self.difficulty) <= 1
        if not is_alpha and self.difficulty not in DIFFICULTIES:
            raise UsageError(f"ALEM's difficulty must be easy, medium, hard or from 0 to 1, not {self.difficulty!r}.")
        self.check_range("steps", 1, MAX_STEPS)
        self.check_range("history", 1, MAX_HISTORY)
        upstream.require()

    @property
    def env(self) -> Rules:
        return Rules(self.difficulty, self.steps, self.history)

    @property
    def informants(self) -> Sequence[int]:
        """None: a script in a seat would change its play as well as its words. The control is `messages: false`."""
        return ()

    def speakers(self, state: State, dialogue: Sequence[Message]) -> Sequence[int]:
        return range(self.seats)

    def view(self, observations: Sequence[np.ndarray], seat: int) -> Bodies:
        return Bodies({body: observations[body] for body in self._bodies(seat)})

    def heard(self, dialogue: Sequence[Message], rounds: int) -> list[list[str]]:
        """The broadcasts of each of the last rounds, oldest first. The rest of a reply is private."""
        if self.twin or not self.messages:
            return []
        recent = dialogue[-rounds * AGENTS :]
        heard = []
        for start in range(0, len(recent), AGENTS):
            sent = {message.seat: message_in(message.text) for message in recent[start : start + AGENTS]}
            heard.append([f"Agent {seat}: {text}" for seat, text in sent.items() if text])
        return heard

    def notes(self, seat: int, dialogue: Sequence[Message]) -> str:
        written = (scratchpad_in(message.text) for message in reversed(dialogue) if message.seat == seat)
        return next(filter(None, written), "") if self.scratchpad else ""

    def valid(self, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        return read_actions(text, self._bodies(seat)) is not None

    def referee(self, state: State, messages: Sequence[Message]) -> list[list[int]]:
        actions: list[int] = []
        for message in messages:
            bodies = self._bodies(message.seat)
            named = read_actions(message.text, bodies) if message.valid else None
            actions += named or [UNREAD] * len(bodies)
        return [actions]

    def assent(self, view: Bodies, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
        return "<action>Noop</action>" * len(view.frames)

    def situation(self, state: State) -> int:
        """How many agents face a tree. Most steps are walks, from which alone a small model learns never to act."""
        return sum(sight.ahead == "tree" for sight in Bodies(dict(enumerate(state.frames))).sights)

    def features(self, state: State, dialogue: Sequence[Message]) -> list[float]:
        """How near each agent is to a tree and to a joint task, and what has been achieved."""
        near: list[float] = []
        for sight in Bodies(dict(enumerate(state.frames))).sights:
            cells = [sight.tree, sight.chance and sight.chance.cell]
            near += [float(np.abs(np.subtract(cell, sight.position)).sum()) if cell else 20.0 for cell in cells]
            near += [sight.active, sight.ahead == "tree", *sight.needs]
        return [*near, int(state.world.timestep), *state.world.achievements.any(0).tolist()]

    def caveat(self, job: Mapping[str, Any]) -> str:
        return f"Unofficial: the level {self.level} is not ALEM's protocol, so these are no leaderboard scores."

    def _bodies(self, seat: int) -> list[int]:
        return list(range(AGENTS)) if self.twin else [seat]
