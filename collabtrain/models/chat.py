"""Turning conversations into token ids without re-encoding anything that the model sampled."""

import datetime
import json
import re
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from collabtrain.episode import Tokens, ToolCall
from collabtrain.errors import UsageError, first_line
from collabtrain.games.game import Chat
from collabtrain.models.reasoning import HARMONY, MISTRAL, markup_for, split_thinking
from collabtrain.models.tools import (
    PROBE_CHAT,
    PROBE_TOOLS,
    PROBE_WORDS,
    for_template,
    response_template,
    tool_calls_in,
)

TEMPLATE_DATE = datetime.date(2024, 7, 26)  # "today", for a template that asks; Llama 3.1's has this one built in
_CLOCK = re.compile(r"""strftime_now\(\s*(?:format\s*=\s*)?("[^"]*"|'[^']*')\s*\)""")
_PROBE = "probe reply"
_THOUGHT = re.compile(r"<think>.*?</think>\s*", re.DOTALL)
_NO_THOUGHT = "<think>\n\n</think>\n\n"


class ChatEncoder:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, eos_token_id: int | list[int] | None = None) -> None:
        require_chat_template(tokenizer)
        self.tokenizer = tokenizer
        markers = [token for token in tokenizer.get_added_vocab() if re.fullmatch(r"[<\[].+[>\]]", token)]
        self._markers = re.compile("|".join(map(re.escape, markers)) or "(?!)")
        # Transformers passes a template no functions of ours, so each reading of the clock becomes a literal.
        self._source, dates = _CLOCK.subn(lambda call: TEMPLATE_DATE.strftime(call[1]), tokenizer.get_chat_template())
        self.template_date = TEMPLATE_DATE.isoformat() if dates else None
        self.markup = markup_for(markers, self._source)

        question = {"role": "user", "content": "probe"}
        probe = [question, {"role": "assistant", "content": _PROBE}]
        closing = self.encode(self._template(probe).rpartition(_PROBE)[2])
        added = set(tokenizer.get_added_vocab().values())
        self.end_of_turn = next((token for token in closing if token in added), tokenizer.eos_token_id)
        declared = eos_token_id if isinstance(eos_token_id, list) else [eos_token_id]
        self.stop_ids = {self.end_of_turn, tokenizer.eos_token_id, *declared} - {None}
        self._takes_system = "probe rules" in self._attempt([{"role": "system", "content": "probe rules"}, *probe])
        self._takes_empty = bool(self._attempt([question, {"role": "assistant", "content": ""}, question]))
        with_thought = self._attempt([question, probe[1] | {"reasoning_content": "probe thought"}, question])
        without = self._attempt([*probe, question])
        self.keeps_thoughts = with_thought != without and _THOUGHT.sub(_NO_THOUGHT, with_thought) == without
        # A response template that was written for another chat template would give a prompt away as the message.
        self._before_message = self.render([question]) if getattr(tokenizer, "response_template", None) else ""
        if self._parse(_PROBE) != ("", _PROBE):
            self._before_message = ""

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def encode_message(self, text: str) -> list[int]:
        """A message that spells out a control token must not become one."""
        return self.encode(self._markers.sub(_break_up, text))

    def reply(self, text: str) -> list[int]:
        """The ids of a whole reply, as the model would write it."""
        return [*self.encode_message(text), self.end_of_turn]

    def decode(self, ids: list[int], markers: bool = True) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=not markers, clean_up_tokenization_spaces=False)

    def split_reply(self, reply: str) -> tuple[str, str]:
        """The reasoning and the message in what a model wrote once its thinking was closed, or was off."""
        parsed, reply = self._parse(reply)
        thinking, message = split_thinking(reply)
        for marker in self.tokenizer.all_special_tokens:
            message = message.replace(marker, "")
        return parsed + thinking, message.strip()

    def split_tool_calls(self, reply: str, tools: str) -> tuple[str, str, tuple[ToolCall, ...]]:
        """As `split_reply`, with its calls of these tools. A call that cannot be read stays text, as on a server."""
        prefix = self.render([{"role": "user", "content": "probe"}])
        try:
            fields = self.tokenizer.parse_response(reply, self._tool_schema, prefix=prefix, tools=json.loads(tools))
            calls = tool_calls_in(fields)
        except (ValueError, LookupError, TypeError, RecursionError):  # a model may write anything
            calls = ()
        if not calls:
            return *self.split_reply(reply), ()
        thinking, message = self.split_reply(str(fields.get("content") or ""))
        return _thinking_in(fields) + thinking, message, calls

    @cached_property
    def _tool_schema(self) -> dict[str, Any]:
        shown = self._attempt(PROBE_CHAT, tools=PROBE_TOOLS)
        schema = response_template(self.tokenizer)
        if not all(word in shown for word in PROBE_WORDS):
            reason = "its chat template has no place for tools, their calls or their results"
        elif self.markup is HARMONY:
            reason = "it calls them on a channel of their own, and its messages are sampled on the final one"
        elif schema is None:
            reason = "its tokenizer has no response_template by which to read its calls, and TRL knows none"
        else:
            return schema
        raise UsageError(
            f"The program uses tools, but {self.tokenizer.name_or_path or 'the model'} cannot: {reason}. "
            "Choose a model that can, such as Qwen/Qwen3-1.7B, or let the program act on the agent's text."
        )

    def fitted(self, chat: Chat) -> Chat:
        """With the system prompt in the first message, and a space for an empty one, if the template needs that."""
        if not self._takes_empty:
            chat = [message | {"content": message["content"] or " "} for message in chat]
        if chat[0]["role"] == "system" and not self._takes_system:
            if len(chat) == 1:
                return [chat[0] | {"role": "user"}]
            return [chat[1] | {"content": chat[0]["content"] + "\n\n" + chat[1]["content"]}, *chat[2:]]
        return chat

    def render(self, chat: Chat, thinking: bool = False, tools: str = "") -> str:
        """The prompt as text. With `thinking` it ends inside an open thinking block, whatever the template."""
        options: dict[str, Any] = {"add_generation_prompt": True, "enable_thinking": thinking}
        if thinking and self.markup is MISTRAL:
            options["reasoning_effort"] = "high"  # its templates' switch
        if tools or any("tool_calls" in message for message in chat):
            _ = self._tool_schema  # which refuses a model that has no tools
            chat = list(map(for_template, chat))
            options["tools"] = self._as_text(json.loads(tools)) if tools else None
        try:
            text = self._template(self.fitted(self._as_text(list(chat))), **options)
        except TemplateError as error:
            raise UsageError(f"The model's chat template refuses a prompt: {first_line(error)}") from error
        if text.rstrip().endswith(self.markup.opening.rstrip()):
            return text if thinking else text + self.markup.closing
        return text + (self.markup.opening if thinking else self.markup.no_thinking)

    def prompt(self, chat: Chat, thinking: bool = False, previous: Tokens | None = None, tools: str = "") -> list[int]:
        """The prompt's ids. They extend the seat's previous turn wherever the template only appended to it."""
        text = self.render(chat, thinking, tools)
        if previous is not None:
            ids = previous.prompt + previous.completion
            so_far = self.decode(ids)
            if self.keeps_thoughts:  # a chat holds only the messages, so the seat's own thoughts come from its ids
                so_far = _THOUGHT.sub(_NO_THOUGHT, so_far)
            if text.startswith(so_far) and len(text) > len(so_far):
                return ids + self.encode(text[len(so_far) :])
        return self.encode(text)

    def _as_text(self, value: Any) -> Any:
        """A message that spells out a control token must not become one."""
        if isinstance(value, dict):
            return {self._as_text(key): self._as_text(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._as_text, value))
        return self._markers.sub(_break_up, value) if isinstance(value, str) else value

    def _template(self, chat: Chat, **options: object) -> str:
        return self.tokenizer.apply_chat_template(chat, chat_template=self._source, tokenize=False, **options)

    def _attempt(self, chat: Chat, **options: object) -> str:
        """Empty if the template refuses the chat."""
        try:
            return self._template(chat, **options)
        except TemplateError:
            return ""

    def _parse(self, reply: str) -> tuple[str, str]:
        """The reasoning and the rest, by the tokenizer's own response template if it has one."""
        if not self._before_message:
            return "", reply
        try:
            fields = self.tokenizer.parse_response(reply, prefix=self._before_message)
        except ValueError:  # such as a tool call that is not JSON; nothing then says which part is public
            return reply, ""
        return _thinking_in(fields), str(fields.get("content") or "")


def _thinking_in(fields: dict[str, Any]) -> str:
    return str(next(filter(None, map(fields.get, ("reasoning_content", "thinking", "reasoning"))), "")).strip()


def require_chat_template(tokenizer: PreTrainedTokenizerBase) -> None:
    if not tokenizer.chat_template:
        raise UsageError(
            f"{tokenizer.name_or_path} has no chat template. Choose an instruction-tuned model, "
            "such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )


def _break_up(marker: re.Match[str]) -> str:
    return f"{marker[0][0]} {marker[0][1:]}"
