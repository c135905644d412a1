"""Fitting a preset to a job. What the user did not ask for gives way wherever it would be refused."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from collabtrain.errors import unknown
from collabtrain.games.game import Game, has_twin_prompt
from collabtrain.games.presets import Flags
from collabtrain.games.registry import level_for
from collabtrain.rl.mix import read_entry
from collabtrain.rl.starts import RandomStarts
from collabtrain.runs.game_flags import with_fixed_agents
from collabtrain.training.clashes import ADAM_SETTINGS, idle_settings
from collabtrain.training.own_settings import ITERATIONS, OWN_DEFAULTS
from collabtrain.training.setting_types import as_switch

Levels = Mapping[str, type[Game]]

_SFT = "steps episodes curriculum solo_script team_script solo_share hard_share samples roles"
# The settings that shape the scripts' part in a run, by the one that turns that part on.
_SHAPING = {
    "warm_start_steps": [f"warm_start_{name}" for name in _SFT.split()],
    "lead_in": ["window", "even_situations"],
}


def presets_for(levels: Levels, given: Flags) -> Mapping[str, Mapping[str, Any]]:
    """The presets on offer. A program has its own, and its level is noted in `given`."""
    first = next(iter(levels.values()))
    kind = levels.get(level_for(levels, given.get("level"), given["game_args"]), first)
    presets = (kind if kind.is_program else first).presets
    if kind.is_program:
        given["level"] = kind.level
    if given.get("preset") not in (None, "none", *presets):
        raise unknown("preset", given["preset"], presets)
    return presets


def folder_for(game: str, preset_name: str, preset: Flags, given: Flags) -> str:
    if given.get("output_dir"):
        return given["output_dir"]
    checkpoint = given.get("resume_from_checkpoint")
    if checkpoint and Path(checkpoint, "trainer_state.json").is_file():
        return str(Path(checkpoint).parent)
    if "output_dir" in preset:
        return preset["output_dir"]
    name = game.rpartition(":")[2].lower()
    return f"runs/{name}-ppo-{preset_name}" if given.get("algo") == "ppo" else f"runs/{name}-{preset_name}"


def merged(preset: Flags, found: Flags, recorded: Flags, given: Flags, levels: Levels) -> Flags:
    """A job's settings. `found` is what the hardware and an existing adapter change in the preset."""
    values = with_fixed_agents(override(_implied(preset, found, recorded, given, levels), given))
    return values | {"game_args": _with_switches(values["game_args"], _level(values.get("level"), levels))}


def _implied(preset: Flags, found: Flags, recorded: Flags, given: Flags, levels: Levels) -> Flags:
    """All that lies between the defaults and the user's own settings."""
    algo = (OWN_DEFAULTS | recorded | given)["algo"]
    plain = {"algo": algo, "num_iterations": ITERATIONS[algo]}
    shared = {name: value for name, value in preset.items() if name not in ("ppo", "twin")}
    implied = override(shared | plain, preset.get("ppo", {})) if algo == "ppo" else override(plain, shared)
    level = _level(given.get("level") or (implied | recorded).get("level"), levels)
    if level and implied.get("credit") == "twin" and not recorded:
        dropped = [name for name in _SHAPING if implied.get(name) and not preset.get("twin", {}).get(name, True)]
        implied["credit"] = credit_in_place_of_twin(given, level, dropped) or "twin"
    if algo == "grpo" and (implied | recorded | given).get("credit") == "twin":
        implied = override(implied, preset.get("twin", {}))
    implied = override(implied, found)
    if given.get("mix"):
        implied = without_token_limits(implied)
    implied |= recorded
    if level and level is not _level(implied.get("level"), levels):
        implied = fit_level(implied, level)
    if level and not recorded:
        implied = fit_scripts(implied, given, level)
    return fit_given(implied, given)


def _level(name: str | None, levels: Levels) -> type[Game] | None:
    return levels.get(name.lower()) if name else next(iter(levels.values()))


def _with_switches(game_args: Flags, level: type[Game] | None) -> Flags:
    switches = {field.name for field in fields(level) if isinstance(field.default, bool)} if level else set()
    return {name: as_switch(value) if name in switches else value for name, value in game_args.items()}


def override(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> Flags:
    """The settings of both. `upper` wins, and within `game_args` and its prompts it does so key by key."""
    below, above = lower.get("game_args") or {}, upper.get("game_args") or {}
    game_args = {**below, **above, "prompts": {**below.get("prompts", {}), **above.get("prompts", {})}}
    if not game_args["prompts"]:
        del game_args["prompts"]
    return {**lower, **upper, "game_args": game_args}


def without_token_limits(implied: Flags) -> Flags:
    """A preset's limits suit only its own level's messages. Without them, each game has its own."""
    return {name: value for name, value in implied.items() if name not in ("max_completion_length", "seat_max_tokens")}


def credit_in_place_of_twin(given: Flags, level: type[Game], dropped: Sequence[str] = ()) -> str | None:
    """None if the twin can read every game of the job, and the user has set nothing that only another credit takes.

    `dropped` are the parts of the preset that twin credit does without.
    """
    levels = [level, *(type(read_entry(entry)[0]) for entry in given.get("mix", ()))]
    if any(name.startswith("listener_") for name in given):
        return "listener"
    shapes_dropped = any(given.get(name) for part in dropped for name in _SHAPING[part])
    if shapes_dropped or given.keys() & {"max_forks", "hard_skip"} or not all(map(has_twin_prompt, levels)):
        return "message"
    return None


def fit_level(implied: Flags, level: type[Game]) -> Flags:
    """Leaves out what was written for another level, where this one cannot take it."""
    fitted = without_token_limits(implied)
    settings = {field.name for field in fields(level)}
    fitted["game_args"] = {key: value for key, value in implied["game_args"].items() if key in settings}
    prompts = fitted["game_args"].pop("prompts", {})
    if not implied.get("level"):  # a preset that names its level has worded that level's rules
        fitted["game_args"]["prompts"] = {key: text for key, text in prompts.items() if key in level.wording}
    else:
        fitted.pop("reward_funcs", None)
    for setting in ("lead_in", "warm_start_solo_script", "warm_start_team_script"):
        if fitted.get(setting) not in (*level.scripts, "self"):
            fitted.pop(setting, None)
    if not level.interim_rewards:
        fitted.pop("lead_in", None)
    if fitted.get("credit") == "listener" and level.answer_key is Game.answer_key:
        del fitted["credit"]
    return fitted


def fit_scripts(implied: Flags, given: Flags, level: type[Game]) -> Flags:
    """Leaves out what needs a script or a solo twin that the level lacks."""
    fitted = dict(implied)
    has_twin = "solo" in level.twins
    if not has_twin:
        fitted.pop("solo_share", None)
    has_script = fitted.get("warm_start_solo_script") in level.scripts and not given.get("mix")
    if "warm_start_samples" in fitted and not (has_script and (fitted | given).get("lead_in")):
        # Only the preset's own level is sure to have its script, and only single decisions are cheap to sample again.
        del fitted["warm_start_samples"]
        fitted.pop("warm_start_solo_script", None)
    settings = OWN_DEFAULTS | fitted | given
    if RandomStarts(lead_in=settings["lead_in"]).missing_scripts(level):
        fitted.pop("warm_start_hard_share", None)
        fitted["hard_share"] = OWN_DEFAULTS["hard_share"] if settings["mix"] else 0.0
    if settings["warm_start_steps"] and not settings["warm_start_episodes"]:
        shows_solo = has_twin and settings["warm_start_solo_script"] in level.scripts
        shows_team = settings["warm_start_team_script"] in level.scripts
        if not shows_solo and not shows_team:
            fitted["warm_start_steps"] = 0
        elif not shows_solo:
            fitted["warm_start_solo_share"] = 0.0
        elif not shows_team:
            fitted["warm_start_solo_share"] = 1.0
    return fitted


def fit_given(implied: Flags, given: Flags) -> Flags:
    """Leaves out what has no effect beside the other settings, or contradicts the user's."""
    fitted = dict(implied)
    if fitted.get("credit") == "listener" and fitted.get("lead_in") and not _suits_listeners(given):
        fitted["credit"] = "message"  # single decisions are rewarded, which needs no key and no probabilities
    if given.get("warm_start_episodes"):
        fitted.pop("warm_start_curriculum", None)
    if given.get("warm_start_curriculum"):
        fitted.pop("warm_start_episodes", None)
    shapes_team_rows = given.keys() & {"warm_start_team_script", "warm_start_hard_share"}
    if shapes_team_rows and fitted.get("warm_start_solo_share") == 1:
        del fitted["warm_start_solo_share"]
    if given.keys() & ADAM_SETTINGS and fitted.get("optim") == "muon":
        del fitted["optim"]
    # A preset's rewards are scaled to its credit, and weights that come alone are for rewards that a program passes.
    if given.get("reward_weights") or given.get("credit", fitted.get("credit")) != fitted.get("credit"):
        fitted.pop("reward_funcs", None)
    if given.get("wording") == "full":
        fitted.pop("max_completion_length", None)
    if 0 in given.get("frozen_seats", ()):  # seat 0 plays the solo episodes
        fitted.pop("solo_share", None)
    while idle := fitted.keys() & idle_settings(OWN_DEFAULTS | fitted | given):  # one that goes may leave others idle
        fitted = {name: value for name, value in fitted.items() if name not in idle}
    return fitted


def _suits_listeners(given: Flags) -> bool:
    players = [*given.get("partners", ()), *given.get("fixed_seats", ())]
    if given.get("hard_skip") or any(re.search(r"\w\w:", player) for player in players):  # as in scripted:expert
        return False
    mixed = [type(read_entry(entry)[0]) for entry in given.get("mix", ())]
    return all(level.answer_key is not Game.answer_key for level in mixed)
