"""Flag parsing that the commands share."""

import argparse
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from collabtrain.errors import UsageError, unknown
from collabtrain.files import read_yaml


class Parser(argparse.ArgumentParser):
    """Errors are one line, and flags take hyphens as well as underscores."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def read(self, argv: Sequence[str]) -> argparse.Namespace:
        def underscored(word: str) -> str:
            name, equals, value = word.partition("=")
            return "--" + name[2:].replace("-", "_") + equals + value if word.startswith("--") else word

        arguments, rest = self.parse_known_args([underscored(word) for word in argv])
        self.refuse(rest, self._option_string_actions)
        return arguments

    @staticmethod
    def refuse(unread: Sequence[str], flags: Iterable[str]) -> None:
        if unread:
            raise unknown("flag" if unread[0].startswith("-") else "argument", unread[0].partition("=")[0], flags)


def numbers(text: str) -> tuple[int, ...]:
    return tuple(int(word) for word in words(text))


def words(text: str) -> tuple[str, ...]:
    return tuple(text.lower().replace(",", " ").split())


def game_settings(game_args: str | Mapping[str, Any] | None, prompts: str | None) -> dict[str, Any]:
    """`load_game`'s keywords, from `--game_args` and `--prompts`."""
    try:
        settings = json.loads(game_args) if isinstance(game_args, str) else dict(game_args or {})
    except (ValueError, RecursionError):
        settings = None
    if not isinstance(settings, dict) or {"name", "level"} & set(settings):
        raise UsageError("""--game_args must be a JSON object of the game's settings, such as '{"size": 8}'.""")
    return settings | ({"prompts": read_yaml(prompts)} if prompts else {})
