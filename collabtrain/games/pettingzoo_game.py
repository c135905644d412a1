"""A PettingZoo AEC environment as a game. Only the user's code imports PettingZoo."""

import copy
import functools
import random
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from collabtrain.episode import Message
from collabtrain.errors import UsageError
from collabtrain.games.game import Chat
from collabtrain.games.python_game import PythonGame
from collabtrain.games.reading.counts import hashed_words
from collabtrain.games.reading.mentions import read_choice
from collabtrain.games.reading.wrapping import unwrap

Move = tuple[int, str | int]  # a seat and its action


@dataclass
class _Running:
    """An environment, and the moves that it has had. Copies of a table share it."""

    env: Any
    moves: tuple[Move, ...] = ()


@dataclass
class _Table:
    """Many environments cannot be copied, so a state is its seed and its moves, with what the agents saw after them.

    A step replaces fields, and changes none in place but `running`.
    """

    seed: int
    running: _Running
    replay: Callable[["_Table"], _Running]
    returns: dict[Any, float]
    texts: dict[Any, str]  # each agent's latest observation, since one that has left has none
    moves: tuple[Move, ...] = ()
    pending: tuple[Move, ...] = ()  # of a round in which the agents move at once, until its last move
    due: int | None = None  # the seat that moves next, if the game goes on
    choices: tuple[int, ...] | None = None  # that seat's; None where the message itself is the action
    disguise: dict[Any, str] | None = None  # what a swapped seat reads in place of `texts`

    @property
    def env(self) -> Any:
        """As it stands after these moves. If a fork has played on in it, a new one is played up to here."""
        if self.running.moves != self.moves:
            self.running = self.replay(self)
        return self.running.env


class _Sight(NamedTuple):
    text: str
    choices: tuple[int, ...] | None
    due: int
    seed: int
    moves: tuple[Move, ...]
    pending: tuple[Move, ...]


@dataclass(frozen=True)
class PettingZooGame(PythonGame):
    """Plays an AEC environment in words. Unless its observations are text, override `observation_text`.

    With a `Text` action space, the message is the action, and a seat reads only its observation. With a `Discrete`
    one, the message must name an action's number, and the other seats also read it: where agents move at once, as
    through `parallel_to_aec`, only after the round. The score is the agents' mean return, so set `score_range` if that
    is not from 0 to 1. In the solo twin, one seat acts for every agent in turn.

    Example:
        ```python
        from collabtrain import PettingZooGame


        class Relay(PettingZooGame):
            name = "relay"
            wording = {"rules": "Get the code to the door."}

            def make_env(self):
                return RelayEnv()
        ```
    """

    metric = "return"
    message_limit = 200
    wording: ClassVar[dict[str, str]] = {
        "rules": "",
        "choices": "End your message with one of these numbers: $choices.",
        "so_far": "The talk so far:",
        "acting": "You now act as $agent.",
    }

    def __init_subclass__(cls) -> None:
        cls.wording = PettingZooGame.wording | cls.wording  # so that a subclass can give its rules alone

    @abstractmethod
    def make_env(self) -> Any:
        """A new `AECEnv`. Its `reset(seed=...)` must set all of its randomness."""

    def observation_text(self, observation: Any, agent: Any) -> str | None:
        """What an agent reads of its observation. By default that is text, or a dict with text under "observation"."""
        return observation.get("observation") if isinstance(observation, Mapping) else observation

    @property
    def team_size(self) -> int:  # type: ignore[override]
        return len(self._agents)

    def setup(self, rng: random.Random) -> _Table:
        return self._start(rng.randrange(2**31))

    def observe(self, state: _Table, seat: int) -> _Sight:
        text = (state.disguise or state.texts)[self._agents[seat]]
        return _Sight(text, state.choices, state.due or 0, state.seed, state.moves, state.pending)

    def identity(self, state: _Table, seed: int) -> object:
        return seed if self._begins_alike else list(state.texts.values())

    def speakers(self, state: _Table, dialogue: Sequence[Message]) -> Sequence[int]:
        return [0 if self.twin else state.due or 0]

    def view(self, observations: Sequence[_Sight], seat: int) -> _Sight:
        sight = observations[seat]
        if not self.twin:
            return sight
        lines = [f"{agent}: {seen.text}" for agent, seen in zip(self._agents, observations, strict=True)]
        # No observation shows these yet, and they are the solo seat's own.
        lines += [f"{self._agents[mover]} -> {action}" for mover, action in sight.pending]
        return sight._replace(text="\n".join([*lines, self.say("acting", agent=self._agents[sight.due])]))

    def prompt(self, view: _Sight, seat: int, dialogue: Sequence[Message]) -> Chat:
        dialogue = _without_pending(dialogue, seat, view.pending)
        heard = [message for message in dialogue if self._numbered[message.seat] and not self.twin]
        choices = self.say("choices", choices=", ".join(map(str, view.choices))) if view.choices else ""
        now = f"{view.text}\n{choices}".strip()
        if not heard:
            return super().prompt(now, seat, ())
        chat = super().prompt(self.say("so_far"), seat, heard)
        earlier = chat.pop()["content"] + "\n" if chat[-1]["role"] == "user" else ""
        return [*chat, {"role": "user", "content": earlier + now}]

    def legible(self, state: _Table, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        return bool(self.referee(state, [Message(seat, text)]))

    def reply_forms(self, view: _Sight, seat: int, dialogue: Sequence[Message]) -> str:
        return self.say("choices", choices=", ".join(map(str, view.choices or ())))

    def referee(self, state: _Table, messages: Sequence[Message]) -> list[str | int]:
        """A seat that names no legal number is asked again."""
        text = messages[-1].text
        if state.choices is None:
            return [text]
        return [number] if (number := _number_in(text)) is not None and number in state.choices else []

    def step(self, state: _Table, action: str | int) -> None:
        env = state.env
        agent = env.agent_selection
        move = (self._agents.index(agent), action)
        state.moves = state.running.moves = (*state.moves, move)
        if getattr(env, "metadata", {}).get("is_parallelizable"):
            state.pending = (*state.pending, move)
            if set(env.agents) <= {self._agents[mover] for mover, _ in state.pending}:
                state.pending = ()
        env.step(_within(env.action_space(agent), action) if isinstance(action, str) else action)
        state.returns = {agent: total + float(env.rewards.get(agent, 0)) for agent, total in state.returns.items()}
        self._settle(state)

    def ended(self, state: _Table) -> bool:
        return state.due is None

    def score(self, state: _Table) -> float:
        return fmean(state.returns.values())

    def copy(self, state: _Table) -> _Table:
        return copy.copy(state)

    def swapped(self, state: _Table, other: _Table, actions: Sequence[Any], seat: int) -> _Table:
        self._repeat(other, state.moves)
        shown = self.copy(state)
        shown.disguise = other.texts
        return shown

    def unheard(self, view: _Sight, seat: int, seats: Collection[int], blank: str) -> _Sight:
        """The environment passes messages on, so the seat reads what it would have if those seats had said `blank`."""
        moves = [
            (mover, blank if isinstance(action, str) and mover in seats and mover != seat else action)
            for mover, action in view.moves
        ]
        table = self._start(view.seed)
        self._repeat(table, moves)
        return view._replace(text=table.texts[self._agents[seat]])

    def features(self, state: _Table, dialogue: Sequence[Message]) -> Sequence[float]:
        return [self.score(state), *hashed_words(" ".join(state.texts.values())).tolist()]

    @functools.cached_property
    def _blank_env(self) -> Any:
        env = self.make_env()
        if not hasattr(env, "agent_iter"):
            raise UsageError(f"{self.name} needs an AEC environment. Wrap a parallel one in `parallel_to_aec`.")
        return env

    @property
    def _agents(self) -> list[Any]:
        return list(self._blank_env.possible_agents)

    @functools.cached_property
    def _numbered(self) -> list[bool]:
        """By seat, whether it acts by a number."""
        spaces = [self._blank_env.action_space(agent) for agent in self._agents]
        for space in spaces:
            if not {"Text", "Discrete"} & {kind.__name__ for kind in type(space).__mro__}:
                raise UsageError(f"{self.name} has the action space {space}. Wrap it as Text or Discrete.")
        return [hasattr(space, "n") for space in spaces]

    @functools.cached_property
    def _begins_alike(self) -> bool:
        """As a board game does. Only its seeds then tell its tasks apart."""
        first = self._start(0).texts
        return all(self._start(seed).texts == first for seed in range(1, 32))

    def _start(self, seed: int) -> _Table:
        env = self.make_env()
        env.reset(seed=seed)
        table = _Table(
            seed, _Running(env), self._replay, dict.fromkeys(self._agents, 0.0), dict.fromkeys(self._agents, "")
        )
        self._settle(table)
        return table

    def _replay(self, table: _Table) -> _Running:
        again = self._start(table.seed)
        self._repeat(again, table.moves)
        if (again.moves, again.texts, again.returns) != (table.moves, table.texts, table.returns):
            raise UsageError(
                f"The same seed and actions gave {self.name} another game. "
                "Draw all of its environment's randomness from the seed that `reset` is given."
            )
        return again.running

    def _settle(self, table: _Table) -> None:
        """Notes what every agent sees, and takes the last step of those that are done."""
        env = table.env
        for agent in env.agents:
            seen = env.observe(agent)
            text = None if seen is None else self.observation_text(seen, agent)
            if not isinstance(text, str | None) or (text is None and agent == env.agent_selection):
                raise UsageError(
                    f"{self.name} gives {agent} a {type(seen if text is None else text).__name__} to observe. "
                    "Give the game a method `observation_text(self, observation, agent)` that returns it as text."
                )
            table.texts = table.texts | {agent: text or table.texts[agent]}
        while env.agents and (env.terminations[env.agent_selection] or env.truncations[env.agent_selection]):
            env.step(None)
        table.due = self._agents.index(env.agent_selection) if env.agents else None
        table.choices = self._choices(env)

    def _choices(self, env: Any) -> tuple[int, ...] | None:
        if not env.agents or not self._numbered[self._agents.index(agent := env.agent_selection)]:
            return None
        space, seen = env.action_space(agent), env.observe(agent)
        sources = [seen if isinstance(seen, Mapping) else {}, env.infos[agent], {"action_mask": [True] * space.n}]
        mask = next(source["action_mask"] for source in sources if "action_mask" in source)
        return tuple(int(space.start) + place for place, legal in enumerate(mask) if legal)

    def _repeat(self, table: _Table, moves: Sequence[Move]) -> None:
        """As far as another game allows the same moves."""
        for seat, action in moves:
            if table.due != seat or (table.choices is not None and action not in table.choices):
                return
            self.step(table, action)


def _without_pending(dialogue: Sequence[Message], seat: int, pending: Sequence[Move]) -> list[Message]:
    """Without what the others have said in a round in which they move at once. Each may have had several tries."""
    earlier = list(dialogue)
    own: list[Message] = []
    while earlier and earlier[-1].seat == seat:
        own.insert(0, earlier.pop())
    for mover, _ in reversed(pending):
        while earlier and earlier[-1].seat == mover:
            earlier.pop()
    return earlier + own


def _number_in(text: str) -> int | None:
    """The number that ends a message, or else the one that it chooses."""
    if last := re.search(r"(?:^|[.!?:\n]\s*)(?<!\d\.)(-?\d{1,9})[.!]?\Z", unwrap(text)):
        return int(last[1])
    return read_choice(text, r"(?<![\w.])-?\d{1,9}\b(?!\.\d)", lambda match: int(match[0]))


def _within(space: Any, text: str) -> str:
    """A message cut down to the characters and the length that a `Text` space holds. Its words stay apart."""
    if " " not in space.character_set and any(map(str.isalpha, space.character_set)):
        # Gymnasium's default has no space. The space itself gains one, since a wrapper may check actions against it.
        space.__init__(space.max_length, min_length=space.min_length, charset=space.character_set | {" "})
    allowed = space.character_set
    spaced = (" " if character.isspace() and character not in allowed else character for character in text)
    kept = "".join(character for character in spaced if character in allowed).strip()[: space.max_length]
    return kept.ljust(space.min_length, " " if " " in allowed else min(allowed))
