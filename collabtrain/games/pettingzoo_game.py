"""A PettingZoo AEC environment as a game. Only the user's code imports PettingZoo."""

import copy
import functools
import random
import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from collabtrain.episode import Message
from collabtrain.games.game import Chat
from collabtrain.games.python_game import PythonGame
from collabtrain.games.reading.counts import hashed_words
from collabtrain.games.reading.mentions import read_choice
from collabtrain.games.reading.wrapping import unwrap
from collabtrain.games.simulators.aec import Move, Runner, Table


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
        return len(self._runner.agents)

    def setup(self, rng: random.Random) -> Table:
        return self._runner.start(rng.randrange(2**31))

    def observe(self, state: Table, seat: int) -> _Sight:
        text = (state.disguise or state.texts)[self._runner.agents[seat]]
        return _Sight(text, state.choices, state.due or 0, state.seed, state.moves, state.pending)

    def identity(self, state: Table, seed: int) -> object:
        return seed if self._runner.begins_alike else list(state.texts.values())

    def speakers(self, state: Table, dialogue: Sequence[Message]) -> Sequence[int]:
        return [0 if self.twin else state.due or 0]

    def view(self, observations: Sequence[_Sight], seat: int) -> _Sight:
        sight = observations[seat]
        if not self.twin:
            return sight
        lines = [f"{agent}: {seen.text}" for agent, seen in zip(self._runner.agents, observations, strict=True)]
        # No observation shows these yet, and they are the solo seat's own.
        lines += [f"{self._runner.agents[mover]} -> {action}" for mover, action in sight.pending]
        return sight._replace(text="\n".join([*lines, self.say("acting", agent=self._runner.agents[sight.due])]))

    def prompt(self, view: _Sight, seat: int, dialogue: Sequence[Message]) -> Chat:
        dialogue = _without_pending(dialogue, seat, view.pending)
        heard = [message for message in dialogue if self._runner.numbered[message.seat] and not self.twin]
        choices = self._choices_text(view) if view.choices else ""
        now = f"{view.text}\n{choices}".strip()
        if not heard:
            return super().prompt(now, seat, ())
        chat = super().prompt(self.say("so_far"), seat, heard)
        earlier = chat.pop()["content"] + "\n" if chat[-1]["role"] == "user" else ""
        return [*chat, {"role": "user", "content": earlier + now}]

    def legible(self, state: Table, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        return bool(self.referee(state, [Message(seat, text)]))

    def reply_forms(self, view: _Sight, seat: int, dialogue: Sequence[Message]) -> str:
        return self._choices_text(view)

    def referee(self, state: Table, messages: Sequence[Message]) -> list[str | int]:
        """A seat that names no legal number is asked again."""
        text = messages[-1].text
        if state.choices is None:
            return [text]
        return [number] if (number := _number_in(text)) is not None and number in state.choices else []

    def step(self, state: Table, action: str | int) -> None:
        self._runner.step(state, action)

    def ended(self, state: Table) -> bool:
        return state.due is None

    def score(self, state: Table) -> float:
        return fmean(state.returns.values())

    def copy(self, state: Table) -> Table:
        return copy.copy(state)

    def swapped(self, state: Table, other: Table, actions: Sequence[Any], seat: int) -> Table:
        self._runner.repeat(other, state.moves)
        shown = self.copy(state)
        shown.disguise = other.texts
        return shown

    def unheard(self, view: _Sight, seat: int, seats: Collection[int], blank: str) -> _Sight:
        """The environment passes messages on, so the seat reads what it would have if those seats had said `blank`."""
        moves = []
        for mover, action in view.moves:
            withheld = isinstance(action, str) and mover in seats and mover != seat
            moves.append((mover, blank if withheld else action))
        table = self._runner.start(view.seed)
        self._runner.repeat(table, moves)
        return view._replace(text=table.texts[self._runner.agents[seat]])

    def features(self, state: Table, dialogue: Sequence[Message]) -> Sequence[float]:
        return [self.score(state), *hashed_words(" ".join(state.texts.values())).tolist()]

    def _choices_text(self, view: _Sight) -> str:
        return self.say("choices", choices=", ".join(map(str, view.choices or ())))

    @functools.cached_property
    def _runner(self) -> Runner:
        return Runner(self.name, self.make_env, self.observation_text)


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
