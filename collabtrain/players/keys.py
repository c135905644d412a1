"""Which API key goes to which server."""

import logging
import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from collabtrain.errors import UsageError

GENERAL = "OPENAI_API_KEY"

logger = logging.getLogger(__name__)
_hosts_with_general_key: set[str] = set()


class Key(NamedTuple):
    variable: str
    secret: str  # empty if no variable is set


def key_for(base_url: str) -> Key:
    """The key of the URL's host and port, or else of its host, or else the general one."""
    host, port = _host_and_port(base_url)
    variables = [_variable(f"{host}_{port}"), _variable(host), GENERAL]
    variable = next((name for name in variables if os.environ.get(name)), GENERAL)
    key = Key(variable, os.environ.get(variable, "").strip())
    if key.secret and variable == GENERAL and host not in _hosts_with_general_key:
        _hosts_with_general_key.add(host)
        if len(hosts := sorted(_hosts_with_general_key)) > 1:
            logger.warning(
                "%s is sent to several hosts: %s. Give each its own key, in %s.",
                GENERAL,
                " and ".join(hosts),
                " and ".join(map(_variable, hosts)),
            )
    return key


def _variable(server: str) -> str:
    return GENERAL + "_" + re.sub(r"\W", "_", server).upper()


def _host_and_port(base_url: str) -> tuple[str, int]:
    try:
        url = urlsplit(base_url)
        port = url.port or (443 if url.scheme == "https" else 80)
        plain = url.hostname and not (url.username or url.password or url.query)
    except ValueError:
        plain = False
    if not plain:  # the URL is stored with the results, so it must hold no secret
        raise UsageError(
            f"An endpoint's URL must be like http://host:8000/v1, with no login or query. Put a key in {GENERAL}."
        )
    return str(url.hostname), port
