"""Twin credit: a message is worth how well it stands in for what its speaker knows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from collabtrain.engine.scorer import Scorer
from collabtrain.episode import Turn
from collabtrain.games.game import Game
from collabtrain.rl.audience import Audience, audience_of, blunders
from collabtrain.rl.credit import DAMPING, group_advantages
from collabtrain.rl.quoting import Quoting, whole_news
from collabtrain.rl.twin import Twin
from collabtrain.rl.types import Group, keys_for
from collabtrain.rl.values import Outcome

# In nats.
TOKEN_COST = 0.02
CUT_COST = 1.0  # of a message that is cut off or otherwise invalid
BLUNDER_COST = 5.0  # of a message that the rules punish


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
        imitates = not self.message_weight
        return Quoting(self.quote_weight, imitates, tells_all=imitates and self.quote_weight > 0)

    @property
    def value(self) -> "TwinValue":
        return TwinValue()


class _Question(NamedTuple):
    """What the twin is asked about a group."""

    twin: Twin
    audience: Audience
    key: str
    whole: str | None  # all that the speaker could tell, if that fits in a message
    texts: list[str]

    @classmethod
    def of(cls, game: Game, group: Group, key: str) -> "_Question":
        assert group.spec and group.spec.twin
        audience = audience_of(game, group.spec.origin.episode)
        whole = whole_news(audience, group.spec)
        texts = [sample.messages[0].text for sample in group.samples] + ([whole] if whole else [])
        return cls(group.spec.twin, audience, key, whole, list(dict.fromkeys(texts)))

    def value(self, message: Turn, logprobs: Mapping[str, float | None]) -> float:
        """A text with no log-probability overflowed the twin's context, and is taken to tell least."""
        known = {text: logprob for text, logprob in logprobs.items() if logprob is not None}
        logprob = known.get(message.text, min(known.values(), default=0.0))
        reply = self.twin.model.encoder.reply
        tokens = len(reply(message.text))  # thinking is free
        if self.whole in known:  # nothing tells more, so a message that seems to is flattering the twin
            logprob = known[self.whole] - abs(logprob - known[self.whole])
            tokens = max(0, tokens - len(reply(self.whole)))
        return logprob - TOKEN_COST * tokens - CUT_COST * (not message.valid)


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
        if not keyed:
            return []
        questions = [_Question.of(game, group, key) for group, key in keyed]
        asked = [(question.audience.twin_chat(text), question.key) for question in questions for text in question.texts]
        logprobs = iter(questions[0].twin.logprobs(asked))
        by_group = []
        for (group, key), question in zip(keyed, questions, strict=True):
            by_text = {text: next(logprobs) for text in question.texts}
            for sample in group.sampled.samples:
                if (logprob := by_text[sample.messages[0].text]) is not None:
                    self.measures["twin/key_logprob"] += [logprob] * sample.episode.weight
            values = [question.value(sample.messages[0], by_text) for sample in group.samples]
            punished = blunders(game, [sample.episode for sample in group.samples], key)
            by_group.append([value - BLUNDER_COST * blunder for value, blunder in zip(values, punished, strict=True)])
        return by_group
