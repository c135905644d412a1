"""How each family of models marks its reasoning, and how a reply is split into that and its message."""

import re
from collections.abc import Container
from typing import NamedTuple


class Markup(NamedTuple):
    """The text around a block of reasoning."""

    opening: str
    end: str  # by which the model ends it
    closing: str  # by which we do, when its budget is spent
    to_message: str = ""  # must follow the model's own end, before a message can
    no_thinking: str = ""  # opens a reply without reasoning, where the template has no switch for that


_FINAL = "<|channel|>final<|message|>"
_NEXT_CHANNEL = f"<|start|>assistant{_FINAL}"

TAGS = Markup("<think>\n", "</think>", "\n</think>\n\n")
GEMMA = Markup("<|channel>thought\n", "<channel|>", "\n<channel|>")
MISTRAL = Markup("[THINK]", "[/THINK]", "[/THINK]")
HARMONY = Markup("<|channel|>analysis<|message|>", "<|end|>", f"<|end|>{_NEXT_CHANNEL}", _NEXT_CHANNEL, _FINAL)

_BY_TOKEN = {"<|channel|>": HARMONY, "<|channel>": GEMMA, "[THINK]": MISTRAL}

# A server does not say which family it serves, so every reply is searched for all of these.
_BLOCK_START = re.compile(r"<(?:seed:)?think>|<thinking>|◁think▷|\[THINK\]|<\|channel>(?:thought)?")
_BLOCK_END = re.compile(r"</(?:seed:)?think>|</thinking>|◁/think▷|\[/THINK\]|<channel\|>")
_CHANNEL_HEADER = re.compile(r"(?:<\|start\|>[^<]*)?<\|channel\|>\s*(\w*)(?:.*?<\|message\|>|.*)", re.DOTALL)
_CHANNEL_END = re.compile(r"<\|(?:end|return|call)\|>(?:<\|start\|>[^<]*)?")
# What is left of the channels when a server drops special tokens.
_BARE_CHANNELS = re.compile(r"\s*analysis(?=[A-Z]|.*assistantfinal)(.*?)(?:assistantfinal(.*))?", re.DOTALL)


def markup_for(added_tokens: Container[str], chat_template: str) -> Markup:
    """A model with no tokens for reasoning gets the tags, as plain text. So does one that was tuned to them."""
    if TAGS.end in chat_template:
        return TAGS
    return next((markup for token, markup in _BY_TOKEN.items() if token in added_tokens), TAGS)


def split_thinking(reply: str) -> tuple[str, str]:
    """A reply's private thinking and its public message. Thinking that is never closed stays private."""
    in_channels, reply = _split_channels(reply)
    *closed, message = _BLOCK_END.split(reply)
    message, *unclosed = _BLOCK_START.split(message)
    return (in_channels + _BLOCK_START.sub("", "".join(closed + unclosed))).strip(), message.strip()


def _split_channels(reply: str) -> tuple[str, str]:
    """In gpt-oss's format, only the final channel is public."""
    if bare := _BARE_CHANNELS.fullmatch(reply):
        return bare[1], bare[2] or ""
    first, *rest = _CHANNEL_HEADER.split(reply)
    if not rest:
        return "", reply
    channels = list(zip(rest[::2], rest[1::2], strict=True))
    # The prompt opened the first channel. If a final one follows, that was another.
    channels.insert(0, ("" if "final" in rest[::2] else "final", first))
    thinking = "".join(text for channel, text in channels if channel != "final")
    message = "".join(text for channel, text in channels if channel == "final")
    return _CHANNEL_END.sub("\n", thinking), _CHANNEL_END.sub("\n", message)
