"""A game in which a user's async function, the program, says who speaks and what they read."""

from abc import abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from collabtrain.episode import Call, Episode, Message
from collabtrain.errors import UsageError, unknown
from collabtrain.games.environment import Observation, State
from collabtrain.games.game import Chat, Game
from collabtrain.games.tasks import MAX_SEATS

OTHERS = "*"  # among `agents`, the seat of every name that is not listed

T = TypeVar("T")


@dataclass(frozen=True)
class ProgramGame(Game):
    """A seat's view is a `Call`. A run has side effects, so its episode is never forked or replayed."""

    is_program = True
    message_tokens = 256

    agents: Sequence[str] = (OTHERS,)  # by seat
    max_calls: int = 50  # in an episode
    program_timeout: float = 60.0  # seconds of the program's own, before a call or its answer

    def __post_init__(self) -> None:
        names = self.agents if isinstance(self.agents, list | tuple) else ()
        if not all(isinstance(name, str) and name for name in names) or not 0 < len(set(names)) == len(names):
            raise UsageError(
                f"""agents must list distinct names, as in ["desk", "records"], not {self.agents!r:.60}."""
            )
        if len(names) > MAX_SEATS:
            raise UsageError(f"agents takes up to {MAX_SEATS} names. Let the others share the seat {OTHERS!r}.")
        self.check_range("max_calls", 1, 10_000)
        self.check_range("program_timeout", 0.01, 86_400.0)
        object.__setattr__(self, "_proven", set())
        super().__post_init__()

    @abstractmethod
    def run(self, state: State, client: Any) -> Awaitable[object]:
        """Calls the program, or the solo twin's, on a task."""

    @abstractmethod
    def score(self, episodes: Sequence[Episode]) -> list[dict[str, float] | None]:
        """For finished runs, whose one action is their answer. The metric comes first. None if a judge failed."""

    @abstractmethod
    def place(self, state: State) -> str:
        """What a task is called in messages."""

    @property
    def proven(self) -> set[str]:
        """The values of `twin` whose program has given an answer in this process."""
        return vars(self)["_proven"]

    def seat_of(self, agent: str) -> int:
        if self.twin:
            return 0
        if agent not in self.agents and OTHERS not in self.agents:
            raise UsageError(f"{unknown('agent', agent, self.agents)} Or add it to the setting agents.")
        return self.agents.index(agent if agent in self.agents else OTHERS)

    def seating(self, players: Mapping[Any, T]) -> tuple[Self, dict[int, T]]:
        """The game with a seat for each of the agents that these name, and the same players by seat."""
        agents = with_agents(self.agents, [name for name in players if isinstance(name, str)])
        game = self if agents == list(self.agents) else replace(self, agents=agents)
        return game, {agents.index(key) if isinstance(key, str) else key: player for key, player in players.items()}

    def speakers(self, state: State, dialogue: Sequence[Message]) -> Sequence[int]:
        return (0,)  # stands for whoever the program calls next

    def view(self, observations: Sequence[Observation], seat: int) -> Any:
        raise UsageError("Only its program writes this game's prompts, so none can be shown without running it.")

    def prompt(self, view: Any, seat: int, dialogue: Sequence[Message]) -> Chat:
        return view.chat

    def referee(self, state: State, messages: Sequence[Message]) -> Any:
        return []

    def limit_is_rule(self, view: Call, seat: int, dialogue: Sequence[Message]) -> bool:
        return view.max_tokens is not None


def with_agents(agents: Sequence[str] | None, names: Sequence[str]) -> list[str]:
    """A seat for each of these names, after those that there are."""
    listed = list(agents or [OTHERS])
    for name in names:
        if name not in listed and OTHERS not in listed:
            raise unknown("agent", name, listed)
    return list(dict.fromkeys([*listed, *names]))
