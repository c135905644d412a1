"""A player behind an OpenAI-compatible endpoint."""

import asyncio
import functools
import json
import logging
import re
import threading
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, Self, TypeVar

import openai

from collabtrain.engine.keys import key_for
from collabtrain.episode import Turn
from collabtrain.errors import UsageError, first_line
from collabtrain.games.game import Chat
from collabtrain.players import CONTEXT_FULL, Failure, Player, Request, Sampling
from collabtrain.players.completions import has_thought, read_completion
from collabtrain.players.connection import Connection, Stalled
from collabtrain.players.limits import most_tokens
from collabtrain.players.refusals import refusal_of

LOST = Failure("endpoint", lost=True)
TIMED_OUT = Failure("endpoint", lost=True, final=True)
FILTERED = Failure("content filter", lost=True)
OUTAGE = 32  # requests lost in a row before we stop the job
STALL = 3  # time-outs, one after another with no answer to any request between, before we stop the job
REASONING_TOKENS = 4096  # in an evaluation, for a model that thinks and was given no budget for it
BLANK = "(no message)"  # some servers refuse an empty message
_ERRORS = (openai.OpenAIError, ValueError, Stalled)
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


class _Greeting(NamedTuple):
    """What the answer to a small request shows."""

    refusal: openai.APIStatusError | None = None
    thought: bool = False
    is_ollama: bool = False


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
        self.extra_body = _checked_body(extra_body)
        self._key = key_for(base_url)
        self._client = openai.AsyncOpenAI(
            base_url=base_url,
            api_key=self._key.secret or "none",
            timeout=None,
            max_retries=retries,
            http_client=Connection(base_url, self._key, timeout),
        )
        self.name = f"openai:{model}@{base_url}"
        self.model = model
        self.sampling = sampling
        self.concurrency = concurrency
        self.reasoning_effort = reasoning_effort
        self._refused: set[str] = set()
        self._lost: set[int] = set()  # a hash of each request that has been lost
        self._lost_in_a_row = 0
        self._answers = 0
        self._stalls = 0
        self._takes_switch = True
        self._effort_off: str | None = None  # the `reasoning_effort` that stops thinking, where `_SWITCH` does not
        self._thinks_unasked = False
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
        description: dict[str, Any] = {
            "name": self.name,
            "sampling": asdict(self.sampling),
            "reasoning_effort": self._effort(all(self.sampling.thinking_tokens)),
            "refused_parameters": sorted(self._refused - {_SWITCH}),
            "thinking_switch": self._takes_switch and _SWITCH not in self._refused,
            "extra_body": self.extra_body or None,
        }
        if self._thinks_unasked:
            description["thinks_unasked"] = True
        return description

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
        """Small requests, which fail early if the endpoint is wrong and learn what it takes."""
        suspects = []
        while refusal := (greeting := await self._say_hi()).refusal:
            # Servers word the refusal of an unknown field in any way, so the switch need not be named.
            named = [name for name in _OPTIONAL if name in refusal.response.text] + [_SWITCH]
            suspect = next((name for name in named if name not in self._refused), None)
            if suspect is None:
                raise self._unusable(refusal)
            suspects.append(suspect)
            self._refused.add(suspect)
        for suspect in suspects[:-1]:  # an error that quotes the request names innocent parameters too
            self._refused.remove(suspect)
            if (await self._say_hi()).refusal:
                self._refused.add(suspect)
        await self._find_off_switch(greeting)

    async def _find_off_switch(self, greeting: _Greeting) -> None:
        """Ollama, among others, accepts `_SWITCH` and ignores it. Its own is `reasoning_effort`."""
        asked = self._has_effort or self.extra_body.get(_SWITCH, {}).get("enable_thinking")
        asked = asked or self.extra_body.keys() & {"reasoning", "thinking"}
        unasked = greeting.thought and not asked
        self._takes_switch = not (greeting.is_ollama or unasked)
        if self._takes_switch or asked:
            return
        self._effort_off = "none"
        again = await self._say_hi()
        if again.refusal or again.thought:
            self._effort_off = None
            self._thinks_unasked = greeting.thought

    async def _say_hi(self) -> _Greeting:
        client = self._client.with_options(max_retries=min(3, self._client.max_retries))
        try:
            body = await self._complete(client, [{"role": "user", "content": "Say hi."}], 16, seed=0, thinking=False)
            return _Greeting(thought=has_thought(body), is_ollama="fp_ollama" in body)
        except _ERRORS as error:
            if refusal_of(error) == "output limit":  # it thought for all 16 tokens, and all else is in order
                return _Greeting(thought=True)
            if isinstance(error, _REFUSALS) and refusal_of(error) != "payment":
                return _Greeting(refusal=error)
            raise self._unusable(error) from None

    @property
    def _has_effort(self) -> bool:
        return self.reasoning_effort not in (None, "none")

    def _effort(self, thinking: bool) -> str | None:
        return self.reasoning_effort or (None if thinking else self._effort_off)

    async def _complete(self, client: openai.AsyncOpenAI, chat: Chat, budget: int, seed: int, thinking: bool) -> str:
        options: dict[str, Any] = {
            "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": budget,
            "temperature": self.sampling.temperature,
            "seed": seed % 2**31,
            "reasoning_effort": self._effort(thinking),
        }
        options = {name: value for name, value in options.items() if name not in self._refused and value is not None}
        extra = dict(self.extra_body)
        if _SWITCH not in self._refused:
            extra[_SWITCH] = {"enable_thinking": thinking or self._has_effort} | extra.get(_SWITCH, {})
        options |= {"model": self.model, "messages": list(map(_never_blank, chat)), "extra_body": extra}
        response = await client.chat.completions.with_raw_response.create(**options)
        return response.http_response.text

    async def _reply(self, request: Request) -> Turn | Failure:
        thinking = self.sampling.thinking_budget(request)
        least = self.sampling.message_budget(request) + thinking
        if request.evaluated and (self._has_effort or self._thinks_unasked):
            thinking = thinking or REASONING_TOKENS
        limit = most_tokens(self, self.sampling, request)
        budget = limit + thinking
        reply = await self._reply_within(request, budget)
        while reply == CONTEXT_FULL and budget > least:  # servers count the budget towards the context
            budget = max(least, budget // 2)
            reply = await self._reply_within(request, budget)
        if request.evaluated and thinking and isinstance(reply, Turn):
            return _cut_to(reply, limit)
        return reply

    async def _reply_within(self, request: Request, budget: int, is_last_try: bool = False) -> Turn | Failure:
        thinking = bool(self.sampling.thinking_budget(request))
        answers, stalls = self._answers, self._stalls
        try:
            turn = read_completion(await self._complete(self._client, request.chat, budget, request.seed, thinking))
        except Stalled as error:
            if self._answers == answers:  # requests that wait side by side count as one
                self._stalls = max(self._stalls, stalls + 1)
            if is_last_try or not self._client.max_retries or self._stalls >= STALL:
                return self._lose(request, error)
            return await self._reply_within(request, budget, is_last_try=True)
        except _ERRORS as error:
            if refusal_of(error) == "context":
                return CONTEXT_FULL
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
            raise self._unusable(error, " Then run the same command to go on.") from None
        logger.warning("A reply was lost to %s: %s", self.name, ascii(self._cause(error)))
        if isinstance(error, Stalled):
            return TIMED_OUT
        return FILTERED if refusal == "filter" else LOST

    def _cause(self, error: Exception) -> str:
        cause = first_line(error)
        return (cause.replace(self._key.secret, "[key]") if self._key.secret else cause)[:300].rstrip(".")

    def _unusable(self, error: Exception, then: str = "") -> UsageError:
        if refusal_of(error) == "key":  # its text often quotes part of the key
            cause = "refused the key" if self._key.secret else "refused the key, as none is set for it"
            return UsageError(f"{self.name} {cause}. Set {self._key.variable}.{then}")
        return UsageError(f"Cannot use {self.name}: {self._cause(error)}. {self._fix(error)}.{then}")

    def _fix(self, error: Exception) -> str:
        if refusal_of(error) == "payment":
            return "The account is out of credit: add some"
        if refusal_of(error) == "filter":
            return "Its content filter blocks these prompts: loosen it, or use another deployment"
        if isinstance(error, Stalled):
            return "Check the server. If it is only slow, raise --timeout or lower --concurrency"
        if isinstance(error, openai.APIConnectionError):
            return "Check the URL and that the server is running"
        if isinstance(error, openai.PermissionDeniedError):
            return f"Check the model's name and the key in {self._key.variable}"
        if isinstance(error, openai.APIStatusError) and error.response.has_redirect_location:
            target = error.response.headers["Location"].partition("?")[0][:200]
            return f"It redirects to another server, {target!a}. If you trust that one, name it in the URL"
        if self.extra_body and isinstance(error, _REFUSALS):
            return "Check the URL and the model's name, and --extra_body"
        return "Check the URL and the model's name"


def _cut_to(turn: Turn, limit: int) -> Turn:
    """A server has one budget for thinking and message. Without its tokenizer, a word or mark is a token."""
    ends = [piece.end() for piece in re.finditer(r"[\w']+|[^\w\s]+", turn.text)]
    return replace(turn, text=turn.text[: ends[limit - 1]], cut=True) if len(ends) > limit else turn


def _never_blank(message: dict[str, str]) -> dict[str, str]:
    return message if message["content"].strip() else message | {"content": BLANK}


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
