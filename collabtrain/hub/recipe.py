"""Reproducing a run: its settings as a config file, and the commands that train and evaluate it again."""

import io
import json
import re
import shlex
from dataclasses import MISSING, dataclass, fields
from typing import Any

from ruamel.yaml import YAML

from collabtrain.episode import is_of_program
from collabtrain.evaluation.finished import first_player
from collabtrain.games.registry import CODE, WITHHELD
from collabtrain.hub import allowed
from collabtrain.hub.privacy import public_name
from collabtrain.records import Results, RunJob, TrainedWith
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
_PLAYERS = ("partners", "fixed_seats", "init_adapter", "warm_start_episodes")
_CHOICE = re.compile(r"[\w-]*")  # such as "cosine", and no path or sentence


@dataclass(frozen=True)
class Recipe:
    """`training.yaml`, and what the run had that the file cannot give."""

    config: dict[str, Any]
    components: dict[str, str]  # those that the user's Python code replaced, with their names
    removed_settings: list[str]  # those that this release no longer has

    @classmethod
    def of(cls, job: RunJob, base: str, revision: str | None) -> "Recipe":
        components = dict(job.get("parts") or {})
        if job["reward_funcs"] and not job.get("reward_addresses"):
            components["rewards"] = ", ".join(job["reward_funcs"])
        return cls(_config(job, base, revision), components, job.get("removed_settings", []))

    @property
    def withholds(self) -> bool:
        return WITHHELD in str(self.config)

    def as_yaml(self) -> str:
        text = io.StringIO()
        if self.components:
            names = " and ".join(sorted(self.components))
            text.write(f"# The run also used Python code that is not here, for its {names}.\n")
        if self.removed_settings:
            names = " and ".join(self.removed_settings)
            text.write(f"# Incomplete: the run also set {names}, which collabtrain no longer has.\n")
        YAML().dump(self.config, text)
        return text.getvalue()


def _config(job: RunJob, base: str, revision: str | None) -> dict[str, Any]:
    """What differs from the defaults, with no preset. Data, files and private players are withheld."""
    config: dict[str, Any] = {
        "preset": "none",
        "model_name_or_path": base,
        "model_revision": revision,
        "level": job["level"],
        "game_args": allowed.game_args(job["game"], job["level"], job["game_args"]),
        "reward_funcs": job.get("reward_addresses") or None,
    }
    if not job["settings"].get("init_adapter"):
        config |= {flag: job["adapter"].get(name) or None for name, flag in _LORA.items()}
    for field in fields(CollabConfig):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        value = job["settings"].get(field.name, default)
        if value != default and value not in ([], {}) and field.name not in _FROM_HARDWARE + _FROM_OTHER_SETTINGS:
            config[field.name] = _public_setting(field.name, value, job)
    return {name: value for name, value in config.items() if value is not None}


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
    if isinstance(value, str) and not _CHOICE.fullmatch(value):
        return WITHHELD
    return value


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


def train_command(trained: TrainedWith) -> str:
    data = ["--dataset_name", "FILE"] if "dataset_name" in trained["game_args"] else []
    return shlex.join(["collabtrain", "train", trained["game"], "--config", "training.yaml", *data, *_code(trained)])


def _code(record: TrainedWith | Results) -> list[str]:
    """The flags that name a program's code, which is not published."""
    settings = record["game_args"]
    named = [name for name in CODE if settings.get(name)] if is_of_program(settings) else []
    return [word for name in named for word in (f"--{name}", name.upper())]


def eval_command(repo_id: str, results: Results, trained: TrainedWith) -> str:
    words = ["collabtrain", "eval", repo_id, "--episodes", results["episodes"], "--seed", results["seed"]]
    if any(results.get(key) != trained.get(key) for key in ("game", "level", "game_args")):
        words += ["--game", results["game"], "--level", results["level"]]
        words += ["--game_args", json.dumps(results["game_args"])]
    if "dataset_name" in results["game_args"]:
        words += ["--dataset_name", "FILE", *_code(results)]
    words += ["--tasks", "FILE"] if results["split"].startswith("file") else ["--split", results["split"]]
    if results["samples_per_task"] > 1:
        words += ["--samples_per_task", results["samples_per_task"]]
    sampling = first_player(results)["sampling"]
    words += ["--temperature", sampling["temperature"]]
    is_own_level = (results["game"], results["level"]) == (trained.get("game"), trained.get("level"))
    recorded_limit = trained.get("max_new_tokens", [None])[0] if is_own_level else None
    if sampling["max_new_tokens"] not in (None, recorded_limit):
        words += ["--max_new_tokens", sampling["max_new_tokens"]]
    if list(sampling["thinking_tokens"]) != trained.get("thinking_tokens", [0]):
        words += ["--thinking_tokens", ",".join(map(str, sampling["thinking_tokens"]))]
    return shlex.join(map(str, [*words, "--output_dir", "check"]))
