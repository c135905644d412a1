"""Reading a chat completion or a refusal, in the shapes that servers really send."""

import json
import re
from typing import Any, Literal

import openai

from collabtrain.episode import ToolCall, Turn
from collabtrain.models.reasoning import split_thinking

# Servers have many words for a reply that ended well, so those for one that did not are listed.
_FILTER_REASONS = re.compile("filter|safety|recitation|guardrail|prohibited|blocklist", re.IGNORECASE)
_FAULT_REASONS = re.compile("error|abort|cancel|timeout|insufficient", re.IGNORECASE)
_CUT_REASONS = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_PUBLIC_PARTS = ("text", "output_text", "refusal")
_TEXT_KEYS = ("text", "value", "refusal", "thinking", "reasoning", "summary", "content")  # where a part has its text

Refusal = Literal["key", "payment", "filter", "output limit", "context", "tools"]
# Each server words an error in its own way, and mostly under a 400.
_WORDS: dict[Refusal, str] = {
    "filter": r"content.(filter|policy|management policy|exists risk)|ResponsibleAIPolicyViolation"
    r"|data_inspection_failed|(was|been) flagged",
    "output limit": r"(output limit|max_(completion_|output_)?tokens) was reached|could not finish the message",
    # A 400 may also call a stop word, a name or a URL too long.
    "context": r"context.(length|window|size|limit)|max(imum)?.model.len|\b(prompt|input|conversation) is too long"
    r"|too many (input|prompt) tokens|too many tokens.*\bprompt|input token count.*exceeds|`inputs` (tokens|must have)",
    "payment": r"insufficient.(quota|balance|credit|funds)|credit balance is too low|billing.(hard.limit|not.active)",
    "tools": r"enable-auto-tool-choice|not support tool|tools param requires|tool (use|calling) is not supported",
}


class Filtered(ValueError):
    """The server's filter withheld a reply, so its text is not the model's."""


def read_completion(body: str, with_tools: bool = False) -> Turn:
    """Raises `ValueError` if the body holds no reply of the model's."""
    try:
        completion = json.loads(body)
        choice = completion["choices"][0]
        reason = str(choice.get("finish_reason"))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError("the answer is not a chat completion") from error
    if _FILTER_REASONS.search(reason):
        raise Filtered(f"its finish_reason is {reason}")
    if _FAULT_REASONS.search(reason):
        raise ValueError(f"its finish_reason is {reason}")
    message = choice.get("message")
    if not isinstance(message, dict) or not isinstance(message.get("content"), str | list | dict | None):
        raise ValueError("the answer is not a chat completion")
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    unparsed, text = split_thinking(_text_of([part for part in parts if _is_public(part)]))
    thoughts = [
        _text_of(message.get("reasoning_content") or message.get("reasoning")),
        _text_of([part for part in parts if not _is_public(part)]),
        unparsed,
    ]
    usage = completion.get("usage")
    return Turn(
        _whole_characters(text),
        _whole_characters("\n".join(filter(None, thoughts))),
        reason.lower() in _CUT_REASONS,
        _count(usage, "prompt_tokens"),
        _count(usage, "completion_tokens"),
        tool_calls=tuple(map(_tool_call, message.get("tool_calls") or [])) if with_tools else (),
    )


def _tool_call(call: Any) -> ToolCall:
    try:
        name, arguments = call["function"]["name"], call["function"].get("arguments") or "{}"
    except (LookupError, TypeError) as error:
        raise ValueError("the answer has a tool call with no name") from error
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(name), _whole_characters(text), str(call.get("id") or ""))


def tokens_in(body: str) -> tuple[int, int]:
    """Those read and those written, of any answer."""
    try:
        usage = json.loads(body)["usage"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return 0, 0
    return _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")


def has_thought(body: str) -> bool:
    """Of a body that `read_completion` reads. A server that hides the reasoning still spends tokens on it."""
    usage = json.loads(body).get("usage")
    details = usage.get("completion_tokens_details") if isinstance(usage, dict) else None
    turn = read_completion(body)
    return bool(turn.thinking or _count(details, "reasoning_tokens") or (turn.cut and not turn.text))


def refusal_of(error: Exception) -> Refusal | None:
    """None for an error that may pass, or that says nothing we know."""
    if isinstance(error, Filtered):
        return "filter"
    if not isinstance(error, openai.APIStatusError):
        return None
    if error.status_code == 401:
        return "key"
    if error.status_code == 402 or "insufficient_quota" in (error.code, error.type):
        return "payment"
    if error.status_code not in (400, 403, 413, 422):
        return None
    said = f"{error} {error.code} {error.type}"
    return next((kind for kind, words in _WORDS.items() if re.search(words, said, re.IGNORECASE)), None)


def _is_public(part: object) -> bool:
    """A kind of part that we do not know stays private."""
    return not isinstance(part, dict) or (part.get("type", "text") in _PUBLIC_PARTS and not part.get("thought"))


def _text_of(value: object) -> str:
    if isinstance(value, list):
        return "".join(map(_text_of, value))
    if isinstance(value, dict):
        return _text_of(next(filter(None, map(value.get, _TEXT_KEYS)), None))
    return value if isinstance(value, str) else ""


def _whole_characters(text: str) -> str:
    """A token limit can cut an emoji in half, and no later request could encode that half."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _count(usage: Any, name: str) -> int:
    """A count that cannot be read is 0, and costs no reply."""
    try:
        return max(0, int(float(usage[name])))
    except (LookupError, TypeError, ValueError, OverflowError):
        return 0
