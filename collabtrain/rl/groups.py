"""Playing groups: samples that share a start, and are compared with each other."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from collabtrain.episode import Episode, Turn
from collabtrain.game import Game
from collabtrain.players import Player
from collabtrain.rl.rows import Row
from collabtrain.rl.starts import Start
from collabtrain.rollout import Match, rollout
from collabtrain.tasks import derive_seed

TIE = 1e-6  # rewards this close are equal; dividing by the rounding between them would give huge advantages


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
    reward: float
    """The game's return from the group's start (with listener credit, the reader's value), plus your own rewards."""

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

    @property
    def rewards(self) -> list[float]:
        """A reward for each time that a sample was drawn, so their mean is the group's baseline."""
        return [sample.reward for sample in self.samples for _ in range(sample.episode.weight)]

    @property
    def tied(self) -> bool:
        """Whether all its samples earned the same, so that comparing them teaches nothing."""
        return max(self.rewards) - min(self.rewards) <= TIE


@dataclass(frozen=True)
class GroupSpec:
    """A start and who plays from it. All of a group's samples share one."""

    start: Start
    players: Sequence[Player]
    seed: int


@dataclass
class Play:
    """What came of playing some specs."""

    episodes: list[Episode] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # those that are ready to be trained
    measures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # to be averaged and logged

    def measure(self, measures: Mapping[str, Sequence[float]]) -> None:
        for name, values in measures.items():
            self.measures[name] += values


def episode_groups(game: Game, specs: Sequence[GroupSpec], size: int) -> Play:
    """Plays each spec `size` times. All of a seat's turns share the episode's return."""
    matches = [
        spec.start.match(spec.players, derive_seed(spec.seed, sample)) for spec in specs for sample in range(size)
    ]
    played = iter(rollout(game, matches))
    play = Play()
    for spec in specs:
        episodes = [replace(next(played), id=f"{spec.seed:x}/{sample}") for sample in range(size)]
        play.episodes.extend(episodes)
        for seat in range(game.seats):
            samples = []
            for episode in episodes:
                turns = [turn for turn in _sampled_turns(spec, episode) if episode.turns[turn].seat == seat]
                if turns and not episode.lost:
                    samples.append(ScoredTurns(episode, turns, spec.start.earned(game, episode)))
            if samples:
                play.groups.append(Group(spec.start, samples))
    return play


def message_groups(game: Game, specs: Sequence[GroupSpec], size: int, max_forks: int) -> Play:
    """Plays each spec once, then forks it at up to `max_forks` messages. Only the forked message is trained."""
    played = rollout(game, [spec.start.match(spec.players, spec.seed) for spec in specs])
    trunks = [replace(trunk, id=f"{spec.seed:x}") for spec, trunk in zip(specs, played, strict=True)]
    forks: list[GroupSpec] = []
    origins: list[Start] = []
    for spec, trunk in zip(specs, trunks, strict=True):
        turns = _sampled_turns(spec, trunk)
        for turn in sorted(random.Random(spec.seed).sample(turns, min(max_forks, len(turns)))):
            forks.append(fork_at(game, spec, trunk.at(turn)))
            origins.append(spec.start)

    play = Play(trunks)
    by_fork = play_on(game, forks, branches(game, forks, [size] * len(forks)))
    for origin, fork, episodes in zip(origins, forks, by_fork, strict=True):
        play.episodes.extend(episodes)
        samples = [
            ScoredTurns(episode, [episode.fork_turn], fork.start.earned(game, episode))
            for episode in episodes
            if not episode.lost
        ]
        if samples:
            play.groups.append(Group(origin, samples))
    return play


def fork_at(game: Game, spec: GroupSpec, moment: Episode) -> GroupSpec:
    """The spec for sampling the next message of a spec's play."""
    turn = len(moment.turns)
    decisions = spec.start.decisions
    # A window is played to its end, since it is asked for where a reward comes some decisions late.
    if game.interim_rewards and decisions is None:
        decisions = len(moment.rewards) + 1
    start = Start(replace(moment, parent=f"{spec.seed:x}", fork_turn=turn, weight=1), decisions)
    return GroupSpec(start, spec.players, derive_seed(spec.seed, "fork", turn))


def branches(game: Game, forks: Sequence[GroupSpec], sizes: Sequence[int]) -> list[list[Episode]]:
    """For each fork, its episode after each distinct message among that many samples."""
    matches = [
        Match(fork.start.episode, fork.players, derive_seed(fork.seed, sample), turns=fork.start.episode.fork_turn + 1)
        for fork, size in zip(forks, sizes, strict=True)
        for sample in range(size)
    ]
    sampled = iter(rollout(game, matches))
    return [_distinct([next(sampled) for _ in range(size)]) for size in sizes]


def play_on(game: Game, forks: Sequence[GroupSpec], by_fork: Sequence[Sequence[Episode]]) -> list[list[Episode]]:
    """Branches of a fork share a seed, so that they differ by their message and not by the luck that follows it."""
    matches = [
        replace(fork.start.match(fork.players, fork.seed), start=branch)
        for fork, episodes in zip(forks, by_fork, strict=True)
        for branch in episodes
    ]
    played = iter(rollout(game, matches))
    return [[next(played) for _ in episodes] for episodes in by_fork]


def _distinct(episodes: Sequence[Episode]) -> list[Episode]:
    def message(episode: Episode) -> tuple[object, ...]:
        forked = episode.turns[episode.fork_turn :]  # none, if its player failed
        return tuple(tuple(turn.tokens.completion) if turn.tokens else turn.text for turn in forked)

    messages = list(map(message, episodes))
    name = f"{episodes[0].parent}/{episodes[0].fork_turn}"
    return [
        replace(episodes[messages.index(ids)], id=f"{name}/{number}", weight=count)
        for number, (ids, count) in enumerate(Counter(messages).items())
    ]


def _sampled_turns(spec: GroupSpec, episode: Episode) -> list[int]:
    first = len(spec.start.episode.turns) + spec.start.skip
    return [turn for turn in range(first, len(episode.turns)) if episode.turns[turn].tokens]
