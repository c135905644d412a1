"""Flag parsing that the commands share."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from collabtrain.errors import UsageError, refuse_unread

if TYPE_CHECKING:
    from collabtrain.games.game import Game
    from collabtrain.players import Player

SPLITS = ("validation", "test", "train", "all")
_PLAYER_OPTIONS = (
    "concurrency",
    "timeout",
    "retries",
    "reasoning_effort",
    "extra_body",
    "device",
    "dtype",
    "load_in_4bit",
)


class Parser(argparse.ArgumentParser):
    """Errors are one line, and flags take hyphens as well as underscores."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def read(self, argv: Sequence[str]) -> argparse.Namespace:
        def underscored(word: str) -> str:
            name, equals, value = word.partition("=")
            return "--" + name[2:].replace("-", "_") + equals + value if word.startswith("--") else word

        arguments, rest = self.parse_known_args([underscored(word) for word in argv])
        refuse_unread(rest, self._option_string_actions)
        return arguments


def numbers(text: str) -> tuple[int, ...]:
    return tuple(int(word) for word in words(text))


def words(text: str) -> tuple[str, ...]:
    return tuple(text.lower().replace(",", " ").split())


def json_value(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"""not JSON, such as '{{"top_k": 20}}' ({error})""") from error


def add_game_flags(parser: Parser) -> None:
    parser.add_argument("--level", help="default: the one that the adapter was trained on, or the game's first")
    parser.add_argument("--game_args", metavar="JSON", help="the game's settings")
    parser.add_argument("--dataset_name", metavar="FILE_OR_HUB_ID", help="the rows of a game that reads a dataset")
    parser.add_argument("--dataset_config", metavar="NAME", help="one of that dataset's configs")
    parser.add_argument("--views", nargs="+", metavar="COLUMN", help="the column that each agent sees")
    parser.add_argument("--answer", metavar="COLUMN|none", help="the column with the right answer, or none")
    parser.add_argument("--teacher", metavar="PLAYER", help="answers for --answer none; default: the base model")
    parser.add_argument("--program", metavar="MODULE:FUNC", help="your own agents: a function of a row and a client")
    parser.add_argument("--solo_program", metavar="MODULE:FUNC", help="one agent that sees everything, for the gap")
    parser.add_argument("--scorer", metavar="MODULE:FUNC", help="scores a dataset's answers from 0 to 1")
    parser.add_argument("--rubric", metavar="FILE", help="by which --judge scores a program's runs")
    parser.add_argument("--prompts", metavar="FILE", help="YAML that replaces the game's wording")
    parser.add_argument(
        "--wording",
        type=str.lower,
        choices=("auto", "full", "terse"),
        default="auto",
        help="of a level that has both; default: terse for weights that were trained on it, and otherwise full",
    )


def add_player_flags(parser: Parser) -> None:
    parser.add_argument("--base_model", metavar="ID_OR_FOLDER", help="an adapter's base, if the recorded one has moved")
    parser.add_argument("--temperature", type=float, help="default: the level's, mostly 0")
    parser.add_argument("--max_new_tokens", type=int, help="in a message; default: as trained, or the level's")
    parser.add_argument("--thinking_tokens", type=numbers, help="one budget, or one a seat: 256,0; default: as trained")
    parser.add_argument("--concurrency", type=int, default=16, help="requests in flight to each endpoint")
    parser.add_argument("--timeout", type=float, default=300.0, help="seconds for a try; 3 in a row stop the job")
    parser.add_argument("--retries", type=int, default=6, help="of each request to an endpoint")
    parser.add_argument("--reasoning_effort", help="passed to endpoints")
    parser.add_argument("--extra_body", type=json_value, metavar="JSON", help="further fields of endpoints' requests")
    parser.add_argument("--device", help="of local models, such as cpu, cuda:1 or mps; default: a CUDA GPU, or the CPU")
    parser.add_argument("--dtype", help="float32, bfloat16 or float16; default: bfloat16 on a GPU that has it")
    parser.add_argument("--load_in_4bit", action="store_true", help="quantise local models with bitsandbytes")
    parser.add_argument("--threads", type=int, help="CPU threads of each process; default: all cores")


def game_from(flags: argparse.Namespace, player: str, split: str) -> "Game":
    """The game that the flags name, to be played on that split. What they leave open is as the player was trained."""
    from collabtrain.games.registry import load_game
    from collabtrain.runs.game_flags import has_no_labels

    name, level, settings = _game_named(flags, player)
    if has_no_labels(settings) and not settings.get("teacher_answers"):
        settings = _with_teacher(settings, flags, player, split)
    if settings.get("rubric") and str(settings.get("judge")).lower().startswith("openai:"):
        settings["judge"] = assistant_from(settings["judge"], flags)  # with --timeout and the like
    return load_game(name, level, **settings)


def _with_teacher(settings: dict[str, Any], flags: argparse.Namespace, player: str, split: str) -> dict[str, Any]:
    from collabtrain.players.loading import recorded_base
    from collabtrain.runs.game_flags import with_default_teacher

    settings = with_default_teacher(settings, flags.base_model or recorded_base(player) or player)
    if str(settings.get("teacher")).lower().startswith("openai:"):
        settings["teacher"] = assistant_from(settings["teacher"], flags)  # with --timeout and the like
    limits = settings.get("teacher_rows") or {}
    if split != "all" and isinstance(limits, dict):  # no other split is worth paying for
        settings["teacher_rows"] = limits | {other: 0 for other in SPLITS if other not in (split, "all")}
    return settings


def _game_named(flags: argparse.Namespace, player: str) -> tuple[str, str | None, dict[str, Any]]:
    from collabtrain.games.registry import DATA_HASH
    from collabtrain.players.loading import trained_with
    from collabtrain.runs.game_flags import inherited, read_game_args

    trained = trained_with(player)
    name = flags.game or trained.get("game")
    if not name:
        raise UsageError(
            "Name a game with --game, since no adapter was found that brings one. `collabtrain games` lists them."
        )
    given = read_game_args(name, vars(flags))
    address = name if ":" in name else name.lower()
    if address != trained.get("game") or (flags.level or trained["level"]).lower() != trained["level"]:
        return name, flags.level, given

    settings = inherited(player, trained["game_args"], given)
    settings.pop(DATA_HASH, None)  # an adapter may be played on other data
    if given.get("dataset_name") not in (None, settings.get("dataset_name")):
        for setting in ("dataset_config", "dataset_revision", "field", "splits"):  # they belong to the old data
            settings.pop(setting, None)
    return name, trained["level"], settings | given


def player_from(name: str, flags: argparse.Namespace, temperature: float) -> "Player":
    from collabtrain.players.loading import load_player

    options = {key: getattr(flags, key) for key in _PLAYER_OPTIONS}
    temperature = temperature if flags.temperature is None else flags.temperature
    base_model = flags.base_model if flags.base_model and _has_moved_base(name, flags) else None
    return load_player(name, temperature, flags.max_new_tokens, flags.thinking_tokens, base_model=base_model, **options)


def _has_moved_base(name: str, flags: argparse.Namespace) -> bool:
    """--base_model replaces the base of the first adapter named, for every adapter that records the same one."""
    from collabtrain.players.loading import recorded_base

    given = vars(flags)
    names = [given.get(flag) for flag in ("player", "partner", "relay", "grader", "judge", "referee")]
    names += given.get("cross_play", [])
    names += [entry.partition("=")[2].strip() for entry in (*given.get("fixed_seats", []), *given.get("agent", []))]
    if given.get("checkpoints"):  # the run may be unfinished
        names[0] = str(next(Path(flags.player).glob("checkpoint-*")))
    moved = next((base for base in map(recorded_base, filter(None, names)) if base is not None), None)
    if moved is None:
        raise UsageError("No player is an adapter, and only an adapter has a base. Leave out --base_model.")
    return recorded_base(name) == moved


def assistant_from(name: str | None, flags: argparse.Namespace, temperature: float = 0.0) -> "Player | None":
    """A grader, a judge or a fixed seat. The flags for the players' temperature and length do not apply to it."""
    plain = argparse.Namespace(**vars(flags) | {"temperature": temperature, "max_new_tokens": None})
    return player_from(name, plain, temperature) if name else None
