"""What a game may add to its required members, in groups. `Game` inherits them all, so override only what you need."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from collabtrain.episode import Finding, Message, Turn
from collabtrain.errors import UsageError
from collabtrain.games.environment import Environment, State, Task
from collabtrain.games.intake import Intake
from collabtrain.games.presets import make_presets


class Talk:
    """Who speaks when, and what a message may be. By default the seats take turns, and remember everything."""

    remembers: ClassVar[bool] = True
    """If not, every decision starts with an empty dialogue."""
    message_limit: ClassVar[int] = 1000
    """Ends an episode that the rules have not."""
    message_tokens: ClassVar[int] = 256
    """The default length limit of a model's message."""
    twins: ClassVar[tuple[str, ...]] = ("solo",)
    """The ways of playing alone. The gap is measured from "solo". Without that one, as with `()`, there is no gap."""
    is_program: ClassVar[bool] = False
    """Whether a user's program, and not the game, says who speaks. Its episodes are never forked or replayed."""

    @property
    def env(self) -> Environment:
        raise NotImplementedError

    @property
    def seats(self) -> int:
        raise NotImplementedError

    @property
    def informants(self) -> Sequence[int]:
        """The seats that have something to tell. Only these are muted and swapped."""
        return range(self.env.seats)

    @property
    def advisers(self) -> Sequence[int]:
        """The seats whose messages no score reads. Where those are withheld, no time is spent on writing them."""
        return ()

    def speakers(self, state: State, dialogue: Sequence[Message]) -> Sequence[int]:
        """The seats that speak next, without hearing each other."""
        return [len(dialogue) % self.seats]

    def valid(self, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        """Whether a reply to `dialogue` keeps to the format. The grader's invalid one leaves the episode unscored."""
        return bool(text.strip())

    def legible(self, state: State, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        """The part of `valid` that needs the state, such as whether an answer names one of this task's options."""
        return True

    def reply_forms(self, view: Any, seat: int, dialogue: Sequence[Message]) -> str:
        """Tells a model that referees which replies the rules can read. By default it gets the seat's system prompt."""
        return ""

    def unread(self, seat: int, text: str) -> bool:
        """Whether a reply that is not `valid` may mean something that the referee missed.

        Results count it as unread if so, and as invalid if it is blank or plainly against the rules.
        """
        return bool(text.strip())

    def unheard(self, view: Any, seat: int, seats: Collection[int], blank: str) -> Any:
        """For a game whose views repeat messages: this seat's view if those other seats had only ever said `blank`."""
        return view

    def longest_prompts(self) -> Iterable[tuple[str, list[dict[str, str]], int]]:
        """Where users supply the text: the opening prompts that are likeliest to overflow a model's context.

        Each comes after its task's name, and before the number of messages that follow it. They are measured before a
        model loads.
        """
        return []


class Training:
    """What lets the trainer do more than compare whole episodes."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = make_presets()
    """Training flags by preset name."""
    interim_rewards: ClassVar[bool] = False
    """Whether a decision's reward is enough to judge its messages. A lead-in needs that."""

    def private_text(self, view: Any, seat: int) -> str:
        """For twin credit: what only this seat knows, as text. Quotes are cut from it."""
        raise NotImplementedError

    def twin_prompt(self, view: Any, texts: Sequence[str]) -> list[dict[str, str]]:
        """For twin credit: the solo twin's prompt for its `view`, with `texts` in place of each seat's `private_text`.

        It must show nothing else of what the seats know. A text may be empty.
        """
        raise NotImplementedError

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        """What a seat that is about to speak should now be able to say, or None. Twin credit asks only the solo twin.

        Word it as the seat would, since a bare word is so unlikely as a whole reply that its probability is mostly
        noise. A key is supervised only where the referee would act on it. Listener credit uses any other to score the
        message before it.
        """
        return None

    def team_key(self, key: str, seat: int, told: str) -> str:
        """For twin credit, where one reply both acts and talks: this seat's part of the solo key, with a message.

        `told` is the seat's `private_text`. By default, whoever answers says the whole key.
        """
        return key

    def columns(self, state: State) -> Mapping[str, object]:
        """The task's dataset columns, which TRL-style reward functions get as keywords. No player sees them."""
        return {}

    def situation(self, state: State) -> Hashable:
        """The kind of decision that is due. Start states can be drawn evenly over the kinds, or by their rewards."""
        return None

    def features(self, state: State, dialogue: Sequence[Message]) -> Sequence[float]:
        """What PPO's critic sees of the true state, always as many numbers. No player sees them."""
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(state)]).tolist()


class Judging:
    """What is said of the messages themselves."""

    graded: ClassVar[bool] = False
    """Whether a grader sits after the players, as seat number `seats`."""

    def facts(self, state: State, message: Message) -> Sequence[bool]:
        """The truth of each statement in a message that can be checked."""
        return []

    def extra_scores(self, state: State, dialogue: Sequence[Message]) -> dict[str, float]:
        """Scores of a finished episode that need its words. If one is the `metric`, it rewards only whole episodes."""
        return {}

    def diagnose(
        self, before: State, after: State, earlier: Sequence[Message], turns: Sequence[Turn]
    ) -> Iterable[Finding]:
        """What evaluation reports of one decision, from the states around it, the talk before it, and its turns."""
        return []


class Reporting:
    """How the game is evaluated by default, and how its scores are labelled."""

    score_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    """The bounds of `metric`, which its intervals rely on. An episode that ends outside them is refused."""
    temperature: ClassVar[float] = 0.0
    """The default in evaluation."""
    episodes: ClassVar[int] = 200
    """The default in evaluation."""
    floor: ClassVar[str] = "silent floor"
    """What tables call the `silent` script. Give another name if it is not the best silent play."""

    def caveat(self, job: Mapping[str, Any]) -> str:
        """A sentence to stand beside an evaluation's scores. `job` has the settings of its `results.json`."""
        return ""


class Pictures:
    """What the report's episode viewer shows beside a dialogue."""

    palette: ClassVar[Mapping[str, tuple[str, str]]] = {}
    """For each symbol of a picture, its meaning and its CSS colour."""
    shown_episodes: ClassVar[int] = 4000
    """The most of one setting in the viewer."""

    def picture(self, state: State) -> dict[str, list[str]]:
        """Titled grids of `palette` symbols: the true state and each seat's view."""
        return {}


class TaskFiles:
    """Reading tasks and play in the game's own format. `read_keys` helps with their JSON objects."""

    name: ClassVar[str]
    level: ClassVar[str]

    def read_tasks(self, text: str, seed: int) -> Sequence[Task]:
        """The tasks in a file for `--tasks`. `seed` draws what it leaves open. Raises `UsageError` if malformed."""
        raise UsageError(f"the level {self.level} of {self.name} reads no task files. Choose another --level")

    @classmethod
    def score_record(cls, record: Mapping[str, Any]) -> dict[str, Any]:
        """Scores one input line of `collabtrain score`. Raises `UsageError` for a malformed one."""
        raise UsageError(f"The game {cls.name} has no format for play recorded elsewhere.")


class Use:
    """Playing a trained level on a caller's own rows, through `load_team`."""

    @classmethod
    def intake(cls, settings: Mapping[str, Any], seats: int | None) -> Intake | None:
        """From the `args` that an adapter records, and its number of seats if known. None if it takes no rows."""
        return None
