"""What of a stored record may be published. Figures go up, and text only under a key that is listed here.

So a key that a record gains stays home until it is listed. Episodes are shown only where `has_only_our_text`.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from importlib.metadata import entry_points
from typing import Any

from collabtrain.episode import is_of_program
from collabtrain.evaluation.lineups import CONTROLS
from collabtrain.games.registry import DATA_HASH, GROUP, WITHHELD, game_levels
from collabtrain.players.trained_levels import Level, levels_trained
from collabtrain.records import ApiUsage

DATA_NAMES = ("dataset_name", "dataset_config", "splits")

_SUMMARY = ("gap_closed_reason", "reached_reason", "warm_start", "gap_origin", "curve", "algo", "hardware_changes")
_RESULTS = (
    *("game", "level", "prompts_hash", "game_digest", "split", "wording", "settings", "cross_play", "judge", "referee"),
    *("metric", "floor", "scores", "losses", "unmeasured", "versions", "hardware"),
)
_PLAYER = (
    *("name", "sampling", "model", "revision", "dtype", "device", "quantization", "adapter_sha256", "fingerprint"),
    *("warm_start", "gap_origin", "reasoning_effort", "refused_parameters", "template_date"),
)
_DETAILS = ("players", "failures")
_TRAINED = ("game", "level", "roles", "warm_start", "gap_origin")
# The settings that say how a table is read and scored. They name columns and code, and hold no cell.
_TABLE_SETTINGS = (
    *("views", "answer", "shared", "choices", "group", "field", "delimiter", "first_choice"),
    *("scorer", "scorer_digest", "teacher_rows", "dataset_revision", DATA_HASH),
)
_FIGURE_PARTS = {"mean", "low", "high", "count", "total", *ApiUsage.__annotations__}


def is_shipped(game: str) -> bool:
    """Whether the game comes with collabtrain. Any other may have a user's data in whatever text it gives."""
    return any(entry.dist and entry.dist.name == "collabtrain" for entry in entry_points(group=GROUP, name=game))


def is_generated(game: str) -> bool:
    """Whether the game is known to draw its tasks from seeds alone."""
    return is_shipped(game) and not any(hasattr(level, "dataset_name") for level in game_levels(game).values())


def has_only_our_text(trained: Mapping[str, Any], evaluations: Sequence[Mapping[str, Any]]) -> bool:
    """Whether these weights were trained and evaluated on nothing but generated tasks, in our own words."""
    if "game" not in trained or any(results["split"].startswith("file") for results in evaluations):
        return False
    levels = [level for record in (trained, *evaluations) for level in levels_trained(record)]
    return all(map(_has_only_our_text, levels))


def _has_only_our_text(level: Level) -> bool:
    if not is_generated(level["game"]):
        return False
    kinds = game_levels(level["game"])
    kind = kinds.get((level["level"] or next(iter(kinds))).lower())
    # The full wording is stored as `prompts` too.
    return kind is not None and level["prompts"].items() <= kind.full_wording.items()


def summary(record: Mapping[str, Any]) -> dict[str, Any]:
    def stages(run: Mapping[str, Any]) -> dict[str, Any]:
        return {stage: results(tested) for stage, tested in run["stages"].items()}

    mixed = {label: {"weight": run["weight"], "stages": stages(run)} for label, run in record["mix"].items()}
    return _only(record, _SUMMARY) | {"stages": stages(record), "mix": mixed}


def results(record: Mapping[str, Any]) -> dict[str, Any]:
    record = _without_agents(record) if is_of_program(record["game_args"]) else record
    kept = _only(record, _RESULTS)
    kept["game_args"] = game_args(record["game"], record["level"], record["game_args"])
    kept["players"] = list(map(_player, record["players"]))
    if "regraded_by" in record:
        kept["regraded_by"] = _player(record["regraded_by"])
    kept["details"] = {setting: _details(details, record) for setting, details in record["details"].items()}
    kept["caveat"] = record.get("caveat", "")
    if teacher := record["game_args"].get("labelled_by"):
        kept["caveat"] = kept["caveat"].replace(str(teacher), _public_teacher(teacher))
    has_only_counts = is_shipped(record["game"]) and kept["caveat"].startswith("Rows: ")
    if kept["caveat"] and not (has_only_counts or is_generated(record["game"])):
        kept["caveat"] = "The game's own note on these scores is withheld, since it may name or quote the data."
    return kept


def _without_agents(record: Mapping[str, Any]) -> dict[str, Any]:
    """A program may name an agent after a row. Those that its settings do not list are numbered."""
    numbers: dict[str, int] = {}

    def public(setting: str) -> str:
        control, _, agent = setting.partition("_")
        if control not in CONTROLS or agent in ("", *record["game_args"].get("agents", ())):
            return setting
        return f"{control}_agent{numbers.setdefault(agent, len(numbers) + 1)}"

    by_setting = ("settings", "scores", "losses", "unmeasured", "details")
    renamed = {key: {public(setting): value for setting, value in record[key].items()} for key in by_setting}
    for setting, details in renamed["details"].items():
        renamed["details"][setting] = {key: value for key, value in details.items() if key != "agents"}
    return {**record, **renamed}


def trained_with(record: Mapping[str, Any]) -> dict[str, Any]:
    kept = _only(record, _TRAINED)
    if "game" in record:
        kept["game_args"] = game_args(record["game"], record["level"], record["game_args"])
    if record.get("mix"):
        kept["mix"] = list(map(mix_entry, record["mix"]))
    if record.get("fixed_seats"):
        kept["fixed_seats"] = [f"{entry.partition('=')[0].strip()}={WITHHELD}" for entry in record["fixed_seats"]]
    if "earlier" in record:
        kept["earlier"] = list(map(_earlier_level, record["earlier"]))
    return kept


def _earlier_level(record: Mapping[str, Any]) -> dict[str, Any]:
    """A game that the weights learnt before."""
    prompts = record.get("prompts", {})
    if not is_generated(record["game"]):
        prompts = dict.fromkeys(prompts, WITHHELD)
    return _only(record, ("game", "level")) | {"prompts": prompts}


def game_args(game: str, level: str | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that could hold or name data reads `WITHHELD`, or is left out if its default gives it back."""
    if is_generated(game):
        return dict(settings)
    listed = set(_TABLE_SETTINGS if is_shipped(game) else ())
    if listed and is_of_program(settings):
        listed = listed - {"scorer"} | {"agents", "program_digest", "rubric_digest"}
    defaults = _defaults(game, level)
    kept: dict[str, Any] = {}
    for name, value in settings.items():
        # A list of numbers may be the rows themselves, or their ids.
        if listed and name == "teacher_answers" and value:  # nobody else has the file
            continue
        if listed and name == "labelled_by" and value:
            kept[name] = _public_teacher(value)
        elif name in listed or not value or isinstance(value, int | float):
            kept[name] = value
        elif json.dumps(value) != defaults.get(name):
            kept[name] = WITHHELD
    return kept


def _public_teacher(name: object) -> str:
    """The name of a folder or a function stands in brackets."""
    return str(name).partition(" (")[0]


def mix_entry(entry: str) -> str:
    """Of the form `GAME[/LEVEL][{SETTINGS}][=WEIGHT]`."""
    if "{" not in entry:
        return entry
    start, end = entry.index("{"), entry.rindex("}") + 1
    game, _, level = entry[:start].strip().partition("/")
    settings = game_args(game if ":" in game else game.lower(), level.lower(), json.loads(entry[start:end]))
    return entry[:start] + json.dumps(settings) + entry[end:]


def _is_figure(value: Any) -> bool:
    """Whether it holds no text: a number, a switch, an estimate, or a list of those."""
    if isinstance(value, list):
        return all(map(_is_figure, value))
    if isinstance(value, dict):
        return value.keys() <= _FIGURE_PARTS and all(map(_is_figure, value.values()))
    return not isinstance(value, str)


def _only(record: Mapping[str, Any], texts: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key in texts or _is_figure(value)}


def _player(described: Mapping[str, Any]) -> dict[str, Any]:
    kept = _only(described, _PLAYER)
    if "seats" in described:
        kept["seats"] = list(map(_player, described["seats"]))
    return kept


def _details(details: Mapping[str, Any], played: Mapping[str, Any]) -> dict[str, Any]:
    kept = _only(details, _DETAILS)
    kept["unread_examples"] = []
    if is_shipped(played["game"]) and not played["game_args"].get("scorer"):
        return kept | {key: details.get(key, {}) for key in ("other_scores", "endings", "diagnosis")}
    # A user's code names its scores, endings and findings, and may name them after a row.
    drift = {name: score for name, score in details["other_scores"].items() if name == "kl_from_base"}
    return kept | {"other_scores": drift, "endings": {}, "diagnosis": {}}


def _defaults(game: str, level: str | None) -> dict[str, str]:
    """Each as JSON, as settings are stored."""
    try:
        levels = game_levels(game)
        kind = levels[level or next(iter(levels))]
    except Exception:  # a user's module may be gone, or read a file that is
        return {}
    return {field.name: json.dumps(field.default, default=str) for field in fields(kind)}
