"""A player behind an OpenAI-compatible endpoint."""

import asyncio
import functools
import json
import logging
import re
import threading
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self, TypeVar

import httpx2
import openai

from collabtrain.episode import Turn
from collabtrain.errors import UsageError, first_line
from collabtrain.game import Chat
from collabtrain.players import Failure, Player, Request, Sampling
from collabtrain.players.completions import Filtered, read_completion
from collabtrain.players.keys import key_for

LOST = Failure("endpoint", lost=True)
FILTERED = Failure("content filter", lost=True)
OUTAGE = 32  # requests lost in a row before we stop the job
# Only a full context is the player's own doing. A 400 may also call a stop word, a name or a URL too long.
_CONTEXT_FULL = re.compile(
    r"context.(length|window|size|limit)|max(imum)?.model.len|\b(prompt|input|conversation) is too long"
    r"|too many (input|prompt) tokens|too many tokens.*\bprompt|input token count.*exceeds|`inputs` (tokens|must have)",
    re.IGNORECASE,
)
_REFUSALS = (openai.BadRequestError, openai.UnprocessableEntityError)
_SWITCH = "chat_template_kwargs"  # how vLLM, SGLang and llama.cpp turn thinking on and off
_OPTIONAL = (_SWITCH, "seed", "temperature", "max_tokens")  # what a server may refuse, the least missed first
_NOT_EXTRA = {
    "model": "Name the model in openai:MODEL@BASE_URL.",
    "messages": "Change the wording with --prompts.",
    "max_tokens": "Use --max_new_tokens.",
    "max_completion_tokens": "Use --max_new_tokens.",
    "temperature": "Use --temperature.",
    "seed": "Use --seed.",
    "reasoning_effort": "Use --reasoning_effort.",
    "n": "Use --samples_per_task.",
    "stream": "Replies are read whole.",
}

T = TypeVar("T")
logger = logging.getLogger(__name__)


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
        self.extra_body = _checked_body(extra_body)
        self._key = key_for(base_url)
        self._client = openai.AsyncOpenAI(
            base_url=base_url,
            api_key=self._key.secret or "none",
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
            "refused_parameters": sorted(self._refused - {_SWITCH}),
            "thinking_switch": _SWITCH not in self._refused,
            "extra_body": self.extra_body or None,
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
        """Small requests, which fail early if the endpoint is wrong and learn which parameters it refuses."""
        suspects = []
        while refusal := await self._refusal():
            # Servers word the refusal of an unknown field in any way, so the switch need not be named.
            named = [name for name in _OPTIONAL if name in refusal.response.text] + [_SWITCH]
            suspect = next((name for name in named if name not in self._refused), None)
            if suspect is None:
                raise self._unusable(refusal)
            suspects.append(suspect)
            self._refused.add(suspect)
        for suspect in suspects[:-1]:  # an error that quotes the request names innocent parameters too
            self._refused.remove(suspect)
            if await self._refusal():
                self._refused.add(suspect)

    async def _refusal(self) -> openai.APIStatusError | None:
        client = self._client.with_options(max_retries=min(3, self._client.max_retries))
        try:
            await self._complete(client, [{"role": "user", "content": "Say hi."}], 16, seed=0, thinking=False)
        except _REFUSALS as error:
            # A reasoning model may use up the 16 tokens; all else is then in order.
            return None if "output limit" in error.response.text else error
        except (openai.OpenAIError, ValueError) as error:
            raise self._unusable(error) from None
        return None

    async def _complete(self, client: openai.AsyncOpenAI, chat: Chat, budget: int, seed: int, thinking: bool) -> Turn:
        options: dict[str, Any] = {
            "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": budget,
            "temperature": self.sampling.temperature,
            "seed": seed % 2**31,
            "reasoning_effort": self.reasoning_effort,
        }
        options = {name: value for name, value in options.items() if name not in self._refused and value is not None}
        extra = dict(self.extra_body)
        if _SWITCH not in self._refused:
            thinking = thinking or self.reasoning_effort not in (None, "none")
            extra[_SWITCH] = {"enable_thinking": thinking} | extra.get(_SWITCH, {})
        options |= {"model": self.model, "messages": chat, "extra_body": extra}
        response = await client.chat.completions.with_raw_response.create(**options)
        return read_completion(response.http_response.text)

    async def _reply(self, request: Request) -> Turn | Failure:
        thinking = self.sampling.thinking_budget(request)
        budget = self.sampling.message_budget(request) + thinking
        try:
            turn = await self._complete(self._client, request.chat, budget, request.seed, bool(thinking))
        except (openai.OpenAIError, ValueError) as error:
            if isinstance(error, _REFUSALS) and _CONTEXT_FULL.search(str(error)):
                return Failure("truncated")
            # Those that always fail come together when they are asked again, and that is no sign of an outage.
            if (identity := hash((request.seed, str(request.chat)))) not in self._lost:
                self._lost.add(identity)
                self._lost_in_a_row += 1
            if self._lost_in_a_row >= OUTAGE or isinstance(error, openai.AuthenticationError):
                raise self._unusable(error, " Then run the same command to go on.") from None
            logger.warning("A reply was lost to %s: %s", self.name, ascii(self._cause(error)))
            return FILTERED if isinstance(error, Filtered) else LOST
        self._lost_in_a_row = 0
        return turn

    def _cause(self, error: Exception) -> str:
        cause = first_line(error)
        return (cause.replace(self._key.secret, "[key]") if self._key.secret else cause)[:300].rstrip(".")

    def _unusable(self, error: Exception, then: str = "") -> UsageError:
        if isinstance(error, openai.AuthenticationError):  # its text often quotes part of the key
            return UsageError(f"{self.name} refused the key. Set {self._key.variable}.{then}")
        fix = "that the server is running" if isinstance(error, openai.APIConnectionError) else "the model's name"
        if self.extra_body and isinstance(error, _REFUSALS):
            fix += ", and --extra_body"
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


def _checked_body(extra_body: object) -> dict[str, Any]:
    if extra_body is None:
        return {}
    example = """--extra_body takes a JSON object, such as '{"top_k": 20}'."""
    if not isinstance(extra_body, Mapping):
        raise UsageError(example)
    try:
        body = json.loads(json.dumps(dict(extra_body), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"{first_line(error)}. {example}") from error
    for name, fix in _NOT_EXTRA.items():
        if name in body:
            raise UsageError(f"--extra_body cannot set {name}. {fix}")
    if not isinstance(body.get(_SWITCH, {}), dict):
        raise UsageError(f"""In --extra_body, {_SWITCH} takes an object, such as {{"thinking": false}}.""")
    return body
