"""A player behind an OpenAI-compatible endpoint."""

import logging
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any, Self
from urllib.parse import urlsplit

import openai

from collabtrain.episode import Turn
from collabtrain.errors import UsageError, first_line
from collabtrain.game import Chat
from collabtrain.players import Failure, Player, Request, Sampling, split_thinking

LOST = Failure("endpoint", lost=True)
OUTAGE = 32  # requests lost in a row before we stop the job
_TOO_LONG = re.compile(r"context.(length|window|size)|maximum.(model.)?length|too (many tokens|long)", re.IGNORECASE)

logger = logging.getLogger(__name__)


class Endpoint(Player):
    """The client retries 429s, 5xx and broken connections with back-off, and honours `Retry-After`."""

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
        own_key = "OPENAI_API_KEY_" + re.sub(r"\W", "_", host).upper()
        self._key = (os.environ.get(own_key) or os.environ.get("OPENAI_API_KEY") or "").strip()
        self._client = openai.OpenAI(
            base_url=base_url, api_key=self._key or "none", timeout=timeout, max_retries=retries
        )
        self.name = f"openai:{model}@{base_url}"
        self.model, self.sampling, self.concurrency, self.reasoning_effort = (
            model,
            sampling,
            concurrency,
            reasoning_effort,
        )
        self._refused: set[str] = set()
        self._lost_in_a_row = 0
        self._greet()

    @classmethod
    def from_name(cls, name: str, sampling: Sampling, **options: Any) -> Self:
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
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            return list(pool.map(self._reply, requests))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _greet(self) -> None:
        """One small request, which fails early if the endpoint is wrong and learns which parameters it refuses."""
        client = self._client.with_options(max_retries=min(3, self._client.max_retries))
        try:
            self._complete(client, [{"role": "user", "content": "Say hi."}], 16, seed=0)
        except (openai.OpenAIError, ValueError) as error:
            if isinstance(error, openai.BadRequestError) and "output limit" in str(error):
                return  # a reasoning model that used up the 16 tokens; all else is in order
            if isinstance(error, openai.BadRequestError) and (parameter := self._parameter_in(error)):
                self._refused.add(parameter)
                return self._greet()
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

    def _complete(self, client: openai.OpenAI, chat: Chat, budget: int, seed: int) -> Turn:
        options: dict[str, Any] = {
            "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": budget,
            "temperature": self.sampling.temperature,
            "seed": seed % 2**31,
            "reasoning_effort": self.reasoning_effort,
        }
        options = {name: value for name, value in options.items() if name not in self._refused and value is not None}
        response = client.chat.completions.create(model=self.model, messages=chat, **options)  # type: ignore[arg-type]
        choice = (getattr(response, "choices", None) or [None])[0]
        if choice is None or choice.message is None or not isinstance(choice.message.content, str | None):
            raise ValueError("the answer is not a chat completion")
        thinking, text = split_thinking(choice.message.content or "")
        reasoning = getattr(choice.message, "reasoning_content", None) or getattr(choice.message, "reasoning", None)
        used = [getattr(response.usage, name, None) or 0 for name in ("prompt_tokens", "completion_tokens")]
        return Turn(text, str(reasoning or thinking), choice.finish_reason == "length", used[0], used[1])

    def _reply(self, request: Request) -> Turn | Failure:
        budget = self.sampling.message_budget(request) + self.sampling.thinking_budget(request)
        try:
            turn = self._complete(self._client, request.chat, budget, request.seed)
        except (openai.OpenAIError, ValueError) as error:
            if isinstance(error, openai.BadRequestError) and _TOO_LONG.search(str(error)):
                return Failure("truncated")
            self._lost_in_a_row += 1
            if self._lost_in_a_row >= OUTAGE or isinstance(error, openai.AuthenticationError):
                raise self._unusable(error, " Then run the same command to go on.") from None
            logger.warning("An episode was lost to %s: %s", self.name, ascii(self._cause(error)))
            return LOST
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
