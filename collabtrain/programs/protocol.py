"""The Chat Completions API, from the server's side."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import httpx2

from collabtrain.episode import Call, Turn
from collabtrain.errors import UsageError
from collabtrain.programs.formats import Format

MAX_CHOICES = 128
_READ = ("model", "messages", "tools", "stop", "max_tokens", "max_completion_tokens", "n", "stream", "stream_options")
_FORMATS = ("response_format", "tool_choice")
# An endpoint gets these. A local model samples as the job says, since training must sample and tests are greedy.
_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty")
# No reply depends on these. The job derives every reply's seed from its own.
_LABELS = ("user", "metadata", "safety_identifier", "prompt_cache_key", "store", "service_tier", "seed")
# Parameters that are honoured with these values, and no others.
_ONLY: dict[str, tuple[object, ...]] = {"parallel_tool_calls": (True, False), "logprobs": (False,)}
_INSTEAD = {"reasoning_effort": " Leave it out: the job sets it, with --thinking_tokens."}


class Order(NamedTuple):
    """A request: the call that a player answers, and how the replies go back."""

    call: Call
    format: Format
    choices: int
    stream: bool
    stream_usage: bool
    one_tool_call: bool


def read_order(request: httpx2.Request) -> Order:
    """Raises a `UsageError` that names whatever cannot be honoured."""
    if request.method != "POST" or not request.url.path.endswith("/chat/completions"):
        raise UsageError(f"The program called {request.url.path}, but its client has only chat.completions.create.")
    body = {name: value for name, value in json.loads(request.content).items() if value is not None}
    for name, value in body.items():
        if name not in (*_READ, *_FORMATS, *_SAMPLING, *_LABELS) and value not in _ONLY.get(name, ()):
            raise _refusal(name, value, _INSTEAD.get(name, ""))
        if name in _SAMPLING and type(value) not in (int, float):
            raise _refusal(name, value, " It must be a number.")
    if not isinstance(body.get("model"), str) or not body["model"]:
        raise _refusal("model", body.get("model"), " It must name the agent.")
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise _refusal("messages", body.get("messages"), " It must be a list of one or more.")
    limits = [_count(body, name, 1 << 30) for name in ("max_tokens", "max_completion_tokens") if name in body]
    messages, tools = list(map(_message, body["messages"])), _tools(body)
    wanted = Format(_schema(body), _required_tools(body))
    limit = min(limits, default=None)
    call = Call(body["model"], messages, tools, _stop(body), limit, _options(body, wanted), wanted.instruction)
    stream_usage = bool(body.get("stream_options", {}).get("include_usage"))
    one_tool_call = body.get("parallel_tool_calls") is False
    return Order(call, wanted, _count(body, "n", MAX_CHOICES), bool(body.get("stream")), stream_usage, one_tool_call)


def _refusal(name: str, value: object, advice: str = "") -> UsageError:
    return UsageError(f"The program passed {name}={value!r:.60}, which cannot be honoured.{advice or ' Leave it out.'}")


def _count(body: Mapping[str, Any], name: str, most: int) -> int:
    count = body.get(name, 1)
    if type(count) is not int or not 1 <= count <= most:
        raise _refusal(name, count, f" It must be a whole number from 1 to {most}.")
    return count


def _stop(body: Mapping[str, Any]) -> tuple[str, ...]:
    stop = body.get("stop", [])
    texts = stop if isinstance(stop, list) else [stop]
    if not all(isinstance(text, str) and text for text in texts):
        raise _refusal("stop", stop, " It must be a text, or a list of them.")
    return tuple(texts)


def _tools(body: Mapping[str, Any]) -> str:
    tools = body.get("tools", [])
    if not isinstance(tools, list) or not all(map(_is_function, tools)):
        raise _refusal("tools", tools, ' Each must be {"type": "function", "function": {"name": ...}}.')
    return json.dumps(tools) if tools and body.get("tool_choice") != "none" else ""


def _required_tools(body: Mapping[str, Any]) -> tuple[str, ...]:
    choice = body.get("tool_choice", "auto")
    offered = tuple(str(tool["function"]["name"]) for tool in body.get("tools", []))
    if choice in ("auto", "none"):
        return ()
    if choice == "required" and offered:
        return offered
    if _is_function(choice) and choice["function"]["name"] in offered:
        return (choice["function"]["name"],)
    raise _refusal("tool_choice", choice, ' Give tools, and "auto", "none", "required" or one of those functions.')


def _schema(body: Mapping[str, Any]) -> dict[str, Any] | None:
    match body.get("response_format"):
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
    advice = ' Its type must be "text", "json_object", or "json_schema" with a schema.'
    raise _refusal("response_format", body["response_format"], advice)


def _options(body: Mapping[str, Any], wanted: Format) -> str:
    options = {name: body[name] for name in _SAMPLING if name in body}
    if wanted.schema is not None:
        options["response_format"] = body["response_format"]
    if wanted.tools:
        options["tool_choice"] = body["tool_choice"]
    return json.dumps(options) if options else ""


def _is_function(tool: Any) -> bool:
    return isinstance(tool, dict) and isinstance(tool.get("function"), dict) and "name" in tool["function"]


def _message(given: Any) -> dict[str, Any]:
    """With its content as one text, and without the empty keys that a reply has when it is sent back."""
    role = given.get("role") if isinstance(given, dict) else None
    if role not in ("system", "developer", "user", "assistant", "tool"):
        raise _refusal("messages", given, " Each needs the role system, developer, user, assistant or tool.")
    content = given.get("content") or ""
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        content = "\n".join(part.get("text", "") for part in content)
    if not isinstance(content, str):
        raise _refusal("content", content, " Messages hold only text.")
    message = {"role": "system" if role == "developer" else role, "content": content}
    message |= {key: given[key] for key in ("name", "tool_call_id") if given.get(key)}
    if calls := given.get("tool_calls"):
        if not isinstance(calls, list) or not all(map(_is_function, calls)):
            raise _refusal("tool_calls", calls, " Send them back as they came.")
        functions = [(call.get("id", ""), call["function"]) for call in calls]
        message["tool_calls"] = [_tool_call(key, each["name"], each.get("arguments", "{}")) for key, each in functions]
    return message


def _tool_call(identifier: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def response_to(order: Order, turns: Sequence[Turn]) -> httpx2.Response:
    """A stream has each reply in one piece, since it is sampled whole."""
    read, written = turns[0].input_tokens, sum(turn.output_tokens for turn in turns)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {"id": "chatcmpl-collabtrain", "created": 0, "model": order.call.agent}
    if not order.stream:
        choices = [
            {"index": index, "message": _reply(turn), "finish_reason": _finish_reason(turn)}
            for index, turn in enumerate(turns)
        ]
        return _response(
            "application/json", json.dumps(head | {"object": "chat.completion", "choices": choices, "usage": usage})
        )
    chunks: list[dict[str, Any]] = []
    for index, turn in enumerate(turns):
        delta = _reply(turn)
        for number, call in enumerate(delta.get("tool_calls", [])):
            call["index"] = number
        chunks.append({"choices": [{"index": index, "delta": delta, "finish_reason": None}]})
        chunks.append({"choices": [{"index": index, "delta": {}, "finish_reason": _finish_reason(turn)}]})
    if order.stream_usage:
        chunks.append({"choices": [], "usage": usage})
    events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return _response("text/event-stream", "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]))


def _response(kind: str, body: str) -> httpx2.Response:
    return httpx2.Response(200, headers={"Content-Type": kind}, content=body)


def _reply(turn: Turn) -> dict[str, Any]:
    """Thinking stays private, as in every game."""
    if not turn.tool_calls:
        return {"role": "assistant", "content": turn.text}
    calls = [_tool_call(call.id, call.name, call.arguments) for call in turn.tool_calls]
    return {"role": "assistant", "content": turn.text or None, "tool_calls": calls}


def _finish_reason(turn: Turn) -> str:
    if turn.cut:
        return "length"
    return "tool_calls" if turn.tool_calls else "stop"
