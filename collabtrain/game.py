"""What a game provides: pure JAX rules (`Environment`) and their language (`Game`)."""

import hashlib
import json
import random
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import jax
import numpy as np

from collabtrain.episode import Finding, Message, Turn
from collabtrain.errors import UsageError, unknown
from collabtrain.presets import make_presets

Chat = list[dict[str, str]]
View = Any  # a game's own structured observation; it holds exactly what the seat's text holds
Script = Callable[[View, int, Sequence[Message], random.Random], str]  # view, seat, dialogue, randomness -> message


class Environment(ABC):
    """Rules as pure functions of pytrees, for `jit` and `vmap`. Subclass as a frozen dataclass of settings."""

    seats: ClassVar[int]
    endings: ClassVar[tuple[str, ...]]  # the ways an episode ends; the first is "", for one that goes on
    batch: ClassVar[int] = 64  # worlds stepped at once; fewer are padded, so that nothing recompiles

    @property
    def official_tasks(self) -> Sequence[Any]:
        """A benchmark's own test tasks, in order. They are then the test split, and no other split has them."""
        return ()

    @abstractmethod
    def draw(self, key: Any) -> Any:
        """A task. It holds all of an episode's randomness."""

    def playable(self, task: Any) -> Any:
        """False where `draw` gave up; such tasks are skipped."""
        return True

    def identity(self, task: Any) -> Any:
        """The part of a task that decides its split. Tasks that share it never land in two splits."""
        return task

    @abstractmethod
    def reset(self, task: Any) -> Any:
        """The first state."""

    @abstractmethod
    def step(self, state: Any, action: Any) -> tuple[Any, Any]:
        """The next state and the team's reward."""

    @abstractmethod
    def observe(self, state: Any, seat: int) -> Any:
        """What one seat may see."""

    @abstractmethod
    def ending(self, state: Any) -> Any:
        """An index into `endings`."""

    @abstractmethod
    def scores(self, state: Any) -> dict[str, Any]:
        """The scores if the episode ended here."""

    @abstractmethod
    def disguise(self, state: Any, other: Any, seat: int) -> Any:
        """The state with all that `seat` may not see taken from the task `other`.

        This declares what is private: `check_game` finds leaks with it, and a swapped seat's view comes from it.
        """


@dataclass(frozen=True)
class Game(ABC):
    """One level of a game. Subclass as a frozen dataclass; its fields are what `--game_args` sets.

    Play goes in rounds: the `speakers` each answer their `prompt` at once, then the `referee` rules. A ruling with
    actions steps the environment and ends a decision.
    """

    name: ClassVar[str]
    level: ClassVar[str]
    metric: ClassVar[str]  # the headline among the environment's scores, and the return of a whole episode
    scripts: ClassVar[Mapping[str, Script]]  # at least expert, silent, careless and random
    wording: ClassVar[Mapping[str, str]] = {}  # the default `prompts`
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = make_presets()  # training flags by preset name
    twins: ClassVar[tuple[str, ...]] = ("solo",)  # the gap is measured from "solo"
    graded: ClassVar[bool] = False  # whether a grader sits after the players, as seat number `seats`
    remembers: ClassVar[bool] = True  # if not, every decision starts with an empty dialogue
    interim_rewards: ClassVar[bool] = False  # whether a decision's reward is enough to judge its messages
    message_limit: ClassVar[int] = 1000  # ends an episode that the rules have not
    message_tokens: ClassVar[int] = 256  # the default length limit of a model's message
    temperature: ClassVar[float] = 0.0  # the default in evaluation
    episodes: ClassVar[int] = 200  # the default in evaluation
    score_range: ClassVar[tuple[float, float]] = (0.0, 1.0)  # the bounds of `metric`, which its intervals rely on
    floor: ClassVar[str] = "silent floor"  # what tables call `silent`; another name if it is not the best silent play
    shown_episodes: ClassVar[int] = 4000  # the most of one setting in a report's viewer
    palette: ClassVar[Mapping[str, tuple[str, str]]] = {}  # a picture's symbol -> its meaning and CSS colour

    twin: str = field(default="", kw_only=True)  # one of `twins`, or "" for the team
    prompts: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.prompts, Mapping):
            raise UsageError("prompts must map the names of a game's wording to texts.")
        for each in fields(self):
            if type(each.default) is bool and type(value := getattr(self, each.name)) is not bool:
                raise UsageError(f"The setting {each.name} of {self.name} must be true or false, not {value!r}.")
        for name, text in self.prompts.items():
            if name not in self.wording:
                raise unknown(f"prompt of {self.name}/{self.level}", name, self.wording)
            if not isinstance(text, str):
                raise UsageError(f"The prompt {name!r} must be text.")
            allowed = string.Template(self.wording[name]).get_identifiers()
            for placeholder in string.Template(text).get_identifiers():
                if placeholder not in allowed:
                    raise UsageError(f"The prompt {name!r} has no ${placeholder}. It may use: {allowed or 'none'}.")

    @property
    @abstractmethod
    def env(self) -> Environment: ...

    @abstractmethod
    def view(self, observations: Sequence[Any], seat: int) -> View:
        """What a seat is told, from the observations of all the environment's seats. A solo twin uses them all."""

    @abstractmethod
    def prompt(self, view: View, seat: int, dialogue: Sequence[Message]) -> Chat:
        """The conversation that a seat answers."""

    @abstractmethod
    def referee(self, state: Any, messages: Sequence[Message]) -> Sequence[Any]:
        """The actions that this decision's messages amount to, or none if the talk goes on."""

    @abstractmethod
    def assent(self, view: View, seat: int, dialogue: Sequence[Message], rng: random.Random) -> str:
        """The script of a muted seat: it goes along, and says nothing of what it sees."""

    def speakers(self, state: Any, dialogue: Sequence[Message]) -> Sequence[int]:
        """The seats that speak next, without hearing each other."""
        return [len(dialogue) % self.seats]

    def valid(self, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        """Whether a reply to `dialogue` keeps to the format. The grader's invalid one leaves the episode unscored."""
        return bool(text.strip())

    def facts(self, state: Any, message: Message) -> Sequence[bool]:
        """The truth of each statement in a message that can be checked."""
        return []

    def extra_scores(self, state: Any, dialogue: Sequence[Message]) -> dict[str, float]:
        """Scores of a finished episode that need its words. They are reported and never trained on."""
        return {}

    def diagnose(self, before: Any, after: Any, earlier: Sequence[Message], turns: Sequence[Turn]) -> Iterable[Finding]:
        """What evaluation reports of one decision, from the states around it, the talk before it, and its turns."""
        return []

    def caveat(self, job: Mapping[str, Any]) -> str:
        """A sentence to stand beside an evaluation's scores. `job` has the settings of its `results.json`."""
        return ""

    def read_tasks(self, text: str, seed: int) -> Sequence[Any]:
        """The tasks in a file for `--tasks`. `seed` draws what it leaves open. Raises `UsageError` if malformed."""
        raise UsageError(f"the level {self.level} of {self.name} reads no task files. Choose another --level")

    def situation(self, state: Any) -> Hashable:
        """The kind of decision that is due. With a lead-in, the warm start draws the kinds evenly, however rare."""
        return None

    def features(self, state: Any, dialogue: Sequence[Message]) -> Sequence[float]:
        """What PPO's critic sees of the true state, always as many numbers. No player sees them."""
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(state)]).tolist()

    def picture(self, state: Any) -> dict[str, list[str]]:
        """Titled grids of `palette` symbols for the episode viewer: the true state and each seat's view."""
        return {}

    @classmethod
    def score_record(cls, record: Mapping[str, Any]) -> dict[str, Any]:
        """Scores one input line of `collabtrain score`. Raises `UsageError` for a malformed one."""
        raise UsageError(f"The game {cls.name} has no format for play recorded elsewhere.")

    @property
    def seats(self) -> int:
        return 1 if self.twin else self.env.seats

    @property
    def informants(self) -> Sequence[int]:
        """The seats that have something to tell. Only these are muted and swapped."""
        return range(self.env.seats)

    @property
    def args(self) -> dict[str, Any]:
        """What `load_game` needs to build this game again."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "twin"}

    @property
    def prompts_hash(self) -> str:
        return hashlib.sha256(json.dumps({**self.wording, **self.prompts}, sort_keys=True).encode()).hexdigest()[:16]

    def alone(self, twin: str = "solo") -> Self:
        """The same tasks, played by one seat that gets all the information."""
        return replace(self, twin=twin)

    def check_range(self, name: str, low: float, high: float) -> None:
        """For `__post_init__`: refuses a setting outside these bounds. If they are ints, it must be one too."""
        value, whole = getattr(self, name), isinstance(low, int)
        if type(value) not in ((int,) if whole else (int, float)) or not low <= value <= high:
            kind = "a whole number" if whole else "a number"
            raise UsageError(f"The setting {name} of {self.name} must be {kind} from {low} to {high}, not {value!r}.")

    def say(self, name: str, /, **values: object) -> str:
        """A piece of the wording, with its `$placeholders` filled in."""
        return string.Template(self.prompts.get(name, self.wording[name])).safe_substitute(values).strip()


def choose(key: Any, count: int, shape: Sequence[int] = ()) -> Any:
    """Random whole numbers below `count`. Unlike `jax.random.randint`'s, they are the same on every supported JAX."""
    return (jax.random.uniform(key, shape) * count).astype(np.int32)


def as_chat(rules: str, opening: str, seat: int, dialogue: Sequence[Message], label: str = "Partner: ") -> Chat:
    """A dialogue from one seat's side, with the strictly alternating roles that many chat templates demand."""
    chat = [{"role": "system", "content": rules}] if rules else []
    chat.append({"role": "user", "content": opening})
    for message in dialogue:
        role, text = ("assistant", message.text) if message.seat == seat else ("user", label + message.text)
        if chat[-1]["role"] == role:
            chat[-1]["content"] += "\n" + text
        else:
            chat.append({"role": role, "content": text})
    return chat
