"""Telling a run from any other, and finding where it left off."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from transformers import TrainerState
from transformers.trainer_utils import TrainOutput, get_last_checkpoint

from collabtrain.errors import UsageError
from collabtrain.folders import JOB, claim
from collabtrain.registry import address_of

# Settings that say where and how fast a run goes, but not what it learns. A resumed run may change them.
_FREE = """
    output_dir resume_from_checkpoint run_name report_to disable_tqdm log_ logging_ save_ dataloader_ ddp_ hub_
    trackio_ project local_rank tokens_per_batch cache_tokens share_prefixes per_device_ activation_checkpointing
    gradient_checkpointing generation_batch_size accelerator_config model_init_kwargs use_cache vllm_
    push_to_hub
""".split()


def claim_run(trainer: Any, resume: str | bool | None) -> Any:
    folder = Path(trainer.args.output_dir)
    if resume and not (folder / JOB).exists():
        raise UsageError(f"{folder} holds no run to resume. Check --output_dir, or leave out --resume_from_checkpoint.")
    find_checkpoint(folder, resume)
    adapter = next(iter(trainer.model.peft_config.values())).to_dict()
    settings = trainer.args.to_dict()
    job = {
        "game": address_of(trainer.game),
        "level": trainer.game.level,
        "game_args": trainer.game.args,
        "model": trainer.model.config.name_or_path,
        "adapter": {
            key: sorted(value) if isinstance(value, set) else value
            for key, value in adapter.items()
            if key not in ("peft_version", "inference_mode")
        },
        "reward_funcs": list(trainer.rewards.functions),
        "settings": {
            each.name: settings[each.name] for each in fields(trainer.args) if not each.name.startswith(tuple(_FREE))
        },
    }
    return claim(folder, job, bool(resume))


def find_checkpoint(folder: Path | str, resume: str | bool | None) -> str | None:
    """The checkpoint to go on from. There is none if the run was stopped before its first."""
    if not resume:
        return None
    if resume is True or resume.lower() in ("true", "latest"):
        return get_last_checkpoint(folder)
    if not Path(resume, "trainer_state.json").exists() or Path(resume).resolve().parent != Path(folder).resolve():
        raise UsageError(
            f"{resume} is not a checkpoint of {folder}. Give --resume_from_checkpoint no value to use the last."
        )
    return resume


def step_of(checkpoint: str) -> int:
    return _state(checkpoint).global_step


def restore_finished(trainer: Any, checkpoint: str) -> TrainOutput:
    """For a run that was stopped after its last step."""
    trainer.load_checkpoint(Path(checkpoint))
    trainer.state = _state(checkpoint)
    return TrainOutput(trainer.state.global_step, 0.0, {})


def _state(checkpoint: str) -> TrainerState:
    return TrainerState.load_from_json(str(Path(checkpoint, "trainer_state.json")))
