"""Listener credit: a message earns the log-probability that its reader then gives to the answer key."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from collabtrain.engine.scorer import Scorer
from collabtrain.games.game import Game
from collabtrain.rl.best_first import BestFirst
from collabtrain.rl.credit import DAMPING, group_advantages
from collabtrain.rl.readers import Reading, is_answering, readings_of, scorer_of
from collabtrain.rl.types import Group
from collabtrain.rl.values import Outcome
from collabtrain.rollout import Match, rollout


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

    def advantages(self, game: Game, groups: Sequence[Group]) -> list[list[float]]:
        """(value - mean) / (deviation + 0.5) for each sample."""
        return [[self.message_weight * value for value in group_advantages(group, DAMPING)] for group in groups]

    @property
    def explore(self) -> BestFirst:
        return BestFirst(self.answer_weight, compare_answers=bool(self.outcome_weight) or not self.answer_weight)

    @property
    def value(self) -> "Listener":
        return Listener(self.outcome_weight)


@dataclass
class Listener:
    """The `Value` of listener credit. A final answer and solo play have no reader, and earn the outcome."""

    outcome_weight: float
    measures: dict[str, list[float]] = field(default_factory=dict)  # of the last call

    def values(self, game: Game, groups: Sequence[Group], scorer: Scorer) -> list[list[float]]:
        self.measures = defaultdict(list)
        weights = [self._weight_of_outcome(game, group) for group in groups]
        outcomes = iter(
            Outcome().values(game, [group for group, weight in zip(groups, weights, strict=True) if weight])
        )
        by_group = self._heard(game, groups, scorer)
        for values, weight in zip(by_group, weights, strict=True):
            earned = next(outcomes) if weight else [0.0] * len(values)
            for number, outcome in enumerate(earned):
                values[number] += weight * outcome
        return by_group

    def _weight_of_outcome(self, game: Game, group: Group) -> float:
        assert group.spec
        if self.outcome_weight:
            return self.outcome_weight
        return 1.0 if game.twin or is_answering(game, group.spec.origin.episode) else 0.0

    def _heard(self, game: Game, groups: Sequence[Group], scorer: Scorer) -> list[list[float]]:
        """The log-probability of the key after each sample. One that no seat can read is worth its group's least."""
        if game.twin:
            return [[0.0] * len(group.samples) for group in groups]
        by_sample = _readings_after(game, groups)
        self.measures["listener/overflow_rate"] = [not each.fits for readings in by_sample for each in readings]
        logprobs = iter(_key_logprobs(by_sample, scorer))
        by_group = []
        for group in groups:
            values = [next(logprobs) for _ in group.samples]
            least = min((value for value in values if value is not None), default=0.0)
            by_group.append([least if value is None else value for value in values])
            for sample, value in zip(group.samples, values, strict=True):
                if value is not None:
                    self.measures["listener/key_logprob"] += [value] * sample.episode.weight
        return by_group


def _readings_after(game: Game, groups: Sequence[Group]) -> list[list[Reading]]:
    """For each sample of each group. Seats that speak at once are heard together, so the round is finished first."""
    matches = []
    for group in groups:
        assert group.spec
        moment = group.spec.origin.episode
        round_end = len(moment.turns) + len(moment.waiting)
        matches += [
            Match(each.episode, group.spec.players, group.spec.origin_seed, round_end) for each in group.samples
        ]
    heard = rollout(game, matches)
    return readings_of(game, [(episode, match.players) for episode, match in zip(heard, matches, strict=True)])


def _key_logprobs(by_sample: Sequence[Sequence[Reading]], policy: Scorer) -> list[float | None]:
    """Summed over a sample's readers. None if it has none, or if it overflows the context of one."""
    by_reader = defaultdict(list)
    for number, readings in enumerate(by_sample):
        if all(reading.fits for reading in readings):
            for reading in readings:
                by_reader[reading.reader.model].append((number, reading.ids))
    totals: dict[int, float] = defaultdict(float)
    for reader, asked in by_reader.items():
        scorer = scorer_of(reader) or policy  # only the policy can sample through an engine that gives no scores
        for (number, _), logprob in zip(asked, scorer.token_id_logprobs([ids for _, ids in asked]), strict=True):
            totals[number] += logprob
    return [totals.get(number) for number in range(len(by_sample))]
