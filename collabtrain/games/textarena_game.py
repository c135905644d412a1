"""TextArena's cooperative games, as `textarena:ID`."""

import functools
import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, ClassVar

import numpy as np

from collabtrain.episode import Message
from collabtrain.errors import UsageError, first_line, unknown
from collabtrain.games.game import Chat
from collabtrain.games.python_game import PythonGame

PREFIX = "textarena:"
GROUP = "collabtrain.textarena"  # an entry point gives a subclass for an ID that needs its own set-up or score

Heard = tuple[tuple[int, str], ...]  # a sender and a text for each observation. The game itself is -1.


@dataclass
class _Table:
    env: Any
    randomness: tuple[Any, Any]  # the states of Python's and NumPy's generators
    heard: list[Heard]  # by seat
    due: int = 0
    done: bool = False


@contextmanager
def _own_randomness(table: _Table) -> Iterator[None]:
    """TextArena seeds and draws from the global generators, which the episodes of a group would share."""
    outer = random.getstate(), np.random.get_state()
    random.setstate(table.randomness[0])
    np.random.set_state(table.randomness[1])
    try:
        yield
    finally:
        table.randomness = random.getstate(), np.random.get_state()
        random.setstate(outer[0])
        np.random.set_state(outer[1])


@dataclass(frozen=True)
class TextArenaGame(PythonGame):
    """A message is an action, and a seat reads all that it has observed. The score is the reward that all share."""

    metric = "reward"
    score_range = (-1.0, 1.0)
    twins = ()
    remembers = False
    environment: ClassVar[str]

    players: int = 2
    message_limit: int = 200  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("players", 2, 16)
        self.check_range("message_limit", 1, 10_000)

    @property
    def team_size(self) -> int:  # type: ignore[override]
        return self.players

    def make_env(self) -> Any:
        import textarena

        env = textarena.make(self.environment)
        while isinstance(env, textarena.Wrapper):  # which would join the observations, and hide who sent each
            env = env.env
        return env

    def setup(self, rng: random.Random) -> _Table:
        seed = rng.randrange(1, 2**31)
        table = _Table(None, (random.Random(seed).getstate(), np.random.RandomState(seed).get_state()), [])
        with _own_randomness(table):
            table.env, table.heard = self.make_env(), [()] * self.players
            try:
                table.env.reset(num_players=self.players, seed=seed)
            except (AssertionError, ValueError) as error:
                fix = """Give its number with --game_args '{"players": N}'."""
                raise UsageError(f"It does not start with {self.players} players: {first_line(error)} {fix}") from error
            _listen(table)
        return table

    def identity(self, state: _Table, seed: int) -> object:
        return seed

    def observe(self, state: _Table, seat: int) -> Heard:
        return state.heard[seat]

    def view(self, observations: Sequence[Heard], seat: int) -> Heard:
        return observations[seat]

    def unheard(self, view: Heard, seat: int, seats: Collection[int], blank: str) -> Heard:
        return tuple((sender, blank if sender in seats and sender != seat else text) for sender, text in view)

    def prompt(self, view: Heard, seat: int, dialogue: Sequence[Message]) -> Chat:
        # A player's text is on one line, so that it cannot pass for the game's.
        lines = [
            f"[GAME] {text}" if sender < 0 else f"[Player {sender}] {' '.join(text.split())}" for sender, text in view
        ]
        rules = [{"role": "system", "content": self.say("rules")}] if self.say("rules") else []
        return [*rules, {"role": "user", "content": "\n".join(lines)}]

    def speakers(self, state: _Table, dialogue: Sequence[Message]) -> Sequence[int]:
        return [state.due]

    def referee(self, state: _Table, messages: Sequence[Message]) -> list[str]:
        return [messages[-1].text]

    def step(self, state: _Table, action: str) -> None:
        with _own_randomness(state):
            state.done, _ = state.env.step(action)
            _listen(state)

    def ended(self, state: _Table) -> bool:
        return state.done

    def score(self, state: _Table) -> float:
        rewards = set((state.env.state.rewards or {}).values()) if state.done else set()
        if len(rewards) > 1:
            raise UsageError("Its players got different rewards, so it is not cooperative. Choose a game that is.")
        return rewards.pop() if rewards else 0.0


def _listen(table: _Table) -> None:
    table.due, observations = table.env.get_observation()
    table.heard[table.due] += tuple((sender, text) for sender, text, *_ in observations)


@functools.cache
def textarena_level(identifier: str) -> type[TextArenaGame]:
    try:
        from textarena.envs.registration import ENV_REGISTRY
    except ImportError as error:
        raise UsageError("TextArena is not installed. Install the extra: pip install '.[textarena]'.") from error
    adapted = entry_points(group=GROUP)
    known = [*sorted(adapted.names), *ENV_REGISTRY]
    if identifier not in known:
        raise unknown("TextArena game", identifier, known, "TextArena's documentation")
    base = adapted[identifier].load() if identifier in adapted.names else TextArenaGame

    @dataclass(frozen=True)
    class Level(base):  # type: ignore[misc, valid-type]
        name = PREFIX + identifier
        environment = identifier

    return Level
