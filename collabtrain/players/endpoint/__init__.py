"""A player behind an OpenAI-compatible endpoint: its token budgets, and what it does when a reply is lost."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from collabtrain.episode import Turn
from collabtrain.errors import UsageError
from collabtrain.players import CONTEXT_FULL, Failure, Player, Request, Sampling
from collabtrain.players.endpoint.client import ERRORS, Client
from collabtrain.players.endpoint.completions import read_completion, refusal_of
from collabtrain.players.endpoint.connection import Stalled
from collabtrain.players.limits import cut_to, most_tokens
from collabtrain.players.waiting import map_concurrently, wait_for

LOST = Failure("endpoint", lost=True)
TIMED_OUT = Failure("endpoint", lost=True, final=True)
FILTERED = Failure("content filter", lost=True)
OUTAGE = 32  # requests lost in a row before we stop the job
STALL = 3  # time-outs, one after another with no answer to any request between, before we stop the job
REASONING_TOKENS = 4096  # in an evaluation, for a model that thinks and was given no budget for it

logger = logging.getLogger(__name__)


class Endpoint(Player):
    """A model behind a server. The client retries 429s, 5xx and broken connections with back-off.

    Args:
        model: The server's name for it.
        base_url: Such as `http://localhost:8000/v1`. The key comes from the environment.
        sampling: How it replies.
        concurrency: The most requests in flight.
        timeout: Seconds for one try at a request, from connecting to the last byte of the answer.
        retries: Further tries before the reply counts as lost. They honour `Retry-After`. A time-out gets one.
        reasoning_effort: Passed to the server.
        extra_body: Further fields of each request, such as `{"top_k": 20}`. They are stored with the results.

    Example:
        >>> Endpoint("qwen", "http://localhost:8000/v1", Sampling(), concurrency=4)  # doctest: +SKIP
    """

    def __init__(
        self,
        model: str,
        base_url: str,
        sampling: Sampling,
        concurrency: int = 16,
        timeout: float = 300.0,
        retries: int = 6,
        reasoning_effort: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        if concurrency < 1 or not timeout > 0 or retries < 0:
            raise UsageError("concurrency and timeout must be above 0, and retries 0 or more.")
        self.sampling = sampling
        self.concurrency = concurrency
        self._client = Client(model, base_url, sampling.temperature, timeout, retries, reasoning_effort, extra_body)
        self.name = self._client.name
        self._lost: set[int] = set()  # a hash of each request that has been lost
        self._lost_in_a_row = 0
        self._answers = 0
        self._stalls = 0
        wait_for(self._client.greet(), "endpoints")

    def describe(self) -> dict[str, Any]:
        thinking = all(self.sampling.thinking_tokens)
        return {"name": self.name, "sampling": asdict(self.sampling), **self._client.describe(thinking)}

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        return wait_for(map_concurrently(self._reply, requests, self.concurrency), "endpoints")

    async def _reply(self, request: Request) -> Turn | Failure:
        thinking = self.sampling.thinking_budget(request)
        least = self.sampling.message_budget(request) + thinking
        if request.evaluated and self._client.always_thinks:
            thinking = thinking or REASONING_TOKENS
        limit = most_tokens(self, self.sampling, request)
        budget = limit + thinking
        reply = await self._reply_within(request, budget)
        while reply == CONTEXT_FULL and budget > least:  # servers count the budget towards the context
            budget = max(least, budget // 2)
            reply = await self._reply_within(request, budget)
        if request.evaluated and thinking and isinstance(reply, Turn):
            return cut_to(reply, limit)  # a server has one budget for thinking and message
        return reply

    async def _reply_within(self, request: Request, budget: int, is_last_try: bool = False) -> Turn | Failure:
        thinking = bool(self.sampling.thinking_budget(request))
        answers, stalls = self._answers, self._stalls
        call = request.call
        chat = call.messages if call else request.chat  # the server is sent the format itself, and no instruction
        try:
            body = await self._client.complete(chat, budget, request.seed, thinking, call=call)
            turn = read_completion(body, bool(call and call.tools))
        except Stalled as error:
            if self._answers == answers:  # requests that wait side by side count as one
                self._stalls = max(self._stalls, stalls + 1)
            if is_last_try or not self._client.retries or self._stalls >= STALL:
                return self._lose(request, error)
            return await self._reply_within(request, budget, is_last_try=True)
        except ERRORS as error:
            if refusal_of(error) == "context":
                return CONTEXT_FULL
            if field := self._client.refused_field(call, error):
                cause = self._client.cause(error)
                fix = "Change the call, or the server's settings."
                raise UsageError(f"{self.name} refuses the program's {field}: {cause}. {fix}") from None
            if refusal_of(error) != "output limit":
                return self._lose(request, error)
            turn = Turn("", cut=True, output_tokens=budget)
        self._answers += 1
        self._lost_in_a_row = self._stalls = 0
        return turn

    def _lose(self, request: Request, error: Exception) -> Failure:
        """Stops the job if the next request would fare no better."""
        # Those that always fail come together when they are asked again, and that is no sign of an outage.
        if (identity := hash((request.seed, str(request.chat)))) not in self._lost:
            self._lost.add(identity)
            self._lost_in_a_row += 1
        refusal = refusal_of(error)
        if self._lost_in_a_row >= OUTAGE or self._stalls >= STALL or refusal in ("key", "payment"):
            self._lost_in_a_row = self._stalls = 0  # a notebook may go on with this player
            raise self._client.unusable(error, " Then run the same command to go on.") from None
        logger.warning("A reply was lost to %s: %s", self.name, ascii(self._client.cause(error)))
        if isinstance(error, Stalled):
            return TIMED_OUT
        return FILTERED if refusal == "filter" else LOST
