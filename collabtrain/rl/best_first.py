"""Exploring message by message: each is sampled several times, and play goes on from the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from collabtrain.episode import Episode, Tokens, Turn
from collabtrain.games.game import Game
from collabtrain.rl.explore import ByMessage, branches, fork_at, measure_rewards, one_branch_each, spoke
from collabtrain.rl.readers import is_answering, model_behind, readings_of
from collabtrain.rl.types import Group, GroupSpec, Play, ScoredTurns

LEAST_WEIGHT = 0.16  # a key that weighs less than this much of one sample is not worth a pass


@dataclass(frozen=True)
class BestFirst(ByMessage):
    """A sample is one message, and is not played on. The game's key joins as a supervised answer.

    Only the policy's messages to a partner are compared. A partner, a final answer and solo play get one sample, as in
    a test.
    """

    key_weight: float = 1.0  # at 1, the key weighs as much as a group whose samples all have advantage 1
    compare_answers: bool = False  # also those messages of the policy that have no reader

    def sample(self, game: Game, specs: Sequence[GroupSpec], size: int, play: Play) -> list[Group]:
        self._add_keys(game, [(spec, spec.start.episode, size) for spec in specs if spec.fork is None], play)
        waiting = [fork_at(game, spec, spec.origin.episode) for spec in specs]
        forks = []
        while waiting:
            single = []
            for fork in waiting:
                if self._is_compared(game, fork):
                    forks.append(fork)
                else:
                    single.append(fork)
            played = one_branch_each(game, single)
            self._add_keys(game, [(fork, branch, size) for fork, branch in played], play)
            waiting = self.next_forks(game, played, play)

        groups = []
        for fork, episodes in zip(forks, branches(game, forks, size), strict=True):
            play.episodes += episodes
            if samples := [ScoredTurns(episode, [episode.fork_turn]) for episode in episodes if spoke(episode)]:
                groups.append(Group(fork.start, samples, fork))
            else:
                self.finish(game, fork, episodes[0], play)
        return groups

    def go_on(self, game: Game, groups: Sequence[Group], play: Play) -> list[GroupSpec]:
        weighted = []
        best = []
        for group in groups:
            assert group.spec
            for sample, share in zip(group.samples, _softmax(group), strict=True):
                weighted.append((group.spec, sample.episode, share * len(group.rewards)))
            best.append((group.spec, max(group.samples, key=lambda sample: sample.reward).episode))
        self._add_keys(game, weighted, play)
        return self.next_forks(game, best, play)

    def finish(self, game: Game, spec: GroupSpec, episode: Episode, play: Play) -> None:
        super().finish(game, spec, episode, play)
        measure_rewards(game, spec.start, [spec.trunk(episode)], play)

    def _is_compared(self, game: Game, fork: GroupSpec) -> bool:
        moment = fork.origin.episode
        seat = moment.waiting[0]
        if not model_behind(fork.players[seat], seat).is_trained:
            return False
        return self.compare_answers or not (game.twin or is_answering(game, moment))

    def _add_keys(self, game: Game, moments: Sequence[tuple[GroupSpec, Episode, float]], play: Play) -> None:
        """Each moment has a weight. A team's key is taught only as its answer, and so shows no talk."""
        taught = []
        for spec, moment, weight in moments:
            opens_round = moment.round_start == len(moment.turns)  # or else its keys were taught when it opened
            if not (self.key_weight and weight >= LEAST_WEIGHT and opens_round and spec.goes_on(moment)):
                continue
            if game.twin or is_answering(game, moment):
                taught.append((spec, moment, self.key_weight * weight))
        by_moment = readings_of(game, [(moment, spec.players) for spec, moment, _ in taught])
        for (_, moment, weight), readings in zip(taught, by_moment, strict=True):
            for reading in readings:
                if not reading.reader.is_trained:
                    continue
                play.measures["listener/overflow_rate"].append(not reading.fits)
                if reading.fits:
                    turn = Turn(reading.key, tokens=Tokens.dictated(*reading.ids), seat=reading.seat)
                    episode = replace(moment, turns=(*moment.turns, turn), weight=1)
                    play.supervised.append(ScoredTurns(episode, [len(moment.turns)], weight, "key"))


def _softmax(group: Group) -> list[float]:
    highest = max(group.rewards)
    odds = [sample.episode.weight * math.exp(sample.reward - highest) for sample in group.samples]
    return [value / sum(odds) for value in odds]
