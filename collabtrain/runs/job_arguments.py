"""The settings of a training job that are not the trainer's: its model, its adapter and its game."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from trl import ModelConfig

from collabtrain.games.presets import Flags
from collabtrain.training.setting_types import ANY_CASE, Count, setting


@dataclass
class JobArguments(ModelConfig):
    """TRL's model flags, and those that choose the game."""

    preset: Annotated[str, ANY_CASE] | None = setting(None, "A training budget, or none. Default: by hardware.")
    config: str | None = setting(None, "A YAML file of flags, without their dashes.")
    level: Annotated[str, ANY_CASE] | None = setting(None, "The game's level.")
    game_args: dict[str, Any] = setting({}, "The game's settings, as JSON.")
    dataset_name: str | None = setting(None, "The file or Hub id of a game that reads rows.")
    dataset_config: str | None = setting(None, "One of that dataset's configs.")
    views: list[str] | None = setting(None, "The column that each agent sees, or one column of lists.")
    answer: str | None = setting(None, "The column with the right answer, or none for a teacher's answers.")
    teacher: str | None = setting(None, "With --answer none, any player. Default: the base model.")
    program: str | None = setting(None, "Your own agents: module:function, of a row and an OpenAI client.")
    solo_program: str | None = setting(None, "A program in which one agent sees everything, for the gap.")
    agent: list[str] = setting([], "NAME=PLAYER: it plays that agent of the program, and is not trained.")
    scorer: str | None = setting(None, "module:function, which scores an answer from 0 to 1.")
    judge: str | None = setting(None, "Any player, who scores a program's runs by the rubric.")
    rubric: str | None = setting(None, "A text file that says what makes an answer good.")
    prompts: dict[Any, Any] | str | None = setting(None, "A YAML file that replaces the game's wording.")
    wording: Literal["full", "terse"] | None = setting(None, "Where prompts are terse, full gives the rules.")
    reward_funcs: list[Any] = setting([], "Your own rewards, as module:function.")
    threads: Count | None = setting(None, "CPU threads of each process. Default: all cores.")
    lora_r: Count = setting(16, "The adapter's rank.")
    lora_target_modules: list[str] | None = setting(None, "Default: all linear layers.")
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
