"""Twin credit: a message is worth how well it stands in for what its speaker knows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from collabtrain.engine.scorer import Scorer
from collabtrain.games.game import Game
from collabtrain.rl.audience import Audience, audience_of
from collabtrain.rl.credit import DAMPING, group_advantages
from collabtrain.rl.quoting import Quoting, whole_news
from collabtrain.rl.types import Group, ScoredTurns, keys_for
from collabtrain.rl.values import Outcome

# In nats.
TOKEN_COST = 0.02
CUT_COST = 1.0  # of a message that is cut off or otherwise invalid
BLUNDER_COST = 5.0  # of a message that the referee takes for an answer, and does not reward


@dataclass(frozen=True)
class TwinCredit:
    """The `Credit` of `--credit twin`.

    A frozen copy of the policy, the twin, is asked to solve the task alone. A message's value is the twin's
    log-probability of the key when the speaker's view is replaced by that message. Quotes of that view compete with
    the samples, and the best of the group takes cross-entropy. So do the final answer and solo play, on the key.

    Example:
        ```python
        from collabtrain import TwinCredit

        credit = TwinCredit(message_weight=1.0)  # GRPO on the samples
        ```
    """

    quote_weight: float = 1.0
    """Scales a quote's loss. At 1, it weighs as much as the key. 0 offers no quotes."""
    message_weight: float = 0.0
    """Above 0, the samples take a policy gradient with this weight, and the best of them is no longer imitated."""

    def advantages(self, game: Game, groups: Sequence[Group]) -> list[list[float]]:
        """(value - mean) / (deviation + 0.5) for each sample. Quotes are no part of the mean."""
        return [[self.message_weight * value for value in group_advantages(group, DAMPING)] for group in groups]

    @property
    def explore(self) -> Quoting:
        return Quoting(self.quote_weight, imitates_samples=not self.message_weight)

    @property
    def value(self) -> "TwinValue":
        return TwinValue()


class _Question(NamedTuple):
    """What the twin is asked about a group."""

    audience: Audience
    key: str
    whole: str | None  # all that the speaker could tell, if that fits in a message


@dataclass
class TwinValue:
    """The `Value` of twin credit. Where no key was found, it is the outcome."""

    measures: dict[str, list[float]] = field(default_factory=dict)  # of the last call

    def values(self, game: Game, groups: Sequence[Group], scorer: Scorer) -> list[list[float]]:
        self.measures = defaultdict(list)
        keys = keys_for(game, [group.spec for group in groups if group.spec])
        self.measures["twin/keyless_rate"] = [key is None for key in keys]
        by_outcome = iter(Outcome().values(game, [group for group, key in zip(groups, keys, strict=True) if not key]))
        by_twin = iter(self._by_twin(game, [(group, key) for group, key in zip(groups, keys, strict=True) if key]))
        return [next(by_twin if key else by_outcome) for key in keys]

    def _by_twin(self, game: Game, keyed: Sequence[tuple[Group, str]]) -> list[list[float]]:
        questions, asked = [], {}
        for number, (group, key) in enumerate(keyed):
            assert group.spec and group.spec.twin
            twin = group.spec.twin
            audience = audience_of(game, group.spec.origin.episode)
            whole = whole_news(audience, group.spec)
            questions.append(_Question(audience, key, whole))
            for text in (*(sample.messages[0].text for sample in group.samples), *filter(None, [whole])):
                asked[number, text] = (audience.twin_chat(text), key)
        logprobs = dict(zip(asked, twin.logprobs(list(asked.values())), strict=True)) if asked else {}

        by_group = []
        for number, ((group, _), question) in enumerate(zip(keyed, questions, strict=True)):
            found = [logprobs[number, sample.messages[0].text] for sample in group.samples]
            ceiling = logprobs[number, question.whole] if question.whole else None
            free = len(twin.model.encoder.reply(question.whole)) if question.whole else 0
            least = min((logprob for logprob in found if logprob is not None), default=0.0)
            values = []
            for sample, logprob in zip(group.samples, found, strict=True):
                if logprob is not None and sample.source == "policy":
                    self.measures["twin/key_logprob"] += [logprob] * sample.episode.weight
                tokens = len(twin.model.encoder.reply(sample.messages[0].text))  # thinking is free
                values.append(_value(sample, least if logprob is None else logprob, ceiling, max(0, tokens - free)))
            by_group.append(values)
        return by_group


def _value(sample: ScoredTurns, logprob: float, ceiling: float | None, tokens: int) -> float:
    (message,) = sample.messages
    if ceiling is not None:  # nothing tells more than the whole view, so a message that seems to is flattering the twin
        logprob = ceiling - abs(logprob - ceiling)
    value = logprob - TOKEN_COST * tokens
    if not message.valid:
        value -= CUT_COST
    rewards = sample.episode.rewards[message.decision :]
    if rewards and rewards[0] <= 0:
        value -= BLUNDER_COST
    return value
