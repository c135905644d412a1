"""The settings of a training job that are not the trainer's: its model, its adapter and its game."""

from dataclasses import dataclass, field
from typing import Any

from trl import ModelConfig


@dataclass
class JobArguments(ModelConfig):
    """TRL's model flags, and those that choose the game."""

    preset: str | None = field(default=None, metadata={"help": "A training budget, or none. Default: by hardware."})
    config: str | None = field(default=None, metadata={"help": "A YAML file of flags, without their dashes."})
    level: str | None = field(default=None, metadata={"help": "The game's level."})
    game_args: dict[str, Any] = field(default_factory=dict, metadata={"help": "The game's settings, as JSON."})
    dataset_name: str | None = field(default=None, metadata={"help": "The file or Hub id of a game that reads rows."})
    dataset_config: str | None = field(default=None, metadata={"help": "One of that dataset's configs."})
    prompts: str | None = field(default=None, metadata={"help": "A YAML file that replaces the game's wording."})
    wording: str | None = field(default=None, metadata={"help": "'full' gives the rules, where prompts are terse."})
    reward_funcs: list[str] = field(default_factory=list, metadata={"help": "Your own rewards, as module:function."})
    threads: int | None = field(default=None, metadata={"help": "CPU threads of each process. Default: all cores."})
    lora_target_modules: list[str] | None = field(default=None, metadata={"help": "Default: all linear layers."})
    use_peft: bool = field(default=True, metadata={"help": "Always on: only adapters are trained."})
    lora_dropout: float = field(default=0.0, metadata={"help": "Always 0: the loss must see the policy that sampled."})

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
