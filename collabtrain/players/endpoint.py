"""A player behind an OpenAI-compatible endpoint."""

import asyncio
import functools
import logging
import os
import re
import threading
from collections.abc import Coroutine, Sequence
from dataclasses import asdict
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import httpx2
import openai

from collabtrain.episode import Turn
from collabtrain.errors import UsageError, first_line
from collabtrain.game import Chat
from collabtrain.players import Failure, Player, Request, Sampling, split_thinking

LOST = Failure("endpoint", lost=True)
FILTERED = Failure("content filter", lost=True)
OUTAGE = 32  # requests lost in a row before we stop the job
# Only a full context is the player's own doing. A 400 may also call a stop word, a name or a URL too long.
_CONTEXT_FULL = re.compile(
    r"context.(length|window|size|limit)|max(imum)?.model.len|\b(prompt|input|conversation) is too long"
    r"|too many (input|prompt) tokens|too many tokens.*\bprompt|input token count.*exceeds|`inputs` (tokens|must have)",
    re.IGNORECASE,
)
# Servers have many words for a reply that ended well, so those for one that did not are listed.
_FILTER_REASONS = re.compile("filter|safety|recitation|guardrail|prohibited|blocklist", re.IGNORECASE)
_FAULT_REASONS = re.compile("error|abort|cancel|timeout|insufficient", re.IGNORECASE)

T = TypeVar("T")
logger = logging.getLogger(__name__)


class _Filtered(ValueError):
    """The server's filter withheld a reply, so its text is not the model's."""


class _Deadline(openai.DefaultAsyncHttpxClient):
    """HTTPX times each read, which a server that drips bytes never runs out. This times the whole request."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        options["stream"] = False  # so that the body is read here
        try:
            async with asyncio.timeout(self._seconds):
                return await super().send(request, **options)
        except TimeoutError as error:
            raise httpx2.ReadTimeout("no whole answer in time", request=request) from error


class Endpoint(Player):
    """A model behind a server. The client retries 429s, 5xx, time-outs and broken connections with back-off.

    Args:
        model: The server's name for it.
        base_url: Such as `http://localhost:8000/v1`. The key comes from the environment.
        sampling: How it replies.
        concurrency: The most requests in flight.
        timeout: Seconds for one try at a request, from connecting to the last byte of the answer.
        retries: Further tries before the reply counts as lost. They honour `Retry-After`.
        reasoning_effort: Passed to the server.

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
    ) -> None:
        if concurrency < 1 or not timeout > 0 or retries < 0:
            raise UsageError("concurrency and timeout must be above 0, and retries 0 or more.")
        host = _host(base_url)
        host_key = "OPENAI_API_KEY_" + re.sub(r"\W", "_", host).upper()
        self._key = (os.environ.get(host_key) or os.environ.get("OPENAI_API_KEY") or "").strip()
        self._client = openai.AsyncOpenAI(
            base_url=base_url,
            api_key=self._key or "none",
            timeout=timeout,
            max_retries=retries,
            http_client=_Deadline(timeout),
        )
        self.name = f"openai:{model}@{base_url}"
        self.model = model
        self.sampling = sampling
        self.concurrency = concurrency
        self.reasoning_effort = reasoning_effort
        self._refused: set[str] = set()
        self._lost: set[int] = set()  # a hash of each request that has been lost
        self._lost_in_a_row = 0
        _wait_for(self._greet())

    @classmethod
    def from_name(cls, name: str, sampling: Sampling, **options: Any) -> Self:
        """From `MODEL@BASE_URL`."""
        parts = re.fullmatch(r"(.+?)@(https?://.+)", name)
        if not parts:
            raise UsageError(
                "Spell an endpoint as openai:MODEL@BASE_URL, such as openai:qwen@http://localhost:8000/v1."
            )
        return cls(parts[1], parts[2], sampling, **options)

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "sampling": asdict(self.sampling),
            "reasoning_effort": self.reasoning_effort,
            "refused_parameters": sorted(self._refused),
        }

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        return _wait_for(self._reply_to_all(requests))

    async def _reply_to_all(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        places = asyncio.Semaphore(self.concurrency)

        async def in_turn(request: Request) -> Turn | Failure:
            async with places:
                return await self._reply(request)

        pending = [asyncio.create_task(in_turn(request)) for request in requests]
        try:
            return await asyncio.gather(*pending)
        finally:
            for task in pending:
                task.cancel()

    async def _greet(self) -> None:
        """One small request, which fails early if the endpoint is wrong and learns which parameters it refuses."""
        client = self._client.with_options(max_retries=min(3, self._client.max_retries))
        try:
            await self._complete(client, [{"role": "user", "content": "Say hi."}], 16, seed=0)
        except (openai.OpenAIError, ValueError) as error:
            if isinstance(error, openai.BadRequestError) and "output limit" in str(error):
                return  # a reasoning model that used up the 16 tokens; all else is in order
            if isinstance(error, openai.BadRequestError) and (parameter := self._parameter_in(error)):
                self._refused.add(parameter)
                return await self._greet()
            raise self._unusable(error) from None

    def _parameter_in(self, error: Exception) -> str | None:
        return next(
            (
                name
                for name in ("max_tokens", "temperature", "seed")
                if name in str(error) and name not in self._refused
            ),
            None,
        )

    async def _complete(self, client: openai.AsyncOpenAI, chat: Chat, budget: int, seed: int) -> Turn:
        options: dict[str, Any] = {
            "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": budget,
            "temperature": self.sampling.temperature,
            "seed": seed % 2**31,
            "reasoning_effort": self.reasoning_effort,
        }
        options = {name: value for name, value in options.items() if name not in self._refused and value is not None}
        response = await client.chat.completions.create(model=self.model, messages=chat, **options)  # type: ignore[arg-type]
        choice = (getattr(response, "choices", None) or [None])[0]
        reason = str(getattr(choice, "finish_reason", None))
        if _FILTER_REASONS.search(reason):
            raise _Filtered(f"its finish_reason is {reason}")
        if _FAULT_REASONS.search(reason):
            raise ValueError(f"its finish_reason is {reason}")
        if choice is None or choice.message is None or not isinstance(choice.message.content, str | None):
            raise ValueError("the answer is not a chat completion")
        thinking, text = split_thinking(choice.message.content or "")
        reasoning = getattr(choice.message, "reasoning_content", None) or getattr(choice.message, "reasoning", None)
        used = [getattr(response.usage, name, None) or 0 for name in ("prompt_tokens", "completion_tokens")]
        return Turn(text, str(reasoning or thinking), reason == "length", used[0], used[1])

    async def _reply(self, request: Request) -> Turn | Failure:
        budget = self.sampling.message_budget(request) + self.sampling.thinking_budget(request)
        try:
            turn = await self._complete(self._client, request.chat, budget, request.seed)
        except (openai.OpenAIError, ValueError) as error:
            if isinstance(error, openai.BadRequestError) and _CONTEXT_FULL.search(str(error)):
                return Failure("truncated")
            # Those that always fail come together when they are asked again, and that is no sign of an outage.
            if (identity := hash((request.seed, str(request.chat)))) not in self._lost:
                self._lost.add(identity)
                self._lost_in_a_row += 1
            if self._lost_in_a_row >= OUTAGE or isinstance(error, openai.AuthenticationError):
                raise self._unusable(error, " Then run the same command to go on.") from None
            logger.warning("A reply was lost to %s: %s", self.name, ascii(self._cause(error)))
            return FILTERED if isinstance(error, _Filtered) else LOST
        self._lost_in_a_row = 0
        return turn

    def _cause(self, error: Exception) -> str:
        cause = first_line(error)
        return (cause.replace(self._key, "[key]") if self._key else cause)[:300].rstrip(".")

    def _unusable(self, error: Exception, then: str = "") -> UsageError:
        if isinstance(error, openai.AuthenticationError):  # its text often quotes part of the key
            return UsageError(f"{self.name} refused the key. Set OPENAI_API_KEY.{then}")
        fix = "that the server is running" if isinstance(error, openai.APIConnectionError) else "the model's name"
        return UsageError(f"Cannot use {self.name}: {self._cause(error)}. Check the URL and {fix}.{then}")


@functools.cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """On a thread of its own, since a notebook's has a loop already. As a daemon, it never delays an exit."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="endpoints", daemon=True).start()
    return loop


def _wait_for(work: Coroutine[None, None, T]) -> T:
    """Ctrl-C cancels the requests in flight."""
    future = asyncio.run_coroutine_threadsafe(work, _event_loop())
    try:
        return future.result()
    finally:
        future.cancel()


def _host(base_url: str) -> str:
    try:
        url = urlsplit(base_url)
        plain = url.hostname and (url.port or 1) and not (url.username or url.password or url.query)
    except ValueError:
        plain = False
    if not plain:  # the URL is stored with the results, so it must hold no secret
        raise UsageError(
            "An endpoint's URL must be like http://host:8000/v1, with no login or query. Put a key in OPENAI_API_KEY."
        )
    return str(url.hostname)
