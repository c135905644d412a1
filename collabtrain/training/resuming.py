"""Telling a run from any other, and finding where it left off."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel

from collabtrain import processes
from collabtrain.errors import UsageError
from collabtrain.evaluation.store import EPISODES, SUMMARY
from collabtrain.games.registry import DATA_HASH, address_of
from collabtrain.models.identity import describe_model
from collabtrain.records import RunJob
from collabtrain.records.files import write_json
from collabtrain.records.fingerprint import source_digest
from collabtrain.records.folders import JOB, claim
from collabtrain.rl.mix import MixEntry
from collabtrain.rl.partners import Pool
from collabtrain.rl.rewards import Rewards
from collabtrain.terminal import say
from collabtrain.training.checkpoints import STATE, checkpoint_fault, checkpoints_in, last_whole_checkpoint
from collabtrain.training.config import CollabConfig, recorded_job

Resume = str | bool | None

# How the names begin of settings that say where and how fast a run goes, but not what it learns. No run records them.
FREE_SETTINGS = (
    "accelerator_config",
    "activation_checkpointing",
    "cache_tokens",
    "dataloader_",
    "ddp_",
    "disable_tqdm",
    "generation_batch_size",
    "gradient_checkpointing",
    "hub_",
    "local_rank",
    "log_",
    "logging_",
    "model_init_kwargs",
    "output_dir",
    "per_device_",
    "project",
    "push_to_hub",
    "report_to",
    "resume_from_checkpoint",
    "rollout_server",
    "run_name",
    "save_",
    "share_prefixes",
    "tokens_per_batch",
    "trackio_",
    "use_cache",
    "vllm_",
)
# These follow the machine that a run goes on with.
HARDWARE_SETTINGS = ("use_cpu", "bf16", "fp16", "tf32", "use_vllm")
# What a run ends with. The summary comes first, since it is what marks a run as finished.
_ENDING = (SUMMARY, "adapter", EPISODES, "report.html", "curve.png", "tests/final*")


def starting_fingerprint(model: PeftModel, args: CollabConfig) -> str:
    """Of the weights that a run is given, which another job may since have replaced under the same name."""
    described = describe_model(model)
    return described["fingerprint"] + (described["adapter_sha256"][:16] if args.init_adapter else "")


def describe_job(
    mix: Sequence[MixEntry],
    model: PeftModel,
    args: CollabConfig,
    rewards: Rewards,
    pool: Pool,
    parts: Mapping[str, str],
    fingerprint: str,
) -> RunJob:
    game = mix[0].game
    adapter = next(iter(model.peft_config.values())).to_dict()
    settings = args.to_dict()
    return {
        "game": address_of(game),
        "level": game.level,
        "game_args": game.args,
        "mix_data": {entry.label: entry.game.args[DATA_HASH] for entry in mix[1:] if DATA_HASH in entry.game.args},
        "model": model.config.name_or_path,
        "adapter": {
            key: sorted(value) if isinstance(value, set) else value
            for key, value in adapter.items()
            if key not in ("peft_version", "inference_mode")
        },
        "reward_funcs": list(rewards.functions),
        "reward_addresses": rewards.addresses if len(rewards.addresses) == len(rewards.functions) else None,
        "game_digest": source_digest([type(entry.game) for entry in mix]),
        "reward_digest": source_digest(list(rewards.functions.values())),
        "partner_digest": source_digest(pool.digests),
        "preset": args.preset,
        "fingerprint": fingerprint,
        "parts": dict(parts) or None,
        "settings": {
            setting.name: settings[setting.name]
            for setting in fields(args)
            if not setting.name.startswith(FREE_SETTINGS)
        },
        "hardware": {
            "device": torch.cuda.get_device_name(args.device) if args.device.type == "cuda" else args.device.type,
            "dtype": str(model.dtype).removeprefix("torch."),
            "processes": args.world_size,
        },
    }


@contextmanager
def claim_run(folder: Path, job: RunJob, resume: Resume) -> Iterator[None]:
    """Holds the folder of a new run, or of this same one, which may now have more steps or other hardware."""
    stored = processes.on_first(recorded_job, folder)
    if resume and _word(resume) != "auto" and not (folder / JOB).exists():
        raise UsageError(
            f"{folder} holds no run to resume. Check --output_dir, or give --resume_from_checkpoint auto to start one."
        )
    if resume and not _word(resume):
        _require_checkpoint(folder, str(resume))
    steps = job["settings"]["max_steps"]
    steps_before = stored.get("settings", {}).get("max_steps", steps)
    with claim(folder, _as_stored(job, stored) if stored else job, bool(resume), rewrite=False):
        if steps > steps_before:
            processes.on_first(_keep_ending, folder, steps_before)
        if not processes.on_first((folder / SUMMARY).exists):
            changes = list(stored.get("hardware_changes") or [])
            if stored and (change := _hardware_change(stored, job)):
                say(change)
                changes.append(change)
            removed = stored.get("removed_settings", [])
            for name in removed:
                say(f"The run began with --{name}, which is gone. It goes on without it.")
            kept = {"preset": (stored or job).get("preset"), "hardware_changes": changes, "removed_settings": removed}
            processes.on_first(write_json, folder / JOB, {**job, **kept})
        yield


def find_checkpoint(folder: Path, resume: Resume, weights: Sequence[str], extras: Sequence[str]) -> Path | None:
    """The whole checkpoint to go on from. There is none if the run was stopped before its first."""
    if not resume:
        return None
    if _word(resume):
        return last_whole_checkpoint(folder, weights, extras)
    if fault := checkpoint_fault(Path(str(resume)), [*weights, *extras]):
        raise UsageError(f"{resume} is damaged: {fault}. Give --resume_from_checkpoint auto to use the last whole one.")
    return Path(str(resume))


def _as_stored(job: RunJob, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The job, with the stored values of all that a resumed run may change."""
    settings = [*HARDWARE_SETTINGS, "patience"]
    if job["settings"]["max_steps"] > stored["settings"].get("max_steps", 0):
        settings.append("max_steps")
    keys = ["preset", "reward_addresses", "hardware", "hardware_changes"]
    machine = stored.get("hardware") or {}
    if any(machine.get(name) != job["hardware"][name] for name in ("device", "dtype")):  # the weights' bits then differ
        keys.append("fingerprint")
    kept = {name: stored["settings"].get(name) for name in settings}
    return {**job, "settings": job["settings"] | kept} | {key: stored.get(key) for key in keys}


def _word(resume: Resume) -> str | None:
    """None for the path of a checkpoint."""
    word = str(resume).lower()
    return word if word in ("true", "latest", "auto") else None


def _require_checkpoint(folder: Path, checkpoint: str) -> None:
    if not Path(checkpoint, STATE).exists() or Path(checkpoint).resolve().parent != folder.resolve():
        raise UsageError(
            f"{checkpoint} is not a checkpoint of {folder}. Give --resume_from_checkpoint no value to use the last."
        )


def _keep_ending(folder: Path, steps: int) -> None:
    """Makes way for a longer run's ending."""
    if (folder / SUMMARY).exists() and not checkpoints_in(folder):
        raise UsageError(
            f"{folder} has no checkpoint to go on from. To train its adapter further, give --init_adapter {folder} "
            "and another --output_dir."
        )
    kept = folder / f"finished-{steps}"
    for path in (path for pattern in _ENDING for path in sorted(folder.glob(pattern))):
        target = kept / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
    if kept.exists():
        say(f"The run goes on past step {steps}. What it had ended with is now in {kept}.")


def _hardware_change(stored: Mapping[str, Any], job: RunJob) -> str | None:
    before = (stored.get("hardware") or {}) | stored["settings"]
    now = job["hardware"] | {name: job["settings"].get(name) for name in HARDWARE_SETTINGS}
    changed = [
        f"{name} from {before[name]} to {value}" for name, value in now.items() if before.get(name, value) != value
    ]
    return f"The run was resumed on other hardware: {', '.join(changed)}." if changed else None
