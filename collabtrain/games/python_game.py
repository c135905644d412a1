"""A game in ordinary Python, as one class."""

import copy
import functools
import hashlib
import math
import random
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from collabtrain.episode import Message, World
from collabtrain.errors import UsageError, first_line
from collabtrain.games.environment import Environment, Observation, State
from collabtrain.games.faults import game_error
from collabtrain.games.game import Chat, Game, View, as_chat
from collabtrain.games.presets import make_presets
from collabtrain.games.reading.counts import hashed_words
from collabtrain.games.simulators import Simulator
from collabtrain.games.simulators.objects import ObjectSimulator, Seeded


@dataclass(frozen=True)
class PythonGame(Game):
    """A `Game` whose state is any Python object. Each step gets a copy of it, so episodes fork as they do in JAX.

    It needs `name`, `setup`, `observe`, `referee`, `step`, `ended` and `score`. The solo twin is one seat that reads
    every seat's observation. All of `collabtrain.abilities` can be added, and those methods get your own state.

    If `step` puts messages into the state and `observe` shows them, implement `unheard`, or there is no floor.

    Example:
        ```python
        from collabtrain import PythonGame


        class Password(PythonGame):
            name = "password"
            wording = {"rules": "Whoever speaks last must say the password."}

            def setup(self, rng):
                return {"password": str(rng.randrange(1000, 10000)), "said": None}

            def observe(self, state, seat):
                return f"The password is {state['password']}." if seat == 0 else "You are at the gate."

            def referee(self, state, messages):
                return [messages[-1].text] if len(messages) == self.seats else []

            def step(self, state, action):
                state["said"] = action

            def ended(self, state):
                return state["said"] is not None

            def score(self, state):
                return state["password"] in (state["said"] or "")
        ```
    """

    level = "default"
    metric = "score"
    message_limit = 20
    message_tokens = 64
    untrained_tokens = 512
    presets = make_presets(cpu={"credit": "twin"}, gpu={"credit": "twin"})
    wording: ClassVar[Mapping[str, str]] = {"rules": ""}
    """`rules` is the system prompt."""
    team_size: ClassVar[int] = 2
    """The seats of a team, from 2 to 16. `seats` is that number, or 1 in the solo twin."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(getattr(type(self), "seats", None), int):
            raise UsageError(f"{type(self).__name__} sets seats, which is 1 in its solo twin. Set team_size instead.")

    @abstractmethod
    def setup(self, rng: random.Random) -> State:
        """The first state of a task. Take all randomness from `rng`, which the state may keep for later steps."""

    @abstractmethod
    def observe(self, state: State, seat: int) -> Observation:
        """The text that one seat may read."""

    @abstractmethod
    def step(self, state: State, action: Any) -> None:
        """Changes the state by one of the referee's actions."""

    @abstractmethod
    def ended(self, state: State) -> bool:
        """Whether the episode is over. `message_limit` also ends it."""

    @abstractmethod
    def score(self, state: State) -> float:
        """The team's score if the episode ended here, within `score_range`. A step's reward is its change."""

    # The rest is optional.

    def identity(self, state: State, seed: int) -> object:
        """What tells a task from others, by its `repr`, and so picks its split. By default what the seats first see.

        Return `seed` if tasks begin alike, and differ only later.
        """
        return [self.observe(state, seat) for seat in range(self.team_size)]

    def copy(self, state: State) -> State:
        """A state that can be changed without changing this one."""
        return copy.deepcopy(state)

    def swapped(self, state: State, other: State, actions: Sequence[Any], seat: int) -> State:
        """What a swapped seat observes in place of `state`: by default another task, after the same actions."""
        for action in actions:
            if self.ended(other):
                break
            try:
                self.step(other, action)
            except Exception as error:  # the user's rules may refuse an action in any way
                raise UsageError(
                    f"To swap a seat, {self.name} repeats its actions on another task, and that failed: "
                    f"{first_line(error).rstrip('.')}. Give it a method `swapped`, or leave out that setting."
                ) from error
        return other

    def view(self, observations: Sequence[Observation], seat: int) -> View:
        return "\n".join(dict.fromkeys(observations)) if self.twin else observations[seat]

    def prompt(self, view: View, seat: int, dialogue: Sequence[Message]) -> Chat:
        def labelled(message: Message) -> Message:
            speaker = "Partner" if self.team_size == 2 else f"Partner {message.seat}"
            # On one line, so that no message can pass for another seat's.
            return message._replace(text=f"{speaker}: {' '.join(message.text.split())}")

        told = [message if message.seat == seat else labelled(message) for message in dialogue]
        return as_chat(self.say("rules") if "rules" in self.wording else "", view, seat, told, label="")

    def private_text(self, view: View, seat: int) -> str:
        return view

    def twin_prompt(self, view: View, texts: Sequence[str]) -> Chat:
        return self.prompt(self.view(list(filter(None, texts)), 0), 0, ())

    def features(self, state: State, dialogue: Sequence[Message]) -> Sequence[float]:
        seen = " ".join(str(self.observe(state, seat)) for seat in range(self.team_size))
        return [float(self.score(state)), *hashed_words(seen).tolist()]

    @functools.cached_property
    def env(self) -> Environment:
        return _Objects(self)

    def task_of(self, seed: int) -> Seeded:
        """The task that a seed sets up."""
        try:
            content = repr(self.identity(self.setup(random.Random(seed)), seed))
        except Exception as error:
            raise game_error(self.name, f"with the seed {seed}", error) from error
        return Seeded(seed, hashlib.sha256(content.encode(errors="replace")).hexdigest()[:16])

    def world_of(self, state: State) -> World:
        """A state, with all that follows from it."""
        score = self.score(state)
        if not hasattr(score, "__float__") or not math.isfinite(score):
            raise UsageError(f"The score of {self.name} must be a finite number in every state, not {score!r:.60}.")
        observations = tuple(self.observe(state, seat) for seat in range(self.team_size))
        if type(self).view is PythonGame.view and not all(isinstance(seen, str) for seen in observations):
            raise UsageError(f"`observe` of {self.name} must return text for every seat, not {observations!r:.80}.")
        return World(state, observations, {self.metric: float(score)}, "ended" if self.ended(state) else "")


class _Objects(Environment):
    """A `PythonGame`'s rules, where the library expects an environment. Its simulator does all the work."""

    endings = ("", "ended")

    def __init__(self, game: PythonGame) -> None:
        self.game = game
        self.seats = game.team_size  # type: ignore[misc]

    def __str__(self) -> str:
        return f"{self.game.name}, whose `identity` tells tasks apart"

    @property
    def simulator(self) -> Simulator:
        return ObjectSimulator(self.game)

    def identity(self, task: Seeded) -> str:
        return task.identity

    def _not_jax(self, *unused: object, **named: object) -> Any:
        raise TypeError(f"{self.game.name} is a PythonGame. Call its own methods, or those of `env.simulator`.")

    draw = reset = step = observe = ending = scores = disguise = _not_jax
