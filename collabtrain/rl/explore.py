"""Exploring: which samples are compared with each other, and where play goes on."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from collabtrain.episode import Episode, Turn
from collabtrain.games.game import Game
from collabtrain.games.tasks import derive_seed
from collabtrain.rl.types import Group, GroupSpec, Play, ScoredTurns, Start
from collabtrain.rollout import Match, rollout


class Explore:
    def sample(self, game: Game, specs: Sequence[GroupSpec], size: int, play: Play) -> list[Group]:
        """Groups of `size` samples, as yet without values. The episodes and the game's rewards go into `play`."""
        raise NotImplementedError

    def go_on(self, game: Game, groups: Sequence[Group], play: Play) -> list[GroupSpec]:
        """What to sample next, now that these groups have their values."""
        return []


@dataclass(frozen=True)
class Episodes(Explore):
    """Plays each start to its end, several times. A sample is all the messages of one seat, or of a program's agent."""

    def sample(self, game: Game, specs: Sequence[GroupSpec], size: int, play: Play) -> list[Group]:
        matches = [
            spec.start.match(spec.players, derive_seed(spec.seed, number)) for spec in specs for number in range(size)
        ]
        played = iter(rollout(game, matches))
        groups = []
        for spec in specs:
            episodes = [replace(next(played), id=f"{spec.seed:x}/{number}") for number in range(size)]
            play.episodes += episodes
            if game.is_program:
                play.measures["fault_rate"] += [bool(episode.error) for episode in episodes]
            for speaker in sorted({_speaker(turn) for episode in episodes for turn in episode.turns}):
                samples = []
                for episode in episodes:
                    turns = [turn for turn in _policy_turns(spec, episode) if _speaker(episode.turns[turn]) == speaker]
                    if turns and not episode.lost:
                        samples.append(ScoredTurns(episode, turns))
                if samples:
                    groups.append(Group(spec.start, samples, spec))
                    measure_rewards(game, spec.start, [sample.episode for sample in samples], play)
        return groups


@dataclass(frozen=True)
class Forks(Explore):
    """Plays each start once, and forks it at some of its messages. A sample is the forked message alone."""

    max_forks: int

    def sample(self, game: Game, specs: Sequence[GroupSpec], size: int, play: Play) -> list[Group]:
        trunks = rollout(game, [spec.start.match(spec.players, spec.seed) for spec in specs])
        forks = []
        for spec, played in zip(specs, trunks, strict=True):
            trunk = replace(played, id=f"{spec.seed:x}")
            play.episodes.append(trunk)
            turns = _policy_turns(spec, trunk)
            chosen = random.Random(spec.seed).sample(turns, min(self.max_forks, len(turns)))
            forks += [fork_at(game, spec, trunk.at(turn)) for turn in sorted(chosen)]

        groups = []
        for fork, episodes in zip(forks, play_on(game, forks, branches(game, forks, size)), strict=True):
            play.episodes += episodes
            measure_rewards(game, fork.origin, episodes, play)
            if samples := [ScoredTurns(episode, [episode.fork_turn]) for episode in episodes if not episode.lost]:
                groups.append(Group(fork.start, samples, fork))
        return groups


class ByMessage(Explore):
    """Samples one message at a time, and goes on from one of the samples."""

    def next_forks(self, game: Game, played: Sequence[tuple[GroupSpec, Episode]], play: Play) -> list[GroupSpec]:
        """A fork at the next message of each episode that has one."""
        forks = []
        for spec, episode in played:
            if spec.goes_on(episode):
                forks.append(fork_at(game, spec, episode))
            else:
                self.finish(game, spec, episode, play)
        return forks

    def finish(self, game: Game, spec: GroupSpec, episode: Episode, play: Play) -> None:
        play.episodes.append(spec.trunk(episode))


def fork_at(game: Game, spec: GroupSpec, moment: Episode) -> GroupSpec:
    """The spec for sampling the next message of a spec's play."""
    decisions = spec.start.decisions
    # A window is played to its end, since it is asked for where a reward comes some decisions late.
    if game.interim_rewards and decisions is None:
        decisions = len(moment.rewards) + 1
    forked = replace(moment, parent=f"{spec.seed:x}", fork_turn=len(moment.turns), weight=1)
    return replace(spec, fork=Start(forked, decisions))


def branches(game: Game, forks: Sequence[GroupSpec], size: int) -> list[list[Episode]]:
    """For each fork, its episode after each distinct message among `size` samples."""
    matches = []
    for fork in forks:
        moment = fork.origin.episode
        for number in range(size):
            matches.append(Match(moment, fork.players, derive_seed(fork.origin_seed, number), moment.fork_turn + 1))
    sampled = iter(rollout(game, matches))
    return [_distinct([next(sampled) for _ in range(size)]) for _ in forks]


def one_branch_each(game: Game, forks: Sequence[GroupSpec]) -> list[tuple[GroupSpec, Episode]]:
    return [(fork, branch) for fork, (branch,) in zip(forks, branches(game, forks, 1), strict=True)]


def spoke(branch: Episode) -> bool:
    """Whether it has the message at which it was forked."""
    return len(branch.turns) > branch.fork_turn and not branch.lost


def play_on(game: Game, forks: Sequence[GroupSpec], by_fork: Sequence[Sequence[Episode]]) -> list[list[Episode]]:
    """Branches of a fork share a seed, so that they differ by their message and not by the luck that follows it."""
    matches = [
        Match(branch, fork.players, fork.origin_seed, decisions=fork.origin.decisions)
        for fork, episodes in zip(forks, by_fork, strict=True)
        for branch in episodes
    ]
    played = iter(rollout(game, matches))
    return [[next(played) for _ in episodes] for episodes in by_fork]


def measure_rewards(game: Game, origin: Start, episodes: Sequence[Episode], play: Play) -> None:
    for episode in episodes:
        if not episode.lost:
            play.measures["solo_reward" if game.twin else "reward"] += [origin.earned(game, episode)] * episode.weight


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


def _speaker(turn: Turn) -> tuple[int, str]:
    return turn.seat, turn.agent


def _policy_turns(spec: GroupSpec, episode: Episode) -> list[int]:
    first = len(spec.start.episode.turns) + spec.start.skip
    return [turn for turn in range(first, len(episode.turns)) if episode.turns[turn].tokens]
