"""The settings that a run recorded when it began. They stand in for the preset when it is resumed."""

import copy
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.games.presets import Flags
from collabtrain.records import answers
from collabtrain.runs.job_arguments import LORA_FLAGS
from collabtrain.training.config import DEFAULTS, recorded_job
from collabtrain.training.resuming import FREE_SETTINGS, HARDWARE_SETTINGS
from collabtrain.training.unsupported import UNSUPPORTED


def recorded_settings(folder: str, levels: Mapping[str, type[Game]], preset: Flags, given: Flags) -> Flags:
    """A value for each setting that decides what the run learns. Empty unless a run on these levels is resumed.

    A setting that is newer than the run gets its plain default, which is how the run has behaved so far.
    """
    job = recorded_job(folder) if given.get("resume_from_checkpoint") else {}
    if job.get("level") not in levels:
        return {}
    began_with, asked_for = job.get("preset"), given.get("preset")
    if began_with and asked_for and began_with != asked_for:
        raise UsageError(
            f"{folder} holds a run of the preset {began_with}, not {asked_for}. Choose another --output_dir."
        )
    answers.recover_from(folder)
    settings = {
        name: job["settings"].get(name, copy.copy(default))
        for name, default in DEFAULTS.items()
        if name not in UNSUPPORTED and name not in HARDWARE_SETTINGS and not name.startswith(FREE_SETTINGS)
    }
    if job["settings"].get("use_vllm") is False:  # a run that had it may go on where there is none
        settings["use_vllm"] = False
    settings["model_name_or_path"] = job.get("model")
    settings["level"] = job["level"]
    settings["game_args"] = _changed_game_args(job.get("game_args", {}), levels[job["level"]])
    # Only the names of rewards are recorded, so the user's own must be given again.
    rewards = job.get("reward_funcs") or ()
    settings["reward_funcs"] = [name for name in preset.get("reward_funcs", ()) if name.rpartition(":")[2] in rewards]
    if not settings["init_adapter"]:
        flags = LORA_FLAGS | {"revision": "model_revision"}
        settings |= {flags[keyword]: value for keyword, value in job.get("adapter", {}).items() if keyword in flags}
    return settings


def _changed_game_args(recorded: Mapping[str, Any], level: type[Game]) -> dict[str, Any]:
    """A default is left to the game, since JSON does not keep its type: a tuple comes back as a list."""
    defaults = {field.name: json.dumps(field.default, default=str) for field in fields(level)}
    return {name: value for name, value in recorded.items() if name in defaults and json.dumps(value) != defaults[name]}
