"""A PettingZoo AEC environment with text observations, as a game. Only the user's code imports PettingZoo."""

import copy
import functools
import random
import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from collabtrain.episode import Message
from collabtrain.errors import UsageError
from collabtrain.game import Chat
from collabtrain.python_game import PythonGame
from collabtrain.reading.counts import hashed_words
from collabtrain.reading.mentions import read_choice
from collabtrain.reading.wrapping import unwrap

Move = tuple[int, str | int]  # a seat and its action


@dataclass
class _Table:
    env: Any
    seed: int
    returns: dict[Any, float]
    texts: dict[Any, str]  # each agent's latest observation, since one that has left has none
    moves: list[Move] = field(default_factory=list)


class _Sight(NamedTuple):
    text: str
    choices: tuple[int, ...] | None  # those of the seat that is due; None where the message itself is the action
    due: int
    seed: int
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class PettingZooGame(PythonGame):
    """Plays an AEC environment whose observations are text, or dicts with text under "observation".

    With a `Text` action space, the message is the action, and a seat reads only its observation. With a `Discrete`
    one, the message must name an action's number, and the other seats also read it. The score is the agents' mean
    return, so set `score_range` if that is not from 0 to 1. In the solo twin, one seat acts for every agent in turn.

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

    @property
    def team_size(self) -> int:  # type: ignore[override]
        return len(self._agents)

    def setup(self, rng: random.Random) -> _Table:
        return self._start(rng.randrange(2**31))

    def observe(self, state: _Table, seat: int) -> _Sight:
        due = self._agents.index(state.env.agent_selection) if state.env.agents else 0
        return _Sight(state.texts[self._agents[seat]], self._choices(state), due, state.seed, tuple(state.moves))

    def identity(self, state: _Table, seed: int) -> object:
        return list(state.texts.values())

    def speakers(self, state: _Table, dialogue: Sequence[Message]) -> Sequence[int]:
        return [0 if self.twin else self._agents.index(state.env.agent_selection)]

    def view(self, observations: Sequence[_Sight], seat: int) -> _Sight:
        sight = observations[seat]
        if not self.twin:
            return sight
        lines = [f"{agent}: {seen.text}" for agent, seen in zip(self._agents, observations, strict=True)]
        return sight._replace(text="\n".join([*lines, self.say("acting", agent=self._agents[sight.due])]))

    def prompt(self, view: _Sight, seat: int, dialogue: Sequence[Message]) -> Chat:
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
        if (choices := self._choices(state)) is None:
            return [text]
        return [number] if (number := _number_in(text)) is not None and number in choices else []

    def step(self, state: _Table, action: str | int) -> None:
        env = state.env
        state.moves.append((self._agents.index(env.agent_selection), action))
        env.step(_within(env.action_space(env.agent_selection), action) if isinstance(action, str) else action)
        for agent, reward in env.rewards.items():
            state.returns[agent] += float(reward)
        self._settle(state)

    def ended(self, state: _Table) -> bool:
        return not state.env.agents

    def score(self, state: _Table) -> float:
        return fmean(state.returns.values())

    def copy(self, state: _Table) -> _Table:
        # Many environments pickle, and so copy, as their constructor's arguments alone.
        inner = state.env.unwrapped
        twin = object.__new__(type(inner))
        copied = {id(inner): twin}
        vars(twin).update(copy.deepcopy(vars(inner), copied))
        return copy.deepcopy(state, copied)

    def swapped(self, state: _Table, other: _Table, actions: Sequence[Any], seat: int) -> _Table:
        self._repeat(other, state.moves)
        shown = self.copy(state)
        shown.texts = other.texts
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

    def _start(self, seed: int) -> _Table:
        env = self.make_env()
        env.reset(seed=seed)
        table = _Table(env, seed, dict.fromkeys(self._agents, 0.0), dict.fromkeys(self._agents, ""))
        self._settle(table)
        return table

    def _settle(self, table: _Table) -> None:
        """Notes what every agent sees, and takes the last step of those that are done."""
        env = table.env
        for agent in env.agents:
            seen = env.observe(agent)
            text = seen.get("observation") if isinstance(seen, Mapping) else seen
            if not isinstance(text, str | None) or (text is None and agent == env.agent_selection):
                raise UsageError(f"{self.name} gives {agent} a {type(text).__name__} to observe. Wrap it to give text.")
            table.texts[agent] = text or table.texts[agent]
        while env.agents and (env.terminations[env.agent_selection] or env.truncations[env.agent_selection]):
            env.step(None)

    def _choices(self, table: _Table) -> tuple[int, ...] | None:
        env = table.env
        if not env.agents or not self._numbered[self._agents.index(agent := env.agent_selection)]:
            return None
        space, seen = env.action_space(agent), env.observe(agent)
        sources = [seen if isinstance(seen, Mapping) else {}, env.infos[agent], {"action_mask": [True] * space.n}]
        mask = next(source["action_mask"] for source in sources if "action_mask" in source)
        return tuple(int(space.start) + place for place, legal in enumerate(mask) if legal)

    def _repeat(self, table: _Table, moves: Sequence[Move]) -> None:
        """As far as another game allows the same moves."""
        for seat, action in moves:
            if self.ended(table) or table.env.agent_selection != self._agents[seat]:
                return
            if (choices := self._choices(table)) is not None and action not in choices:
                return
            self.step(table, action)


def _number_in(text: str) -> int | None:
    """The number that ends a message, or else the one that it chooses."""
    if last := re.search(r"(?:^|[.!?:\n]\s*)(?<!\d\.)(-?\d{1,9})[.!]?\Z", unwrap(text)):
        return int(last[1])
    return read_choice(text, r"(?<![\w.])-?\d{1,9}\b(?!\.\d)", lambda match: int(match[0]))


def _within(space: Any, text: str) -> str:
    """A message cut down to the characters and the length that a `Text` space holds."""
    kept = "".join(character for character in text if character in space.character_set)[: space.max_length]
    return kept.ljust(space.min_length, min(space.character_set))
