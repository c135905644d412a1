"""The nouns of a training step: a start is played into groups of samples, and those become rows."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from collabtrain.episode import Episode, Turn
from collabtrain.games.game import Game
from collabtrain.games.tasks import derive_seed
from collabtrain.players import Player
from collabtrain.rollout import Match

if TYPE_CHECKING:
    from collabtrain.rl.twin import Twin

TIE = 1e-6  # rewards this close are equal; dividing by the rounding between them would give huge advantages

Source = Literal["policy", "best", "quote", "key", "script"]
Loss = Literal["policy_gradient", "cross_entropy"]


@dataclass(frozen=True)
class Start:
    """A moment that a step plays on from. `RandomStarts` draws them, and `Episode.at` rewinds a played episode.

    Example:
        ```python
        from_the_beginning = Start(start.episode.at(0))
        two_more_decisions = Start(start.episode, len(start.episode.rewards) + 2)
        ```
    """

    episode: Episode
    """The play so far, of a training task. It has no turns if the start is the task's beginning."""
    decisions: int | None = None
    """Play until the episode has this many decisions. None plays to the end."""
    skip: int = 0
    """Episode and message credit play this many of the next messages without training them."""

    def match(self, players: Sequence[Player], seed: int) -> Match:
        return Match(self.episode, players, seed, decisions=self.decisions)

    def earned(self, game: Game, played: Episode) -> float:
        """The return from here: the rewards of the decisions played, or the final score."""
        if self.decisions is None:
            return played.scores[game.metric]
        return sum(played.rewards[len(self.episode.rewards) :])

    def situation(self, game: Game) -> Hashable:
        """The game's name for the kind of decision that is due."""
        return game.situation(self.episode.world and self.episode.world.state)


@dataclass(frozen=True)
class GroupSpec:
    """A start and who plays from it. All of a group's samples share one."""

    start: Start
    players: Sequence[Player]
    seed: int
    fork: Start | None = None  # the later moment at which the samples part, if it is not the start
    twin: "Twin | None" = None  # under twin credit

    @property
    def origin(self) -> Start:
        """Where the samples part, and their return is counted from."""
        return self.fork or self.start

    @property
    def origin_seed(self) -> int:
        return derive_seed(self.seed, "fork", len(self.fork.episode.turns)) if self.fork else self.seed

    def goes_on(self, episode: Episode) -> bool:
        return bool(self.start.match(self.players, self.seed).speakers(episode))

    def trunk(self, episode: Episode) -> Episode:
        """The finished line of play that its forks branch from."""
        return replace(episode, id=f"{self.seed:x}", parent="", fork_turn=-1, weight=1)


def keys_for(game: Game, forks: Sequence[GroupSpec]) -> list[str | None]:
    """From their twin, which all of a rollout's share."""
    twin = forks[0].twin if forks else None
    return twin.keys(game, [fork.origin.episode for fork in forks]) if twin else []


@dataclass(frozen=True)
class ScoredTurns:
    """One sample of a group: some of one seat's messages, and what they earned.

    Example:
        ```python
        reward_a_token = sample.reward / sum(message.output_tokens for message in sample.messages)
        ```
    """

    episode: Episode
    """As far as it was played. Its `weight` is the number of equal samples that this one stands for."""
    turns: Sequence[int]
    """Where the messages to be trained stand in `episode.turns`."""
    reward: float = 0.0
    """Its value, which is by default the game's return from the group's start, plus your own rewards."""
    source: Source = "policy"
    """Who wrote the messages. A `Value` also gets quotes, and a `Credit` only the policy's."""

    @property
    def messages(self) -> list[Turn]:
        """The messages to be trained."""
        return [self.episode.turns[turn] for turn in self.turns]

    @property
    def seat(self) -> int:
        """The seat that wrote them."""
        return self.episode.turns[self.turns[0]].seat


@dataclass(frozen=True)
class Group:
    """One seat's samples from one start: whole episodes, or the distinct messages at one fork.

    Example:
        ```python
        baseline = sum(group.rewards) / len(group.rewards)
        advantages = [sample.reward - baseline for sample in group.samples]
        ```
    """

    start: Start
    """What `Starts.draw` gave. A fork lies at or after it."""
    samples: Sequence[ScoredTurns]
    """At least one. Episodes that an endpoint lost are left out."""
    spec: GroupSpec | None = None
    """Who played it, and where it was forked."""
    key: str = ""
    """Under quote credit, the last reply that would give the right answer."""

    @property
    def sampled(self) -> "Group":
        """Without its quotes."""
        return replace(self, samples=[sample for sample in self.samples if sample.source == "policy"])

    @property
    def rewards(self) -> list[float]:
        """A reward for each time that a sample was drawn, so their mean is the group's baseline."""
        return [sample.reward for sample in self.samples for _ in range(sample.episode.weight)]

    @property
    def tied(self) -> bool:
        """Whether all its samples earned the same, so that comparing them teaches nothing."""
        return max(self.rewards) - min(self.rewards) <= TIE


@dataclass
class Row:
    """One sequence to train on. Every list but `ends` has an entry for each token."""

    ids: list[int] = field(default_factory=list)
    trained: list[bool] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # when it was sampled
    advantages: list[float] = field(default_factory=list)  # under cross-entropy, the tokens' weights
    weight: int = 1  # the equal samples that it stands for
    seat: int = 0
    ends: list[int] = field(default_factory=list)  # the row's length after each message
    loss: Loss = "policy_gradient"


@dataclass
class Play:
    """What a step has played so far."""

    episodes: list[Episode] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)  # those that have their values
    supervised: list[ScoredTurns] = field(default_factory=list)  # samples to imitate, whose rewards are their weights
    rows: list[Row] = field(default_factory=list)
    measures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # to be averaged and logged
    extras: list[dict[str, object]] = field(default_factory=list)  # from `log_extra`, by message

    def measure(self, measures: Mapping[str, Sequence[float]]) -> None:
        for name, values in measures.items():
            self.measures[name] += values
