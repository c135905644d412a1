"""What is wrong with a set of training settings. Every fault is found, so that one message can name them all."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from typing import Any

from transformers import TrainingArguments
from transformers.integrations import INTEGRATION_TO_CALLBACK, get_available_reporting_integrations
from trl import GRPOConfig

from collabtrain.errors import unknown
from collabtrain.evaluation.store import MAX_EPISODES

Settings = Mapping[str, Any]  # by name; each has the type of its field

# Of GRPO's own settings, only these have an effect here.
_GRPO_HONOURED = (
    "beta",
    "delta",
    "epsilon",
    "epsilon_high",
    "importance_sampling_level",
    "log_completions",
    "loss_type",
    "max_completion_length",
    "model_init_kwargs",
    "num_generations",
    "num_iterations",
    "reward_weights",
    "scale_rewards",
    "temperature",
    "trust_remote_code",
    "use_bias_correction_kl",
    "use_vllm",
    "vllm_gpu_memory_utilization",
    "vllm_group_port",
    "vllm_importance_sampling_clip_max",
    "vllm_importance_sampling_clip_min",
    "vllm_importance_sampling_correction",
    "vllm_importance_sampling_mode",
    "vllm_max_model_length",
    "vllm_mode",
    "vllm_model_impl",
    "vllm_server_base_url",
    "vllm_server_host",
    "vllm_server_port",
    "vllm_server_timeout",
    "vllm_tensor_parallel_size",
)
# Of the Trainer's, all have an effect but these.
_TRAINER_REFUSED = (
    "auto_find_batch_size",
    "bf16_full_eval",
    "data_seed",
    "dataloader_drop_last",
    "dataloader_num_workers",
    "deepspeed",
    "do_eval",
    "do_predict",
    "eval_accumulation_steps",
    "eval_delay",
    "eval_on_start",
    "eval_strategy",
    "fp16_full_eval",
    "fsdp",
    "fsdp_config",
    "gradient_accumulation_steps",
    "greater_is_better",
    "hub_always_push",
    "hub_revision",
    "hub_strategy",
    "include_num_input_tokens_seen",
    "label_smoothing_factor",
    "load_best_model_at_end",
    "metric_for_best_model",
    "neftune_noise_alpha",
    "num_train_epochs",
    "parallelism_config",
    "prediction_loss_only",
    "save_on_each_node",
    "save_only_model",
    "torch_compile",
    "torch_compile_backend",
    "torch_compile_mode",
    "torch_empty_cache_steps",
    "train_sampling_strategy",
    "use_liger_kernel",
)
_GRPO_ONLY = {field.name for field in fields(GRPOConfig)} - {field.name for field in fields(TrainingArguments)}
UNSUPPORTED = frozenset(_GRPO_ONLY.difference(_GRPO_HONOURED).union(_TRAINER_REFUSED))

ADAM_SETTINGS = ("adam_beta1", "adam_beta2", "adam_epsilon", "optim_args", "optim_target_modules")

_STEP_SIZE = "Set the size of a step with --tasks_per_step, and its memory with --tokens_per_batch."
_SOFTMAX = "The loss assumes samples from the plain softmax; use --temperature."
_FIXES = {
    **dict.fromkeys(("gradient_accumulation_steps", "generation_batch_size", "steps_per_generation"), _STEP_SIZE),
    **dict.fromkeys(("top_k", "top_p", "min_p", "repetition_penalty", "generation_kwargs"), _SOFTMAX),
    "num_train_epochs": "Tasks are generated, so there are no epochs; use --max_steps.",
    "eval_strategy": "Validation runs every --eval_steps.",
    "load_best_model_at_end": "A run's adapter/ is always its best checkpoint on validation.",
    "vllm_enable_sleep_mode": "The engine would reload its weights for every message.",
    "chat_template_kwargs": "Turn thinking on with --thinking_tokens.",
    "hub_strategy": "A run is published once, at its end.",
    "data_seed": "Training tasks follow --seed.",
}

# What a number must be, the test of that, and the settings that it holds for. A list is tested item by item.
_RANGES: tuple[tuple[str, Callable[[float], bool], tuple[str, ...]], ...] = (
    (
        "at least 1",
        lambda number: number >= 1,
        (
            "cache_tokens",
            "critic_steps",
            "eval_steps",
            "max_completion_length",
            "max_forks",
            "max_steps",
            "num_iterations",
            "per_device_eval_batch_size",
            "per_device_train_batch_size",
            "save_steps",
            "seat_max_tokens",
            "snapshot_steps",
            "tasks_per_step",
            "test_episodes",
            "tokens_per_batch",
            "validation_episodes",
            "warm_start_batch_size",
            "warm_start_samples",
            "window",
        ),
    ),
    (f"at most {MAX_EPISODES}", lambda number: number <= MAX_EPISODES, ("test_episodes", "validation_episodes")),
    ("at least 2", lambda number: number >= 2, ("num_generations",)),
    (
        "0 or more",
        lambda number: number >= 0,
        (
            "beta",
            "epsilon",
            "epsilon_high",
            "listener_answer_weight",
            "listener_cut_penalty",
            "listener_message_weight",
            "logging_steps",
            "refill_rounds",
            "thinking_tokens",
            "hard_skip",
            "warm_start_steps",
            "warmup_steps",
            "weight_decay",
        ),
    ),
    (
        "above 0",
        lambda number: number > 0,
        ("critic_learning_rate", "learning_rate", "temperature", "warm_start_learning_rate"),
    ),
    (
        "from 0 to 1",
        lambda number: 0 <= number <= 1,
        ("gamma", "hard_share", "lam", "solo_share", "warm_start_hard_share", "warm_start_solo_share"),
    ),
    ("above 0 and at most 1", lambda number: 0 < number <= 1, ("warm_start_best_share",)),
    ("0 or more and below 1", lambda number: 0 <= number < 1, ("adam_beta1", "adam_beta2")),
    ("from 0 to 2**32 - 1", lambda number: 0 <= number < 2**32, ("seed",)),
)
_CHOICES = {
    "algo": ("grpo", "ppo"),
    "credit": ("episode", "message", "listener"),
    "final_settings": ("muted", "swapped"),
    "importance_sampling_level": ("token", "sequence"),
    "loss_type": ("dapo", "cispo", "grpo", "dr_grpo", "bnpo"),
    "save_strategy": ("steps", "no"),
    "scale_rewards": ("group", "none"),
    "vllm_importance_sampling_mode": ("token_truncate", "token_mask"),  # rows are too long to weigh whole
    "warm_start_optim": ("adamw", "muon"),
}
# `accelerate launch` passes its config on in these variables.
_SHARDING = {
    "ACCELERATE_USE_FSDP": "FSDP",
    "ACCELERATE_USE_DEEPSPEED": "DeepSpeed",
    "ACCELERATE_USE_MEGATRON_LM": "Megatron-LM",
}
_UNLISTED_TRACKERS = ("azure_ml", "flyte", "kubeflow")  # Transformers may not list these even where they are installed


def find_faults(settings: Settings, defaults: Settings) -> list[str]:
    """A sentence or two for each fault, which name its cause and its fix."""
    faults = {}  # one for each setting
    for name, need in _unmet_ranges(settings):
        faults[name] = f"--{name} must be {need}, not {settings[name]!r}."
    for name, need in idle_settings(settings).items():
        if settings[name] != defaults[name]:
            faults[name] = f"--{name} has no effect without {need}. Leave it out."
    for name in defaults:
        if name in UNSUPPORTED and settings[name] != defaults[name]:
            faults[name] = f"--{name} is not supported. {_FIXES.get(name, 'Leave it out.')}"
    if settings["warm_start_episodes"] and settings["warm_start_curriculum"]:
        faults["warm_start_curriculum"] = (
            "--warm_start_curriculum orders scripted play, not a file of episodes. Give only one."
        )
    return [*faults.values(), *_tracker_faults(settings["report_to"]), *_launch_faults()]


def idle_settings(settings: Settings) -> dict[str, str]:
    """The settings that would have no effect beside the others, each with what it needs."""
    needs = (
        ("--algo ppo", settings["algo"] == "ppo", ("gamma", "lam", "critic_learning_rate", "critic_steps")),
        ("--algo grpo", settings["algo"] != "ppo", ("credit", "max_forks", "scale_rewards", "refill_rounds")),
        (
            "--credit listener",
            settings["credit"] == "listener",
            ("listener_message_weight", "listener_answer_weight", "listener_cut_penalty"),
        ),
        ("another --optim than muon", settings["optim"] != "muon", ADAM_SETTINGS),
        ("--push_to_hub", settings["push_to_hub"], ("hub_model_id", "hub_private_repo")),
        ("a --lead_in", settings["lead_in"], ("window", "hard_skip")),
        ("episode or message credit", settings["algo"] != "ppo" and settings["credit"] != "listener", ("hard_skip",)),
        ("--warm_start_steps", settings["warm_start_steps"], ("warm_start_episodes", "warm_start_roles")),
        ("scripts, and no --warm_start_episodes", not settings["warm_start_episodes"], ("warm_start_samples",)),
        ("--warm_start_episodes", settings["warm_start_episodes"], ("warm_start_best_share",)),
    )
    return {name: need for need, met, names in needs if not met for name in names}


def _items(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _unmet_ranges(settings: Settings) -> Iterator[tuple[str, str]]:
    for need, holds, names in _RANGES:
        for name in names:
            if not all(map(holds, _items(settings[name]))):
                yield name, need
    for name, choices in _CHOICES.items():
        if not all(item in choices for item in _items(settings[name])):
            yield name, f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
    for name, value in settings.items():
        numbers = [item for item in _items(value) if isinstance(item, float)]
        may_be_infinite = name.startswith("vllm_")
        if any(math.isnan(number) or (math.isinf(number) and not may_be_infinite) for number in numbers):
            yield name, "a finite number"
    if not all(re.fullmatch(r"\w{1,40}", role, re.ASCII) for role in settings["roles"]):
        yield "roles", "plain words"
    if not settings["partners"]:
        yield "partners", "one partner or more"
    if not settings["thinking_tokens"]:
        yield "thinking_tokens", "one budget or more"
    if not settings["disable_dropout"]:
        yield "disable_dropout", "true"


def _tracker_faults(report_to: str | list[str] | None) -> Iterator[str]:
    trackers = _items(report_to)
    if trackers in (["none"], ["all"]):
        return
    for tracker in trackers:
        if tracker not in INTEGRATION_TO_CALLBACK:
            yield str(unknown("tracker for --report_to", tracker, INTEGRATION_TO_CALLBACK))
        elif tracker not in (*_UNLISTED_TRACKERS, *get_available_reporting_integrations()):
            yield f"--report_to {tracker} needs a package that is missing. Install it with: pip install {tracker}."


def _launch_faults() -> Iterator[str]:
    for variable, name in _SHARDING.items():
        if os.environ.get(variable, "").lower() in ("1", "true", "yes"):
            yield (
                f"Accelerate's config chooses {name}, which is not supported: each process samples from a whole model. "
                "Launch with one of the configs in recipes/accelerate/."
            )
