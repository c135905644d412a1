"""Listener credit: a message earns the log-probability that its reader then gives to the answer key."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from collabtrain.episode import Episode
from collabtrain.game import Game
from collabtrain.rl.credit import group_advantages
from collabtrain.rl.groups import Group, GroupSpec, Play, ScoredTurns, branches, fork_at, play_on
from collabtrain.rl.readers import Reading, is_answering, readings_of
from collabtrain.rl.rows import Row, to_rows
from collabtrain.rollout import Match, rollout

DAMPING = 0.5  # in nats; keeps a group of near ties from being blown up
LEAST_SHARE = 0.02  # an answer with less of its group's weight is not worth a pass


@dataclass(frozen=True)
class ListenerCredit:
    """The `Credit` of `--credit listener`, for games that have an `answer_key`.

    Every message is sampled several times, and each sample is valued at once, without playing on. Play continues
    from the best. The seats that give the final answer are also taught the key after each sampled message, weighted
    by the softmax of their values. That step is supervised, and shows no message between seats.

    Example:
        ```python
        from collabtrain import ListenerCredit

        credit = ListenerCredit(outcome_weight=2.0)
        ```
    """

    outcome_weight: float = 0.0
    """What the game's own reward counts, beside a value in nats. Above 0, every sample is played on."""
    message_weight: float = 1.0
    """Scales the messages' advantages. 0 leaves only the supervised step."""
    answer_weight: float = 1.0
    """Scales the supervised step. At 1, it weighs as much as a group whose samples all have advantage 1.
    At 0 nothing is supervised, and the final answer earns the game's reward."""
    share_prefixes: bool = True
    """Compute what the readers' prompts share only once."""
    cut_penalty: float = 0.0
    """Is taken from the value of a message that the token limit cut off. Otherwise listing all one knows can pay."""

    def advantages(self, game: Game, groups: Sequence[Group]) -> list[list[float]]:
        """(value - mean) / (deviation + 0.5) for each sample."""
        return [[self.message_weight * value for value in group_advantages(group, DAMPING)] for group in groups]

    def play(self, game: Game, specs: Sequence[GroupSpec], size: int) -> Play:
        play = Play()
        openings = [(spec.start.episode, spec.players) for spec in specs if is_answering(game, spec.start.episode)]
        for readings in readings_of(game, openings, self.share_prefixes):  # as alone, where no message comes first
            play.rows.extend(self._answer_rows(readings, size))
        chains = [(spec, spec.start.episode) for spec in specs]
        while chains:
            moved = zip(chains, self._next_messages(game, chains, size, play), strict=True)
            chains = []
            for (spec, _), episode in moved:
                if spec.start.match(spec.players, spec.seed).speakers(episode):
                    chains.append((spec, episode))
                    continue
                play.episodes.append(replace(episode, id=f"{spec.seed:x}", parent="", fork_turn=-1, weight=1))
                if not episode.lost and not game.twin:
                    play.measures["listener/outcome"].append(spec.start.earned(game, episode))
        return play

    def _next_messages(
        self, game: Game, chains: Sequence[tuple[GroupSpec, Episode]], size: int, play: Play
    ) -> list[Episode]:
        """Adds a group for each chain's next message, and returns the episodes after the best of each."""
        forks = [fork_at(game, spec, moment) for spec, moment in chains]
        answering = [is_answering(game, moment) for _, moment in chains]
        # A final answer has no reader, so only the outcome could tell its samples apart. It must, if no key is taught.
        weights = [self.outcome_weight or float(answers and not self.answer_weight) for answers in answering]
        sizes = [1 if answers and not weight else size for answers, weight in zip(answering, weights, strict=True)]
        by_fork = branches(game, forks, sizes)
        readings = self._readings(game, forks, by_fork)
        paid = [episodes if weight else [] for episodes, weight in zip(by_fork, weights, strict=True)]
        endings = play_on(game, forks, paid)
        best = []
        for (spec, _), fork, episodes, by_branch, weight, ended in zip(
            chains, forks, by_fork, readings, weights, endings, strict=True
        ):
            values = [
                value - self.cut_penalty if _was_cut(episode) else value
                for value, episode in zip(_values(by_branch), episodes, strict=True)
            ]
            samples = []
            for episode, value in zip(ended or episodes, values, strict=True):
                if weight and not episode.lost:
                    value += weight * fork.start.earned(game, episode)
                samples.append(ScoredTurns(episode, [episode.fork_turn], value))
            best.append(episodes[max(range(len(samples)), key=lambda number: samples[number].reward)])
            if any(by_branch):
                play.measures["listener/key_logprob"] += _drawn(episodes, values)
            if len(fork.start.episode.waiting) == 1:  # else the round's last message brings the same answers
                for branch_readings, share in zip(by_branch, _softmax(episodes, values), strict=True):
                    if share >= LEAST_SHARE:
                        play.rows.extend(self._answer_rows(branch_readings, size * share))
            samples = [sample for sample in samples if _is_trained(sample.episode)]
            if samples and (any(by_branch) or weight):
                play.groups.append(Group(spec.start, samples))
                play.episodes.extend(sample.episode for sample in samples)
        return best

    def _readings(
        self, game: Game, forks: Sequence[GroupSpec], by_fork: Sequence[Sequence[Episode]]
    ) -> list[list[list[Reading]]]:
        """By fork and branch. Seats that speak at once are heard together, so the round is finished first."""
        matches = [
            Match(episode, fork.players, fork.seed, turns=episode.fork_turn + len(fork.start.episode.waiting))
            for fork, episodes in zip(forks, by_fork, strict=True)
            for episode in episodes
        ]
        heard = [(episode, match.players) for episode, match in zip(rollout(game, matches), matches, strict=True)]
        readings = iter(readings_of(game, heard, self.share_prefixes))
        return [[next(readings) for _ in episodes] for episodes in by_fork]

    def _answer_rows(self, readings: Sequence[Reading], weight: float) -> list[Row]:
        """With an advantage on every token, the policy gradient is that of the weighted cross-entropy."""
        rows = []
        for reading in readings:
            if reading.is_answer and self.answer_weight:
                rows += to_rows([(reading.tokens, self.answer_weight * weight)], seat=reading.seat)
        return rows


def _values(by_branch: Sequence[Sequence[Reading]]) -> list[float]:
    """A message that leaves nobody to read it is worth as little as the worst that does."""
    values = [sum(sum(reading.tokens.logprobs) for reading in readings) for readings in by_branch]
    worst = min(values)
    return [value if readings else worst for value, readings in zip(values, by_branch, strict=True)]


def _drawn(episodes: Sequence[Episode], values: Sequence[float]) -> list[float]:
    return [value for episode, value in zip(episodes, values, strict=True) for _ in range(episode.weight)]


def _softmax(episodes: Sequence[Episode], values: Sequence[float]) -> list[float]:
    odds = [episode.weight * math.exp(value - max(values)) for episode, value in zip(episodes, values, strict=True)]
    return [value / sum(odds) for value in odds]


def _was_cut(episode: Episode) -> bool:
    return any(turn.cut for turn in episode.turns[episode.fork_turn : episode.fork_turn + 1])


def _is_trained(episode: Episode) -> bool:
    forked = episode.turns[episode.fork_turn : episode.fork_turn + 1]
    return not episode.lost and any(turn.tokens for turn in forked)
