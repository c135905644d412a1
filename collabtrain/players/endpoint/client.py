"""Asking one server for completions, with the parameters that it is found to take."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import openai

from collabtrain.engine.keys import key_for
from collabtrain.episode import Call
from collabtrain.errors import UsageError, first_line
from collabtrain.games.game import Chat
from collabtrain.players import spending
from collabtrain.players.endpoint.completions import has_thought, refusal_of, tokens_in
from collabtrain.players.endpoint.connection import Connection, Stalled

BLANK = "(no message)"  # some servers refuse an empty message
ERRORS = (openai.OpenAIError, ValueError, Stalled)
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


class _Greeting(NamedTuple):
    """What the answer to a small request shows."""

    refusal: openai.APIStatusError | None = None
    thought: bool = False
    is_ollama: bool = False


@dataclass
class Client:
    """Its fields are the arguments of `Endpoint`. `greet` must come before any other request."""

    model: str
    base_url: str
    temperature: float
    timeout: float
    retries: int
    reasoning_effort: str | None
    extra_body: Any

    def __post_init__(self) -> None:
        self.name = f"openai:{self.model}@{self.base_url}"
        self.extra_body = _checked_body(self.extra_body)
        self._key = key_for(self.base_url)
        self._client = openai.AsyncOpenAI(
            base_url=self.base_url,
            api_key=self._key.secret or "none",
            timeout=None,
            max_retries=self.retries,
            http_client=Connection(self.base_url, self._key, self.timeout),
        )
        self._refused: set[str] = set()
        self._takes_switch = True
        self._effort_off: str | None = None  # the `reasoning_effort` that stops thinking, where `_SWITCH` does not
        self._thinks_unasked = False

    def describe(self, thinking: bool) -> dict[str, Any]:
        description: dict[str, Any] = {
            "reasoning_effort": self._effort(thinking),
            "refused_parameters": sorted(self._refused - {_SWITCH}),
            "thinking_switch": self._takes_switch and _SWITCH not in self._refused,
            "extra_body": self.extra_body or None,
        }
        if self._thinks_unasked:
            description["thinks_unasked"] = True
        return description

    @property
    def always_thinks(self) -> bool:
        """Whether the model thinks even without a budget for it."""
        return self._has_effort or self._thinks_unasked

    async def greet(self) -> None:
        """Small requests, which fail early if the endpoint is wrong and learn what it takes."""
        suspects = []
        while refusal := (greeting := await self._say_hi()).refusal:
            # Servers word the refusal of an unknown field in any way, so the switch need not be named.
            named = [name for name in _OPTIONAL if name in refusal.response.text] + [_SWITCH]
            suspect = next((name for name in named if name not in self._refused), None)
            if suspect is None:
                raise self.unusable(refusal)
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
        chat = [{"role": "user", "content": "Say hi."}]
        try:
            body = await self.complete(chat, 16, seed=0, thinking=False, retries=min(3, self.retries))
            return _Greeting(thought=has_thought(body), is_ollama="fp_ollama" in body)
        except ERRORS as error:
            if refusal_of(error) == "output limit":  # it thought for all 16 tokens, and all else is in order
                return _Greeting(thought=True)
            if isinstance(error, _REFUSALS) and refusal_of(error) != "payment":
                return _Greeting(refusal=error)
            raise self.unusable(error) from None

    @property
    def _has_effort(self) -> bool:
        return self.reasoning_effort not in (None, "none")

    def _effort(self, thinking: bool) -> str | None:
        return self.reasoning_effort or (None if thinking else self._effort_off)

    async def complete(
        self, chat: Chat, budget: int, seed: int, thinking: bool, retries: int | None = None, call: Call | None = None
    ) -> str:
        """The body of the answer. A program's `call` overrides the job's settings, such as the temperature."""
        options: dict[str, Any] = {
            "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": budget,
            "temperature": self.temperature,
            "seed": seed % 2**31,
            "reasoning_effort": self._effort(thinking),
        }
        options = {name: value for name, value in options.items() if name not in self._refused and value is not None}
        extra = self.extra_body | self._fields_of(call)
        if _SWITCH not in self._refused:
            extra[_SWITCH] = {"enable_thinking": thinking or self._has_effort} | extra.get(_SWITCH, {})
        options |= {"model": self.model, "messages": list(map(_never_blank, chat)), "extra_body": extra}
        client = self._client if retries is None else self._client.with_options(max_retries=retries)
        response = await client.chat.completions.with_raw_response.create(**options)
        spending.count(*tokens_in(response.http_response.text))
        return response.http_response.text

    def _fields_of(self, call: Call | None) -> dict[str, Any]:
        fields = json.loads(call.options) if call and call.options else {}
        if call and call.tools:
            fields["tools"] = json.loads(call.tools)
        return {name: value for name, value in fields.items() if name not in self._refused}

    def refused_field(self, call: Call | None, error: Exception) -> str | None:
        """Which of a program's parameters the server refuses, if the error says so."""
        if refusal_of(error) == "tools" and call and call.tools:
            return "tools"
        if refusal_of(error) or not isinstance(error, _REFUSALS):
            return None
        return next((name for name in self._fields_of(call) if name != "tools" and name in error.response.text), None)

    def cause(self, error: Exception) -> str:
        cause = first_line(error)
        return (cause.replace(self._key.secret, "[key]") if self._key.secret else cause)[:300].rstrip(".")

    def unusable(self, error: Exception, then: str = "") -> UsageError:
        if refusal_of(error) == "key":  # its text often quotes part of the key
            cause = "refused the key" if self._key.secret else "refused the key, as none is set for it"
            return UsageError(f"{self.name} {cause}. Set {self._key.variable}.{then}")
        return UsageError(f"Cannot use {self.name}: {self.cause(error)}. {self._fix(error)}.{then}")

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


def _never_blank(message: dict[str, str]) -> dict[str, str]:
    return message if message["content"].strip() or "tool_calls" in message else message | {"content": BLANK}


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
