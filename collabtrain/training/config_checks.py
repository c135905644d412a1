"""Faults that no setting's type shows: those between settings, and with the installation. All are found at once."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from transformers.integrations import INTEGRATION_TO_CALLBACK, get_available_reporting_integrations

from collabtrain.errors import unknown
from collabtrain.training.unsupported import UNSUPPORTED, refusal

Settings = Mapping[str, Any]  # by name; each has the type of its field

ADAM_SETTINGS = ("adam_beta1", "adam_beta2", "adam_epsilon", "optim_args", "optim_target_modules")
# `accelerate launch` passes its config on in these variables.
_SHARDING = {
    "ACCELERATE_USE_FSDP": "FSDP",
    "ACCELERATE_USE_DEEPSPEED": "DeepSpeed",
    "ACCELERATE_USE_MEGATRON_LM": "Megatron-LM",
}
_UNLISTED_TRACKERS = ("azure_ml", "flyte", "kubeflow")  # Transformers may not list these even where they are installed


def find_faults(settings: Settings, defaults: Settings) -> Iterator[str]:
    """A sentence or two for each fault, which name its cause and its fix."""
    idle = idle_settings(settings)
    for name, default in defaults.items():
        if name in UNSUPPORTED and settings[name] != default:
            yield refusal(name)
        if name in idle and settings[name] != default:
            yield f"--{name} has no effect without {idle[name]}. Leave it out."
    if settings["warm_start_episodes"] and settings["warm_start_curriculum"]:
        yield "--warm_start_curriculum orders scripted play, not a file of episodes. Give only one."
    yield from _tracker_faults(settings["report_to"])
    for variable, name in _SHARDING.items():
        if os.environ.get(variable, "").lower() in ("1", "true", "yes"):
            yield (
                f"Accelerate's config chooses {name}, which is not supported: each process samples from a whole model. "
                "Launch with one of the configs in recipes/accelerate/."
            )


def idle_settings(settings: Settings) -> dict[str, str]:
    """The settings that would have no effect beside the others, each with what it needs."""
    idle = {}

    def lacking(need: str, *names: str) -> None:
        idle.update(dict.fromkeys(names, need))

    if settings["algo"] == "ppo":
        lacking("--algo grpo", "credit", "max_forks", "scale_rewards", "refill_rounds", "hard_skip", "twin_steps")
    else:
        lacking("--algo ppo", "gamma", "lam", "critic_learning_rate", "critic_steps")
    if settings["credit"] in ("listener", "twin"):
        lacking("episode or message credit", "hard_skip")
    if settings["credit"] != "listener":
        lacking("--credit listener", "listener_message_weight", "listener_answer_weight")
    if settings["optim"] == "muon":
        lacking("another --optim than muon", *ADAM_SETTINGS)
    if not settings["push_to_hub"]:
        lacking("--push_to_hub", "hub_model_id", "hub_private_repo")
    if not settings["lead_in"]:
        lacking("a --lead_in", "window", "hard_skip")
    if not settings["warm_start_steps"]:
        lacking("--warm_start_steps", "warm_start_episodes", "warm_start_roles")
    if settings["warm_start_episodes"]:
        lacking("scripts, and no --warm_start_episodes", "warm_start_samples")
    else:
        lacking("--warm_start_episodes", "warm_start_best_share")
    return idle


def _tracker_faults(report_to: str | list[str] | None) -> Iterator[str]:
    trackers = [report_to] if isinstance(report_to, str) else list(report_to or ())
    if trackers in (["none"], ["all"]):
        return
    for tracker in trackers:
        if tracker not in INTEGRATION_TO_CALLBACK:
            yield str(unknown("tracker for --report_to", tracker, INTEGRATION_TO_CALLBACK))
        elif tracker not in (*_UNLISTED_TRACKERS, *get_available_reporting_integrations()):
            yield f"--report_to {tracker} needs a package that is missing. Install it with: pip install {tracker}."
