"""Flag parsing that the commands share."""

import argparse
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from collabtrain.errors import UsageError, unknown
from collabtrain.files import read_yaml

if TYPE_CHECKING:
    from collabtrain.game import Game
    from collabtrain.players import Player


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


def add_game_flags(parser: Parser) -> None:
    parser.add_argument("--level", help="default: the one that the adapter was trained on, or the game's first")
    parser.add_argument("--game_args", metavar="JSON", help="the game's settings")
    parser.add_argument("--prompts", metavar="FILE", help="YAML that replaces the game's wording")


def add_player_flags(parser: Parser) -> None:
    parser.add_argument("--temperature", type=float, help="default: the level's, mostly 0")
    parser.add_argument("--max_new_tokens", type=int, help="in a message; default: as trained, or the level's")
    parser.add_argument("--thinking_tokens", type=numbers, help="one budget, or one a seat: 256,0; default: as trained")
    parser.add_argument("--concurrency", type=int, default=16, help="requests in flight to each endpoint")
    parser.add_argument("--timeout", type=float, default=300.0, help="seconds for an endpoint's answer")
    parser.add_argument("--retries", type=int, default=6, help="of each request to an endpoint")
    parser.add_argument("--reasoning_effort", help="passed to endpoints")
    parser.add_argument("--threads", type=int, help="CPU threads of each process; default: all cores")


def game_from(flags: argparse.Namespace, trained: Mapping[str, Any]) -> "Game":
    """The game that the flags name. What they leave open is as the adapter was trained."""
    from collabtrain.registry import load_game

    name = flags.game or trained.get("game")
    if not name:
        raise UsageError(
            "Name a game with --game, since no adapter was found that brings one. `collabtrain games` lists them."
        )
    same_game = not flags.game or (flags.game if ":" in flags.game else flags.game.lower()) == trained.get("game")
    same_level = same_game and (flags.level or trained["level"]).lower() == trained["level"]
    settings = (trained["game_args"] if same_level else {}) | game_settings(flags.game_args, flags.prompts)
    return load_game(name, trained["level"] if same_level else flags.level, **settings)


def player_from(name: str, flags: argparse.Namespace, temperature: float) -> "Player":
    from collabtrain.players.loading import load_player

    endpoint = {key: getattr(flags, key) for key in ("concurrency", "timeout", "retries", "reasoning_effort")}
    temperature = temperature if flags.temperature is None else flags.temperature
    return load_player(name, temperature, flags.max_new_tokens, flags.thinking_tokens, **endpoint)


def assistant_from(name: str | None, flags: argparse.Namespace, temperature: float = 0.0) -> "Player | None":
    """A grader, a judge or a fixed seat. The flags for the players' temperature and length do not apply to it."""
    own = argparse.Namespace(**vars(flags) | {"temperature": temperature, "max_new_tokens": None})
    return player_from(name, own, temperature) if name else None
