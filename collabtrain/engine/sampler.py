"""What draws a model's tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol


@dataclass
class Continuation:
    """A request for tokens. A `Sampler` fills in `ids` and `logprobs`.

    Example:
        ```python
        continuation = Continuation([1, 2], budget=8, temperature=1.0, seed=0, finished=lambda ids: ids[-1] == 2)
        ModelSampler(model).sample([continuation])
        ```
    """

    prompt: list[int]
    """The token ids to go on from."""
    budget: int
    """The most tokens to draw."""
    temperature: float
    """0 takes the likeliest token."""
    seed: int
    """For this continuation's own random stream, so that batching changes nothing."""
    finished: Callable[[list[int]], bool]
    """Whether the ids drawn so far end the message."""
    stop_ids: tuple[int, ...] = ()
    """Tokens that always finish it, for engines that cannot call `finished`."""
    ids: list[int] = field(default_factory=list)
    """The tokens drawn, with the one that finished it."""
    logprobs: list[float] = field(default_factory=list)
    """The log-probability of each of `ids`, after temperature."""


def fill(continuation: Continuation, ids: Sequence[int], logprobs: Sequence[float]) -> None:
    """With what an engine drew, which may go on past the end of the message."""
    for token, logprob in list(zip(ids, logprobs, strict=True)):
        continuation.ids.append(token)
        continuation.logprobs.append(logprob)
        if continuation.finished(continuation.ids):
            return


class Sampler(Protocol):
    """Draws the policy's tokens in training rollouts. Pass one as `CollabTrainer(..., sampler=...)`.

    If it has a method `sync(model)`, that is called before each rollout with the policy's present weights. It serves
    one policy, so it cannot be combined with roles or frozen seats. Validation and tests use `ModelSampler`.

    Example:
        ```python
        from collabtrain import ModelSampler


        class Padded:
            def sync(self, model):
                self.inner = ModelSampler(model, share_prefixes=False)

            def sample(self, continuations):
                self.inner.sample(continuations)
        ```
    """

    def sample(self, continuations: Sequence[Continuation]) -> None:
        """Draws from the plain softmax, as the loss assumes.

        Args:
            continuations: The requests. Each is filled in place until it is finished or its budget is spent.
        """
