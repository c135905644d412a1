"""Running a PettingZoo AEC environment. Many cannot be copied, so a fork replays its seed and its moves."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from collabtrain.errors import UsageError

Move = tuple[int, str | int]  # a seat and its action


@dataclass
class _Running:
    """An environment, and the moves that it has had. Copies of a table share it."""

    env: Any
    moves: tuple[Move, ...] = ()


@dataclass
class Table:
    """A state: its seed and its moves, with what the agents saw after them.

    A step replaces fields, and changes none in place but `running`.
    """

    seed: int
    running: _Running
    replay: Callable[["Table"], _Running]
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


class Runner:
    """Starts and steps the tables of one game."""

    def __init__(self, name: str, make_env: Callable[[], Any], to_text: Callable[[Any, Any], str | None]) -> None:
        self._name = name
        self._make_env = make_env
        self._to_text = to_text
        self._blank_env = make_env()
        if not hasattr(self._blank_env, "agent_iter"):
            raise UsageError(f"{name} needs an AEC environment. Wrap a parallel one in `parallel_to_aec`.")
        self.agents = list(self._blank_env.possible_agents)

    @functools.cached_property
    def numbered(self) -> list[bool]:
        """By seat, whether it acts by a number."""
        spaces = [self._blank_env.action_space(agent) for agent in self.agents]
        for space in spaces:
            if not {"Text", "Discrete"} & {kind.__name__ for kind in type(space).__mro__}:
                raise UsageError(f"{self._name} has the action space {space}. Wrap it as Text or Discrete.")
        return [hasattr(space, "n") for space in spaces]

    @functools.cached_property
    def begins_alike(self) -> bool:
        """As a board game does. Only its seeds then tell its tasks apart."""
        first = self.start(0).texts
        return all(self.start(seed).texts == first for seed in range(1, 32))

    def start(self, seed: int) -> Table:
        env = self._make_env()
        env.reset(seed=seed)
        returns, texts = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, "")
        table = Table(seed, _Running(env), self._replayed, returns, texts)
        self._settle(table)
        return table

    def step(self, table: Table, action: str | int) -> None:
        env = table.env
        agent = env.agent_selection
        move = (self.agents.index(agent), action)
        table.moves = table.running.moves = (*table.moves, move)
        if getattr(env, "metadata", {}).get("is_parallelizable"):
            table.pending = (*table.pending, move)
            if set(env.agents) <= {self.agents[mover] for mover, _ in table.pending}:
                table.pending = ()
        env.step(_within(env.action_space(agent), action) if isinstance(action, str) else action)
        table.returns = {agent: total + float(env.rewards.get(agent, 0)) for agent, total in table.returns.items()}
        self._settle(table)

    def repeat(self, table: Table, moves: Sequence[Move]) -> None:
        """As far as another game allows the same moves."""
        for seat, action in moves:
            if table.due != seat or (table.choices is not None and action not in table.choices):
                return
            self.step(table, action)

    def _replayed(self, table: Table) -> _Running:
        again = self.start(table.seed)
        self.repeat(again, table.moves)
        if (again.moves, again.texts, again.returns) != (table.moves, table.texts, table.returns):
            raise UsageError(
                f"The same seed and actions gave {self._name} another game. "
                "Draw all of its environment's randomness from the seed that `reset` is given."
            )
        return again.running

    def _settle(self, table: Table) -> None:
        """Notes what every agent sees, and takes the last step of those that are done."""
        env = table.env
        for agent in env.agents:
            seen = env.observe(agent)
            text = None if seen is None else self._to_text(seen, agent)
            if not isinstance(text, str | None) or (text is None and agent == env.agent_selection):
                raise UsageError(
                    f"{self._name} gives {agent} a {type(seen if text is None else text).__name__} to observe. "
                    "Give the game a method `observation_text(self, observation, agent)` that returns it as text."
                )
            table.texts = table.texts | {agent: text or table.texts[agent]}
        while env.agents and (env.terminations[env.agent_selection] or env.truncations[env.agent_selection]):
            env.step(None)
        table.due = self.agents.index(env.agent_selection) if env.agents else None
        table.choices = _legal_numbers(env) if table.due is not None and self.numbered[table.due] else None


def _legal_numbers(env: Any) -> tuple[int, ...]:
    agent = env.agent_selection
    space = env.action_space(agent)
    mask = env.infos[agent].get("action_mask", [True] * space.n)
    if isinstance(seen := env.observe(agent), Mapping):
        mask = seen.get("action_mask", mask)
    return tuple(int(space.start) + place for place, legal in enumerate(mask) if legal)


def _within(space: Any, text: str) -> str:
    """A message cut down to the characters and the length that a `Text` space holds. Its words stay apart."""
    if " " not in space.character_set and any(map(str.isalpha, space.character_set)):
        # Gymnasium's default has no space. The space itself gains one, since a wrapper may check actions against it.
        space.__init__(space.max_length, min_length=space.min_length, charset=space.character_set | {" "})
    allowed = space.character_set
    spaced = (" " if character.isspace() and character not in allowed else character for character in text)
    kept = "".join(character for character in spaced if character in allowed).strip()[: space.max_length]
    return kept.ljust(space.min_length, " " if " " in allowed else min(allowed))
