"""The training command line. A flag beats the config file, which beats the preset."""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn

import torch
from transformers import HfArgumentParser
from transformers.utils.logging import disable_progress_bar
from trl import ModelConfig, get_quantization_config

from collabtrain.errors import UsageError, first_line, refuse_unread, unknown
from collabtrain.files import read_yaml
from collabtrain.models.loading import adapter_config
from collabtrain.players.loading import model_folder
from collabtrain.processes import prepare_process
from collabtrain.registry import game_levels, game_settings
from collabtrain.terminal import say
from collabtrain.training.config import CollabConfig


@dataclass
class JobArguments(ModelConfig):
    """TRL's model flags, and those that choose the game."""

    preset: str | None = field(default=None, metadata={"help": "A training budget, or none. Default: by hardware."})
    config: str | None = field(default=None, metadata={"help": "A YAML file of flags, without their dashes."})
    level: str | None = field(default=None, metadata={"help": "The game's level."})
    game_args: Any = field(default=None, metadata={"help": "The game's settings, as JSON."})
    prompts: str | None = field(default=None, metadata={"help": "A YAML file that replaces the game's wording."})
    reward_funcs: list[str] = field(default_factory=list, metadata={"help": "Your own rewards, as module:function."})
    threads: int | None = field(default=None, metadata={"help": "CPU threads of each process. Default: all cores."})
    lora_target_modules: list[str] | None = field(default=None, metadata={"help": "Default: all linear layers."})
    use_peft: bool = field(default=True, metadata={"help": "Always on: only adapters are trained."})
    lora_dropout: float = field(default=0.0, metadata={"help": "Always 0: the loss must see the policy that sampled."})

    @property
    def lora(self) -> dict[str, Any]:
        """The `--lora_*` flags, as keywords of `LoraConfig`."""
        return {
            "task_type": self.lora_task_type,
            "r": self.lora_r,
            "lora_alpha": self.lora_alpha,
            "target_modules": self.lora_target_modules,
            "target_parameters": self.lora_target_parameters,
            "modules_to_save": self.lora_modules_to_save,
            "use_rslora": self.use_rslora,
            "use_dora": self.use_dora,
        }


class _Parser(HfArgumentParser):
    def __init__(self) -> None:
        super().__init__((CollabConfig, JobArguments), allow_abbrev=False, description=__doc__)
        for action in self._actions:
            if action.dest == "resume_from_checkpoint":
                action.nargs, action.const = "?", "latest"
            if action.dest in ("game_args", "model_init_kwargs"):
                action.type = str

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def parse_arguments(
    game: str, argv: Sequence[str] | None = None, algo: str = "grpo"
) -> tuple[CollabConfig, JobArguments]:
    """Reads a training command's flags, and sets up the process: its threads, and JAX on the CPU."""
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser()
    names = [each.name for kind in (CollabConfig, JobArguments) for each in fields(kind)]
    given = _read(parser, argv, names)
    if given.get("config"):
        given = (
            _read(parser, _as_flags(read_yaml(given["config"]), names, given["config"]), names, given["config"]) | given
        )

    on_gpu = torch.cuda.is_available() and not given.get("use_cpu")
    presets = next(iter(game_levels(game).values())).presets
    preset = (given.get("preset") or ("gpu" if on_gpu else "cpu")).lower()
    if preset not in (*presets, "none") and given.get("preset"):
        raise unknown("preset", preset, presets)
    algo = given.get("algo", algo).lower()
    folder = "-".join([game.rpartition(":")[2].lower(), *([algo] if algo == "ppo" else []), preset])
    values = {"output_dir": f"runs/{folder}", "algo": algo, **presets.get(preset, {})}
    for_ppo = values.pop("ppo", {})
    if algo == "ppo":
        values |= {"credit": "episode", "refill_rounds": 0, "num_iterations": 2, **for_ppo}
    if given.get("init_adapter"):
        values |= _from_adapter(given)
    if not on_gpu or not torch.cuda.is_bf16_supported():
        values |= {"bf16": False, "dtype": "float32"}
    if Path(given.get("resume_from_checkpoint") or "", "trainer_state.json").is_file():
        values["output_dir"] = str(Path(given["resume_from_checkpoint"]).parent)
    args, job = _build(values | given | {"preset": preset})

    prepare_process(job.threads)
    disable_progress_bar()
    why = "" if given.get("preset") else f" (as there is {'a' if on_gpu else 'no'} GPU)"
    where = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    level = f"{game}/{job.level}" if job.level else game
    say(f"Preset {preset}{why}: {algo.upper()} of {job.model_name_or_path} on {level}, in {job.dtype}, on {where}.")
    return args, job


def _from_adapter(given: Mapping[str, Any]) -> dict[str, Any]:
    """An existing adapter brings its base model and its shape, and needs no warm start."""
    for name in given:
        if name.startswith("lora_") or name in ("use_rslora", "use_dora"):
            raise UsageError(f"--init_adapter sets the adapter's shape. Leave out --{name}.")
    base = adapter_config(model_folder(given["init_adapter"])).base_model_name_or_path
    return {"model_name_or_path": base, "warm_start_steps": 0}


def _read(parser: _Parser, argv: list[str], names: Sequence[str], source: str = "") -> dict[str, Any]:
    """Only the settings that `argv` names."""
    unset = object()
    try:
        namespace, rest = parser.parse_known_args(argv, argparse.Namespace(**dict.fromkeys(names, unset)))
    except UsageError as error:
        raise UsageError(f"{source}: {error}" if source else str(error)) from error
    refuse_unread(rest, [f"--{name}" for name in names])
    given = {name: value for name, value in vars(namespace).items() if value is not unset}
    optional = ("lead_in", "resume_from_checkpoint")
    return {
        name: None if name in optional and value.lower() in ("none", "false") else value
        for name, value in given.items()
    }


def _as_flags(settings: Mapping[str, Any], names: Sequence[str], source: str) -> list[str]:
    """A config file goes through the same parser as the flags, so that `1e-4` is a number in both."""
    flags = []
    for name, value in settings.items():
        if name not in names:
            raise unknown(f"setting in {source}:", name, names)
        if isinstance(value, list):
            flags += [f"--{name}", *(json.dumps(each) if isinstance(each, dict) else str(each) for each in value)]
        elif isinstance(value, bool) and name.endswith("_strategy"):  # YAML reads a bare `no` as false
            flags.append(f"--{name}=no")
        elif value is not None or name == "lead_in":
            flags.append(f"--{name}={json.dumps(value, default=str) if isinstance(value, dict) else value}")
    return flags


def _build(values: dict[str, Any]) -> tuple[CollabConfig, JobArguments]:
    if not values.get("model_name_or_path"):
        raise UsageError("Name a model with --model_name_or_path.")
    if values.get("lora_dropout") or not values.get("use_peft", True):
        raise UsageError("Only LoRA adapters without dropout are trained. Leave out --lora_dropout and --use_peft.")
    for name in ("threads", "lora_r"):
        if values.get(name, 1) < 1:
            raise UsageError(f"--{name} must be at least 1.")
    values.setdefault("lora_target_modules", ["all-linear"])
    values["game_args"] = game_settings(values.get("game_args"), values.get("prompts"))
    try:
        args, job = (
            kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})
            for kind in (CollabConfig, JobArguments)
        )
    except (ValueError, ImportError) as error:
        raise UsageError(first_line(error)) from error
    options = {
        "dtype": job.dtype,
        "revision": values.get("model_revision"),
        "attn_implementation": job.attn_implementation,
        "quantization_config": get_quantization_config(job),
    }
    args.model_init_kwargs = {name: value for name, value in options.items() if value} | (args.model_init_kwargs or {})
    return args, job
