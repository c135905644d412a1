"""A run's settings as a config file that trains it again."""

import re
from dataclasses import MISSING, fields
from typing import Any

from collabtrain.hub.privacy import WITHHELD, public_name
from collabtrain.training.config import CollabConfig

_LORA = {"r": "lora_r", "lora_alpha": "lora_alpha", "target_modules": "lora_target_modules"}
_LORA |= {"use_rslora": "use_rslora", "use_dora": "use_dora", "modules_to_save": "lora_modules_to_save"}
# These follow from the hardware or from other settings.
_DERIVED = "use_cpu steps_per_generation do_eval include_num_input_tokens_seen debug fsdp fsdp_config".split()
_PLAYERS = ("partners", "fixed_seats", "primer", "init_adapter", "warm_start_episodes")


def training_config(job: dict[str, Any], base: str, revision: str | None) -> dict[str, Any]:
    """What differs from the defaults, with no preset. Files and private players are withheld."""
    config = {"preset": "none", "model_name_or_path": base, "model_revision": revision, "level": job["level"]}
    config |= {"game_args": job["game_args"], "reward_funcs": job["reward_funcs"] or None}
    if not job["settings"].get("init_adapter"):
        config |= {flag: job["adapter"].get(name) or None for name, flag in _LORA.items()}
    for each in fields(CollabConfig):
        default = each.default if each.default_factory is MISSING else each.default_factory()
        value = job["settings"].get(each.name, default)
        if value != default and value not in ([], {}) and each.name not in _DERIVED:
            config[each.name] = _public(value) if each.name in _PLAYERS else value
    return {name: value for name, value in config.items() if value is not None}


def is_complete(config: dict[str, Any]) -> bool:
    return not any(WITHHELD in str(config.get(name)) for name in _PLAYERS)


def _public(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_public, value))
    found = re.fullmatch(r"(\d+\s*=\s*)?(.*?)(=[\d.e+-]+)?", value, re.DOTALL)  # a seat or a weight may go with it
    assert found
    seat, name, weight = found.groups("")
    return seat + public_name(name) + f"@{WITHHELD}" * name.lower().startswith("openai:") + weight
