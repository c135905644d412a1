"""The record of play, and its line in `episodes.jsonl`."""

import functools
import json
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from pydantic import FiniteFloat, SkipValidation, TypeAdapter, ValidationError

from collabtrain.errors import UsageError, misspelt
from collabtrain.records import EpisodeRecord, TurnRecord
from collabtrain.records.files import FORMAT, PathLike, check_format, read_lines
from collabtrain.records.migrate import with_game_args


def is_of_program(game_args: Mapping[str, Any]) -> bool:
    """Whether a stored record's settings name a program. No reader of that record may load its game."""
    return "program" in game_args and "dataset_name" in game_args


class Message(NamedTuple):
    """The public part of a turn: all that partners and the referee get.

    Example:
        ```python
        dialogue = [Message(0, "Move up"), Message(1, "No, that is a wall")]
        ```
    """

    seat: int
    text: str
    valid: bool = True


@dataclass(frozen=True)
class Tokens:
    """Exactly what a local model read and wrote in one turn."""

    prompt: list[int]
    completion: list[int]
    logprobs: list[float]
    sampled: list[bool]  # False for tokens that we inserted, such as the end of thinking that ran out of budget

    @classmethod
    def dictated(cls, prompt: list[int], reply: list[int]) -> "Tokens":
        """For a reply that a model is made to say. All of it is trained."""
        return cls(prompt, reply, [0.0] * len(reply), [True] * len(reply))


@dataclass(frozen=True)
class Call:
    """What a program asked of one of its agents."""

    agent: str
    messages: list[dict[str, Any]]
    tools: str = ""  # as JSON text, so that the column has one type in every line
    stop: tuple[str, ...] = ()
    max_tokens: int | None = None
    # Seeds are derived from the repr, and need not depend on these.
    options: str = field(default="", repr=False)  # JSON: what only an endpoint is sent, such as the temperature
    instruction: str = field(default="", repr=False)  # asks any other player for the format that `options` sets

    @property
    def chat(self) -> list[dict[str, Any]]:
        """The messages, with the instruction in the system prompt."""
        if not self.instruction:
            return self.messages
        first, *rest = self.messages
        if first["role"] != "system":
            return [{"role": "system", "content": self.instruction}, *self.messages]
        return [first | {"content": f"{first['content']}\n\n{self.instruction}"}, *rest]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str  # JSON, as far as the model kept to that
    id: str = ""

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


@dataclass(frozen=True)
class Turn:
    """One seat's reply. Its player fills in the fields down to `tokens`, and the rollout loop the rest.

    Example:
        ```python
        turn = Turn("Move up", thinking="The wall is on the left.")
        ```
    """

    text: str
    thinking: str = ""
    cut: bool = False  # stopped by the token limit
    input_tokens: int = 0
    output_tokens: int = 0
    tokens: Tokens | None = None
    seat: int = 0
    decision: int = 0
    valid: SkipValidation[bool] = True  # as the game's own code gave it
    facts: int = 0  # statements that the referee could check
    true_facts: int = 0
    reading: str = ""  # a model referee's restatement of a text that the rules could not read
    source: str = ""  # "quote" or "key" for a text that the policy was made to say, or "control" for a program's
    tool_calls: tuple[ToolCall, ...] = ()  # from its player, if a program offered tools
    call: Call | None = None  # of the program, which this answers

    @property
    def agent(self) -> str:
        """The `model=` that a program called. Empty in any other game."""
        return self.call.agent if self.call else ""


@dataclass(frozen=True)
class Finding:
    """What a game's diagnosis says of a seat in one decision: a score, a label, or questions for a judge.

    Example:
        ```python
        findings = [Finding("grounding", seat=1, score=0.5), Finding("move", seat=0, label="wrong colour")]
        ```
    """

    measure: str
    seat: int
    score: float | None = None
    label: SkipValidation[str] = ""
    prompt: str = ""  # it should ask for lines like "1: yes", "2: unclear" and "3: no"; their mean becomes the score
    questions: int = 0  # how many the prompt asks
    decision: int = 0  # filled in by the library


@dataclass(frozen=True)
class World:
    """An environment's state on the host, with what follows from it."""

    state: Any
    observations: tuple[Any, ...]
    scores: dict[str, float]
    ending: str


@dataclass(frozen=True)
class Episode:
    """An episode so far. It is a value: playing on makes a new one, so any moment can be forked.

    Reward functions and credit rules get these, and `read_episodes` reads them. The fields are the keys of a line of
    `episodes.jsonl`.

    Example:
        ```python
        said_by_seat_1 = [turn.text for turn in episode.turns if turn.seat == 1]
        before_the_last_message = episode.at(len(episode.turns) - 1)
        ```
    """

    game: str
    level: str
    game_args: dict[str, Any]
    task_id: str
    task: dict[str, Any]
    twin: str = ""  # the solo twin played, if any
    id: str = ""
    setting: str = ""
    players: tuple[str, ...] = ()
    turns: tuple[Turn, ...] = ()
    actions: tuple[Any, ...] = ()
    rewards: tuple[float, ...] = ()  # one for each decision
    scores: dict[str, FiniteFloat] = field(default_factory=dict)  # empty if the episode was lost
    ending: str = ""  # empty until it has ended
    parent: str = ""
    fork_turn: int = -1
    weight: int = 1  # how many equal samples this fork stands for
    swapped_seat: int = -1  # a seat that was shown another task
    swapped_task: str = ""  # that task as JSON text, so that the column has one type in every line
    findings: tuple[Finding, ...] = ()  # in evaluation, from a game that has a diagnosis
    error: str = ""  # the row, the cause and the traceback of a program's fault

    # Not stored: `rollout.replay` restores these.
    world: World | None = field(default=None, repr=False, compare=False)
    waiting: tuple[int, ...] = field(default=(), repr=False, compare=False)  # seats yet to speak in this round
    round_start: int = field(default=0, repr=False, compare=False)
    before: "Episode | None" = field(default=None, repr=False, compare=False)  # as it stood one turn ago

    @property
    def lost(self) -> bool:
        """Ended by an endpoint, a grader or a fault that no reply caused, so it says nothing about the players."""
        return bool(self.ending) and not self.scores

    @property
    def ran_program(self) -> bool:
        """If so, nothing may play it again."""
        return is_of_program(self.game_args)

    def at(self, turn: int) -> "Episode":
        """The episode as it stood before that turn."""
        episode = self
        while len(episode.turns) > turn:
            assert episode.before is not None, "replay a stored episode before rewinding it"
            episode = episode.before
        return episode

    def decisions(self) -> list["Episode"]:
        """A moment with the state before each decision, and one with the last state."""
        moments = {len(self.rewards): self}
        moment = self
        while moment.before is not None:
            moment = moment.before
            moments.setdefault(len(moment.rewards), moment)
        return list(moments.values())[::-1]

    def stored(self, tokens: bool = True) -> "Episode":
        """The record alone, which is light to keep and to send."""
        turns = self.turns if tokens else tuple(replace(turn, tokens=None) for turn in self.turns)
        return replace(self, turns=turns, world=None, before=None)

    def to_json(self) -> EpisodeRecord:
        """Its line of `episodes.jsonl`."""
        record: Any = {"format": FORMAT} | {key.name: getattr(self, key.name) for key in fields(self) if key.compare}
        record["turns"] = list(map(_turn_record, self.turns))
        if not self.error:
            del record["error"]
        return record | {"findings": [vars(finding) for finding in self.findings]}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Episode":
        """From its line of `episodes.jsonl`. A `UsageError` names the key that is missing or wrong."""
        _require_keys(record, EpisodeRecord.__required_keys__)
        for turn in record["turns"] if isinstance(record["turns"], list) else ():
            _require_keys(turn, TurnRecord.__required_keys__)
        try:
            return _episode_reader().validate_python(with_game_args(record))
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))
            raise UsageError(f"not an episode ({key}: {fault['msg']}). Mend or remove that line.") from error


def _turn_record(turn: Turn) -> dict[str, Any]:
    record = vars(turn) | {"tokens": turn.tokens and vars(turn.tokens), "call": turn.call and vars(turn.call)}
    record["tool_calls"] = list(map(vars, turn.tool_calls))
    for rare in ("reading", "source", "tool_calls", "call"):
        if not record[rare]:
            del record[rare]
    return record


@functools.cache
def _episode_reader() -> TypeAdapter[Episode]:
    return TypeAdapter(Episode)


def _require_keys(record: object, required: Set[str]) -> None:
    """Pydantic would give a misspelt key its field's default."""
    if isinstance(record, dict) and (missing := required - record.keys()):
        key = min(missing)
        fix = misspelt(key, record.keys() - required) or " Mend or remove that line."
        raise UsageError(f"the episode has no {key!r} key.{fix}")


def episode_lines(episodes: Iterable[Episode]) -> str:
    return "".join(json.dumps(episode.to_json(), separators=(",", ":")) + "\n" for episode in episodes)


def read_episodes(path: PathLike) -> list[Episode]:
    """Reads stored episodes.

    Args:
        path: An `episodes.jsonl`, gzipped or not.

    Returns:
        Its episodes, in order.

    Example:
        ```python
        failures = [episode for episode in read_episodes("runs/check/episodes.jsonl") if episode.ending != "goal"]
        ```
    """
    episodes = []
    for number, record in read_lines(path):
        where = f"{path}, line {number}"
        check_format(record, where)
        try:
            episodes.append(Episode.from_json(record))
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from error
    return episodes
