"""Tool calls, as chat templates take them and as models write them."""

import json
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from transformers import PreTrainedTokenizerBase

from collabtrain.episode import ToolCall

_CALL = {"id": "probe0001", "type": "function", "function": {"name": "probe_call", "arguments": {}}}
_PARAMETERS = {"type": "object", "properties": {}}
PROBE_TOOLS = [{"type": "function", "function": {"name": "probe_tool", "description": "", "parameters": _PARAMETERS}}]
PROBE_CHAT: list[dict[str, Any]] = [
    {"role": "user", "content": "probe"},
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "tool_call_id": "probe0001", "content": "probe_result"},
]
PROBE_WORDS = ("probe_tool", "probe_call", "probe_result")  # a template with tools shows them all


def response_template(tokenizer: PreTrainedTokenizerBase) -> dict[str, Any] | None:
    """The tokenizer's own, or the one that TRL knows for its chat template."""
    from trl.chat_template_utils import add_response_schema

    if own := getattr(tokenizer, "response_template", None):
        return own
    try:  # on a stand-in, since the tokenizer is saved with the adapter
        return add_response_schema(SimpleNamespace(chat_template=tokenizer.get_chat_template())).response_template
    except ValueError:
        return None


def for_template(message: Mapping[str, Any]) -> dict[str, Any]:
    """The API has a call's arguments as JSON text, and templates take them as an object."""
    calls = [call | {"function": _with_object(call["function"])} for call in message.get("tool_calls", [])]
    return {**message, "tool_calls": calls} if calls else dict(message)


def _with_object(function: dict[str, Any]) -> dict[str, Any]:
    try:
        return function | {"arguments": json.loads(function["arguments"])}
    except (TypeError, ValueError, RecursionError):
        return function


def tool_calls_in(fields: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    """From what `parse_response` gives. Raises `ValueError` if one is not a name with its arguments."""
    calls = []
    for call in fields.get("tool_calls") or []:
        function = call.get("function")
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise ValueError("a tool call has no name")
        arguments = function.get("arguments", {})
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        calls.append(ToolCall(function["name"], text))
    return tuple(calls)
