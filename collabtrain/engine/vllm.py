"""Sampling through TRL's vLLM integration, with token ids in and out."""

import math
from collections.abc import Sequence

from transformers import PreTrainedModel
from trl.generation.vllm_generation import VLLMGeneration

from collabtrain import processes
from collabtrain.engine.sampler import Continuation, fill


class VllmSampler:
    """`engine` is a trainer's `vllm_generation`. It draws its own randomness, so seeds have no effect."""

    def __init__(self, engine: VLLMGeneration) -> None:
        self.engine = engine
        # In these modes every process must make every call, with the same settings.
        self.collective = engine.mode == "server" or engine.tensor_parallel_size > 1

    def sync(self, model: PreTrainedModel) -> None:
        self.engine.sync_weights()

    def end_play(self) -> None:
        """Joins the calls of processes that are still playing."""
        while not self._exchange([], finished=True):
            pass

    def sample(self, continuations: Sequence[Continuation]) -> None:
        self._exchange(continuations, finished=False)

    def _exchange(self, continuations: Sequence[Continuation], finished: bool) -> bool:
        wanted = (set(map(_settings, continuations)), finished)
        kinds, all_finished = zip(*(processes.from_all(wanted) if self.collective else [wanted]), strict=True)
        for kind in sorted(set().union(*kinds)):
            self._request([asked for asked in continuations if _settings(asked) == kind], *kind)
        return all(all_finished)

    def _request(
        self, batch: Sequence[Continuation], budget: int, temperature: float, stop_ids: tuple[int, ...]
    ) -> None:
        self.engine.max_completion_length = budget
        self.engine.temperature = temperature
        self.engine.generation_kwargs = {"stop_token_ids": list(stop_ids)}
        # With more than one generation, TRL's server mode would answer a prompt from its neighbour's context.
        _, completions, logprobs, *_ = self.engine.generate(
            [continuation.prompt for continuation in batch], images=None, num_generations=1
        )
        for continuation, ids, scores in zip(batch, completions, logprobs, strict=True):
            # A forced token has none, and is never trained.
            fill(continuation, ids, [math.nan if logprob is None else logprob for logprob, *_ in scores])


def _settings(continuation: Continuation) -> tuple[int, float, tuple[int, ...]]:
    return continuation.budget, continuation.temperature, continuation.stop_ids
