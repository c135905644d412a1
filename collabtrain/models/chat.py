"""Turning conversations into token ids without re-encoding anything that the model sampled."""

import re

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from collabtrain.episode import Tokens
from collabtrain.errors import UsageError
from collabtrain.game import Chat

THINK = "<think>"
END_THINK = "</think>"
_PROBE = "probe reply"


class ChatEncoder:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, eos_token_id: int | list[int] | None = None) -> None:
        require_chat_template(tokenizer)
        self.tokenizer = tokenizer
        markers = [token for token in tokenizer.get_added_vocab() if re.fullmatch(r"[<\[].+[>\]]", token)]
        self._markers = re.compile("|".join(map(re.escape, markers)) or "(?!)")

        probe = [{"role": "user", "content": "probe"}, {"role": "assistant", "content": _PROBE}]
        closing = self.encode(self._template(probe).rpartition(_PROBE)[2])
        added = set(tokenizer.get_added_vocab().values())
        self.end_of_turn = next((token for token in closing if token in added), tokenizer.eos_token_id)
        declared = eos_token_id if isinstance(eos_token_id, list) else [eos_token_id]
        self.stop_ids = {self.end_of_turn, tokenizer.eos_token_id, *declared} - {None}
        try:
            self._takes_system = "probe rules" in self._template([{"role": "system", "content": "probe rules"}, *probe])
        except TemplateError:
            self._takes_system = False

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def encode_message(self, text: str) -> list[int]:
        """A message that spells out a control token must not become one."""
        return self.encode(self._markers.sub(_break_up, text))

    def decode(self, ids: list[int], markers: bool = True) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=not markers, clean_up_tokenization_spaces=False)

    def fitted(self, chat: Chat) -> Chat:
        """With the system prompt moved into the first message, if the template takes none."""
        if chat[0]["role"] == "system" and not self._takes_system:
            return [chat[1] | {"content": chat[0]["content"] + "\n\n" + chat[1]["content"]}, *chat[2:]]
        return chat

    def render(self, chat: Chat, thinking: bool = False) -> str:
        """The prompt as text. With `thinking` it ends inside an open thinking block, whatever the template."""
        # A message that spells out a control token must not become one.
        chat = [message | {"content": self._markers.sub(_break_up, message["content"])} for message in chat]
        text = self._template(self.fitted(chat), add_generation_prompt=True, enable_thinking=thinking)
        opened = text.rstrip().endswith(THINK)
        if opened == thinking:
            return text
        return text + (f"{THINK}\n" if thinking else f"\n{END_THINK}\n\n")

    def prompt(self, chat: Chat, thinking: bool = False, previous: Tokens | None = None) -> list[int]:
        """The prompt's ids. They extend the seat's previous turn wherever the template only appended to it."""
        text = self.render(chat, thinking)
        if previous is not None:
            ids = previous.prompt + previous.completion
            if text.startswith(so_far := self.decode(ids)) and len(text) > len(so_far):
                return ids + self.encode(text[len(so_far) :])
        return self.encode(text)

    def _template(self, chat: Chat, **options: bool) -> str:
        return self.tokenizer.apply_chat_template(chat, tokenize=False, **options)


def require_chat_template(tokenizer: PreTrainedTokenizerBase) -> None:
    if not tokenizer.chat_template:
        raise UsageError(
            f"{tokenizer.name_or_path} has no chat template. Choose an instruction-tuned model, "
            "such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )


def _break_up(marker: re.Match[str]) -> str:
    return f"{marker[0][0]} {marker[0][1:]}"
