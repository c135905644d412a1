"""Which API key goes to which server."""

import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from collabtrain.errors import UsageError

GENERAL = "OPENAI_API_KEY"
_OPENAI = re.compile(r"(?:\w+\.)?api\.openai\.com")  # with its regional hosts


class Key(NamedTuple):
    variable: str
    secret: str  # empty if no variable is set


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int


def key_for(base_url: str) -> Key:
    """The key of the URL's host and port, or else of its host. Only the `openai` client's own servers get its key."""
    origin = _origin(base_url)
    if origin is None:  # the URL is stored with the results, so it must hold no secret
        raise UsageError(
            "An endpoint's URL must be like http://host:8000/v1, with no login or query. "
            f"Put a key in {GENERAL}_<HOST>, such as {_variable('localhost')}."
        )
    variables = [_variable(f"{origin.host}_{origin.port}"), _variable(origin.host)]
    if is_clients_own(base_url):
        variables.append(GENERAL)
    variable = next((name for name in variables if os.environ.get(name)), variables[-1])
    return Key(variable, os.environ.get(variable, "").strip())


def is_clients_own(base_url: str) -> bool:
    """Whether the `openai` client would go there by itself, so that its environment variables are meant for it."""
    origin = _origin(base_url)
    if origin is None:
        return False
    if (origin.scheme, origin.port) == ("https", 443) and _OPENAI.fullmatch(origin.host):
        return True
    return origin == _origin(os.environ.get("OPENAI_BASE_URL", ""))


def _variable(server: str) -> str:
    return GENERAL + "_" + re.sub(r"\W", "_", server).upper()


def _origin(base_url: str) -> _Origin | None:
    try:
        url = urlsplit(base_url)
        port = url.port or (443 if url.scheme == "https" else 80)
    except ValueError:
        return None
    if not url.hostname or url.username or url.password or url.query:
        return None
    return _Origin(url.scheme, url.hostname, port)
