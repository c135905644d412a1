"""The settings of a training job that are not the trainer's: its model, its adapter and its game."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trl import ModelConfig

from collabtrain.games.presets import Flags
from collabtrain.runs.given import JobSettings


@dataclass
class JobArguments(JobSettings, ModelConfig):
    """TRL's model flags, and those that choose the game."""

    use_peft: bool = True
    lora_dropout: float = 0.0

    @property
    def lora(self) -> dict[str, Any]:
        """The `--lora_*` flags, as keywords of `LoraConfig`."""
        return {keyword: getattr(self, name) for keyword, name in LORA_FLAGS.items()}


# A keyword of `LoraConfig`, and the flag that sets it.
LORA_FLAGS = {
    "task_type": "lora_task_type",
    "r": "lora_r",
    "lora_alpha": "lora_alpha",
    "target_modules": "lora_target_modules",
    "target_parameters": "lora_target_parameters",
    "modules_to_save": "lora_modules_to_save",
    "use_rslora": "use_rslora",
    "use_dora": "use_dora",
}
# Changing one of these is refused, for this reason.
FIXED = {
    "use_peft": "Only LoRA adapters are trained.",
    "lora_dropout": "Adapters are trained without dropout, so that the loss sees the policy.",
}


def job_faults(values: Flags, given: Flags) -> Iterator[str]:
    """The faults of these settings among the merged `values`. `given` has the user's own."""
    if not values.get("model_name_or_path"):
        yield "Name a model with --model_name_or_path."
    for name, reason in FIXED.items():
        if name in values and values[name] != getattr(JobArguments, name):
            yield f"{reason} Leave out --{name}."
    for function in values.get("reward_funcs", ()):
        is_address = isinstance(function, str) and (":" in function or "." in function)
        if not is_address and not callable(function):
            yield f"--reward_funcs takes module:function, not {function!r}. The game's own reward needs no entry."
    if given.get("init_adapter"):
        for name in LORA_FLAGS.values():
            if name in given:
                yield f"{given['init_adapter']} sets the adapter's shape, as the --init_adapter. Leave out --{name}."
