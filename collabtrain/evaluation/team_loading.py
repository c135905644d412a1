"""Making a `Team` of an adapter and the record of its training."""

import functools
import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from collabtrain.errors import UsageError, unknown
from collabtrain.evaluation.team import Team
from collabtrain.games.intake import Intake
from collabtrain.games.program_game import ProgramGame, with_agents
from collabtrain.games.registry import WITHHELD, game_levels
from collabtrain.games.tasks import MAX_SEATS
from collabtrain.players.loading import (
    TRAINED_WITH,
    PlayerLike,
    load_player,
    model_folder,
    names_a_model,
    read_fixed_seats,
    trained_with,
)
from collabtrain.players.trained_levels import last_levels
from collabtrain.records import TrainedWith
from collabtrain.records.files import PathLike, read_json
from collabtrain.records.folders import JOB


def load_team(
    source: PathLike,
    *,
    fixed_seats: Mapping[Any, PlayerLike] | None = None,
    base_model: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    load_in_4bit: bool = False,
    **game_args: Any,
) -> Team:
    """Loads agents that were trained on rows, with their prompts, roles and token limits. They decode greedily.

    Neither the training data nor its scorer is needed.

    Args:
        source: A run, checkpoint or adapter folder, or the Hub id of a published adapter.
        fixed_seats: Other players for some seats, each as `load_player` takes it. A seat that was fixed in training
            keeps its model. If an endpoint or a function held it, name that again here. A program's seats go by the
            names of its agents.
        base_model: The Hub id or folder of the base model, in place of the one that the adapter records.
        device: Such as "cpu" or "cuda:1". By default a CUDA GPU, or else the CPU.
        dtype: "float32", "bfloat16" or "float16". By default bf16 on a GPU that has it, or else fp32.
        load_in_4bit: Whether bitsandbytes quantises the model.
        **game_args: Settings of the game in place of the recorded ones, such as `prompts` that publishing withheld.
            A `program` is always given, as the function or as `module:function`, since no record chooses code to run.

    Returns:
        The team. Call it with the columns that it was trained on.

    Raises:
        UsageError: If it was not trained on rows, or a setting or a fixed seat's player has to be given again.

    Example:
        ```python
        from collabtrain import load_team

        team = load_team("runs/helpdesk")
        result = team(question="Where is the parcel going?", context="It is going to Lyon.")
        print(result.answer, result.messages)
        ```
    """
    name = os.path.expanduser(source)
    trained = training_record(name)
    if "game" not in trained:
        raise UsageError(
            f"{name} is no run, checkpoint or adapter of collabtrain, here or within reach on the Hub: it has no "
            f"{TRAINED_WITH}. Check the name. To let any other model talk, use collabtrain.converse."
        )
    intake = intake_of(trained, game_args)
    if intake is None:
        raise UsageError(
            f"{name} was trained on {trained['game']}/{trained['level']}, which takes no rows. Play its tasks with "
            "`collabtrain eval` or `collabtrain play`, or give it your own text with collabtrain.converse."
        )
    if "program" in intake.withheld:
        raise UsageError(f"{name} was trained in a program, and its record never chooses code to run. Give program=...")
    if intake.withheld:
        wanted = ", ".join(f"{setting}=..." for setting in intake.withheld)
        raise UsageError(f"Settings of {name} were withheld when it was published. Give load_team {wanted} again.")
    if isinstance(intake.game, ProgramGame) and isinstance(fixed_seats, Mapping):
        names = [agent for agent in fixed_seats if isinstance(agent, str)]
        agents = with_agents(intake.game.agents, names)
        fixed_seats = {agents.index(key) if key in names else key: player for key, player in fixed_seats.items()}
        intake = intake_of(trained, game_args | {"agents": agents}) or intake
    seats = range(intake.game.seats)
    fixed = _fixed_players(name, trained, fixed_seats or {}, seats)

    options: dict[str, Any] = {"device": device, "dtype": dtype, "load_in_4bit": load_in_4bit}
    policy = load_player(os.path.abspath(name) if Path(name).exists() else name, base_model=base_model, **options)
    named = functools.cache(functools.partial(load_player, **options))  # a model in several seats loads once
    others = {seat: named(player) if isinstance(player, str) else load_player(player) for seat, player in fixed.items()}
    return Team(intake, [others.get(seat, policy) for seat in seats])


def training_record(name: str) -> TrainedWith:
    """An adapter's record. Where that does not say which seats were fixed, the run that it lies in may."""
    trained = trained_with(name)
    if trained and "fixed_seats" not in trained and Path(name).is_dir():
        jobs = [parent / JOB for parent in Path(model_folder(name)).resolve().parents[:2]]
        job = next((read_json(path) for path in jobs if path.exists()), {})
        if fixed := job.get("settings", {}).get("fixed_seats"):
            trained["fixed_seats"] = fixed
    return trained


def intake_of(trained: TrainedWith, game_args: Mapping[str, Any] | None = None) -> Intake | None:
    """That of the run's own game, or else of the first game in its mix that takes rows."""
    for place, played in enumerate(last_levels(trained)):
        levels = game_levels(played["game"])
        level_name = (played["level"] or next(iter(levels))).lower()
        if level_name not in levels:
            raise unknown(f"level of {played['game']}", level_name, levels)
        level = levels[level_name]
        known = [setting.name for setting in fields(level) if setting.name != "twin"]
        settings = {name: value for name, value in played["settings"].items() if name in known}
        if level.is_program:
            settings["program"] = WITHHELD
        seats = None if place else len(trained.get("roles", ())) or None
        if intake := level.intake(settings | dict(game_args or {}), seats):
            for name in game_args or {}:
                if name not in known:
                    raise unknown("setting", name, known)
            return intake
    return None


def seats_to_fill(trained: TrainedWith) -> dict[int, str]:
    """The fixed seats whose player the caller must name, since no stored file may choose where rows are sent."""
    fixed = read_fixed_seats(trained.get("fixed_seats", []), MAX_SEATS)
    return {seat: name for seat, name in fixed.items() if name == WITHHELD or not names_a_model(name)}


def _fixed_players(
    name: str, trained: TrainedWith, given: Mapping[int, PlayerLike], seats: range
) -> dict[int, PlayerLike]:
    if not isinstance(given, Mapping) or not set(given) < set(seats):
        raise UsageError(f"fixed_seats maps some of the seats 0 to {len(seats) - 1} to players, and must leave one.")
    if missing := {seat: player for seat, player in seats_to_fill(trained).items() if seat not in given}:
        raise UsageError(
            f"{name} was trained with --fixed_seats, so it has not learnt every seat. Name who plays the others, "
            f"with fixed_seats={seats_argument(missing)}."
        )
    return {**read_fixed_seats(trained.get("fixed_seats", []), MAX_SEATS), **given}


def seats_argument(players: Mapping[int, str]) -> str:
    """As Python. An endpoint's address stays out, since it may hold a key."""
    shown = {
        seat: "PLAYER" if name == WITHHELD else name.partition("@")[0] + ("@URL" if "@" in name else "")
        for seat, name in players.items()
    }
    return repr(shown)
