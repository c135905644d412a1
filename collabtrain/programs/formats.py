"""`response_format` and `tool_choice`. Sampling is not constrained, so a model is asked, and its reply checked."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from collabtrain.episode import Turn

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class Format:
    """What a program may take for granted in a reply."""

    schema: dict[str, Any] | None = None  # of its JSON
    tools: tuple[str, ...] = ()  # it must call some of these, and no other

    @property
    def instruction(self) -> str:
        if self.tools:
            return f"Reply by calling a tool: {' or '.join(self.tools)}."
        if self.schema is not None:
            return f"Write your message as JSON alone, to this schema: {json.dumps(self.schema, ensure_ascii=False)}"
        return ""

    def unwrapped(self, turn: Turn) -> Turn:
        """A server that constrains the reply gives no code fence."""
        if self.schema is not None and (fenced := _FENCED.fullmatch(turn.text)):
            return replace(turn, text=fenced[1].strip())
        return turn

    def fault(self, turn: Turn) -> str:
        """Empty if the program may have the reply. The API promises nothing of one that was cut off."""
        if turn.cut:
            return ""
        called = {call.name for call in turn.tool_calls}
        if self.tools and not (called and called <= set(self.tools)):
            return f"the agent {turn.agent!r} did not call the tool that tool_choice requires"
        if self.schema is not None and not called and not _is_json(turn.text, self.schema):
            return f"the agent {turn.agent!r} did not write the JSON that response_format requires"
        return ""


def _is_json(text: str, schema: dict[str, Any]) -> bool:
    """The schema's fields are left to the program's own parser."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict) or schema.get("type") != "object"
