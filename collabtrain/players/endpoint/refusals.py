"""What a server's error means. Each server words it in its own way, and mostly under a 400."""

import re
from typing import Literal

import openai

from collabtrain.players.endpoint.completions import Filtered

Refusal = Literal["key", "payment", "filter", "output limit", "context"]

_WORDS: dict[Refusal, str] = {
    "filter": r"content.(filter|policy|management policy|exists risk)|ResponsibleAIPolicyViolation"
    r"|data_inspection_failed|(was|been) flagged",
    "output limit": r"(output limit|max_(completion_|output_)?tokens) was reached|could not finish the message",
    # A 400 may also call a stop word, a name or a URL too long.
    "context": r"context.(length|window|size|limit)|max(imum)?.model.len|\b(prompt|input|conversation) is too long"
    r"|too many (input|prompt) tokens|too many tokens.*\bprompt|input token count.*exceeds|`inputs` (tokens|must have)",
    "payment": r"insufficient.(quota|balance|credit|funds)|credit balance is too low|billing.(hard.limit|not.active)",
}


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
