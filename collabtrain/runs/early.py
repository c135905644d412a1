"""Running the checks of a training command that need no torch first, since importing it and TRL takes seconds."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

from collabtrain.errors import refuse_all
from collabtrain.games.presets import Flags
from collabtrain.games.registry import game_levels
from collabtrain.players.loading import trained_with
from collabtrain.processes import prepare_jax
from collabtrain.records.folders import check_folder
from collabtrain.runs.fitting import folder_for, merged, presets_for
from collabtrain.runs.game_flags import game_faults
from collabtrain.runs.given import JobSettings, declared, read_given
from collabtrain.training.clashes import clashes
from collabtrain.training.flag_names import REFUSED, WORKING
from collabtrain.training.own_settings import OWN_DEFAULTS, OwnSettings

_OF_TRL = ("output_dir", "model_name_or_path", "resume_from_checkpoint")  # plain text


def refuse_early(game: str, argv: Sequence[str], algo: str) -> None:
    """Refuses only what the job would be refused for later, on any hardware."""
    levels = game_levels(game)
    parser = _parser()
    flags, unread_words = parser.parse_known_args(argv)
    written = {name: value for name, value in vars(flags).items() if value not in (None, [])}
    if any(Path(written.get(name, "")).is_fifo() for name in ("config", "prompts")):  # a pipe can be read only once
        return
    given, unread = read_given(game, written, algo, declared(parser, OwnSettings, JobSettings))
    in_file = set(unread.values()) - set(vars(flags))
    if in_file & {*WORKING, *REFUSED} or {word[2:] for word in unread_words} & {*REFUSED}:
        return  # a recipe for TRL has faults that only TRL can find, and gets them all in one message

    presets = presets_for(levels, given)
    faults = list(unread)
    is_new = not given.get("resume_from_checkpoint")  # or its record would stand in for the preset
    if is_new and "game_args" not in unread.values():
        prepare_jax()
        on_cpu, on_gpu = (dict(presets.get(given.get("preset") or name, {})) for name in ("cpu", "gpu"))
        shared = [fault for fault in _faults(game, on_cpu, given) if fault in _faults(game, on_gpu, given)]
        adapter = given.get("init_adapter") or given.get("model_name_or_path")
        if shared and not (adapter and trained_with(adapter)):  # an adapter may bring what is missing
            faults += shared
    refuse_all(faults, given.get("config"))
    name = given.get("preset", "")
    if is_new and not given.get("probe") and (name or given.get("output_dir")):  # or the hardware names the folder
        check_folder(Path(folder_for(game, name, dict(presets.get(name, {})), given)).expanduser(), {}, resume=False)


def _faults(game: str, preset: Flags, given: Flags) -> list[str]:
    values = merged(preset, {}, {}, given, game_levels(game))
    return [*clashes(OWN_DEFAULTS | values, OWN_DEFAULTS), *game_faults(game, values)]


def _parser() -> argparse.ArgumentParser:
    """A flag with no value is left to the full parser to judge."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    kinds = get_type_hints(OwnSettings) | get_type_hints(JobSettings) | dict.fromkeys(_OF_TRL, str)
    for name, kind in kinds.items():
        spellings = {f"--{name}", f"--{name.replace('_', '-')}"}
        if list in map(get_origin, (kind, *get_args(kind))):
            parser.add_argument(*spellings, dest=name, nargs="*")
        else:
            is_switch = kind is bool or name == "resume_from_checkpoint"
            parser.add_argument(*spellings, dest=name, nargs="?", const="true" if is_switch else None)
    return parser
