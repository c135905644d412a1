"""A run's settings as a config file that trains it again."""

import io
import json
import re
from dataclasses import MISSING, fields
from typing import Any

from ruamel.yaml import YAML

from collabtrain.hub import allowed
from collabtrain.hub.allowed import WITHHELD
from collabtrain.hub.privacy import public_name
from collabtrain.records import RunJob
from collabtrain.training.config import CollabConfig

_LORA = {
    "r": "lora_r",
    "lora_alpha": "lora_alpha",
    "target_modules": "lora_target_modules",
    "use_rslora": "use_rslora",
    "use_dora": "use_dora",
    "modules_to_save": "lora_modules_to_save",
}
_FROM_HARDWARE = ("use_cpu", "bf16", "fp16", "tf32", "bf16_full_eval", "fp16_full_eval", "fsdp", "fsdp_config")
_FROM_OTHER_SETTINGS = ("steps_per_generation", "do_eval", "include_num_input_tokens_seen", "debug")
_PLAYERS = ("partners", "fixed_seats", "primer", "init_adapter", "warm_start_episodes")
_PARTS = "parts"  # those that the user's Python code replaced, which no flag can give


def training_config(job: RunJob, base: str, revision: str | None) -> dict[str, Any]:
    """What differs from the defaults, with no preset. Data, files and private players are withheld."""
    config: dict[str, Any] = {
        "preset": "none",
        "model_name_or_path": base,
        "model_revision": revision,
        "level": job["level"],
        "game_args": allowed.game_args(job["game"], job["level"], job["game_args"]),
        "reward_funcs": job.get("reward_addresses") or None,
        _PARTS: sorted(parts_in_code(job)) or None,
    }
    if not job["settings"].get("init_adapter"):
        config |= {flag: job["adapter"].get(name) or None for name, flag in _LORA.items()}
    for field in fields(CollabConfig):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        value = job["settings"].get(field.name, default)
        if value != default and value not in ([], {}) and field.name not in _FROM_HARDWARE + _FROM_OTHER_SETTINGS:
            config[field.name] = _public_setting(field.name, value, job)
    return {name: value for name, value in config.items() if value is not None}


def parts_in_code(job: RunJob) -> dict[str, str]:
    """What no flag can give, with its name."""
    unnamed = job["reward_funcs"] and not job.get("reward_addresses")
    return (job.get("parts") or {}) | ({"rewards": ", ".join(job["reward_funcs"])} if unnamed else {})


def is_complete(config: dict[str, Any]) -> bool:
    """Whether the file alone trains the run again."""
    return _PARTS not in config and WITHHELD not in str(config)


def as_yaml(config: dict[str, Any]) -> str:
    text = io.StringIO()
    if _PARTS in config:
        text.write(f"# The run also used Python code that is not here, for its {' and '.join(config[_PARTS])}.\n")
    YAML().dump({name: value for name, value in config.items() if name != _PARTS}, text)
    return text.getvalue()


def _public_setting(name: str, value: Any, job: RunJob) -> Any:
    if isinstance(value, list):
        return [_public_setting(name, item, job) for item in value]
    if name in _PLAYERS:
        return _public_player(value)
    if name == "mix":
        return allowed.mix_entry(value)
    if name == "warm_start_curriculum":
        return _public_stage(value, job)
    if isinstance(value, dict):  # keywords for other libraries, such as a chat template's documents
        return _numbers_only(value)
    is_choice = not isinstance(value, str) or re.fullmatch(
        r"[\w-]*", value
    )  # such as "cosine", and no path or sentence
    return value if is_choice else WITHHELD


def _public_stage(entry: str, job: RunJob) -> str:
    stage = json.loads(entry)
    if "game_args" not in stage or allowed.is_generated(job["game"]):
        return entry
    variants = stage["game_args"] if isinstance(stage["game_args"], list) else [stage["game_args"]]
    return json.dumps(stage | {"game_args": list(map(_numbers_only, variants))})


def _numbers_only(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value if isinstance(value, int | float | None) else WITHHELD for name, value in settings.items()}


def _public_player(value: str) -> str:
    found = re.fullmatch(r"(\d+\s*=\s*)?(.*?)(=[\d.e+-]+)?", value, re.DOTALL)  # a seat or a weight may go with it
    assert found
    seat, name, weight = found.groups("")
    address = f"@{WITHHELD}" if name.lower().startswith("openai:") else ""
    return seat + public_name(name) + address + weight
