"""Settings that contradict others, or would have no effect beside them."""

from collections.abc import Iterator, Mapping
from typing import Any

Settings = Mapping[str, Any]  # by name; each has the type of its field

ADAM_SETTINGS = ("adam_beta1", "adam_beta2", "adam_epsilon", "optim_args", "optim_target_modules")


def clashes(settings: Settings, defaults: Settings) -> Iterator[str]:
    idle = idle_settings(settings)
    for name, default in defaults.items():
        if name in idle and settings[name] != default:
            yield f"--{name} has no effect without {idle[name]}. Leave it out."
    if settings["warm_start_episodes"] and settings["warm_start_curriculum"]:
        yield "--warm_start_curriculum orders scripted play, not a file of episodes. Give only one."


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
    if settings.get("optim") == "muon":
        lacking("another --optim than muon", *ADAM_SETTINGS)
    if not settings.get("push_to_hub"):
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
