"""Training settings: TRL's, and those that games add."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast, get_type_hints

import torch
from transformers.training_args import OptimizerNames
from trl import GRPOConfig

from collabtrain.errors import UsageError, refuse_all
from collabtrain.players import Sampling
from collabtrain.records.files import PathLike, read_json
from collabtrain.records.folders import JOB
from collabtrain.terminal import say
from collabtrain.training.config_checks import find_faults
from collabtrain.training.own_settings import ITERATIONS, OwnSettings
from collabtrain.training.setting_types import ANY_CASE, defaults_of, read_as

OPTIMISERS = ("muon", *(name.value for name in OptimizerNames))
CADENCES = ("save_steps", "eval_steps")


@dataclass
class CollabConfig(OwnSettings, GRPOConfig):
    """TRL's `GRPOConfig`, with the settings that games add. `load_settings` builds one from a preset and a file.

    Each field is also a flag of `collabtrain train`, whose `--help-all` describes them all. These are the main ones.

    Args:
        output_dir: The run's folder.
        algo: "grpo", with group baselines, or "ppo", with a critic.
        credit: Under GRPO, how a message is rewarded: by "episode", by "message", by its "listener" or by a "twin".
            A program takes "episode" or "quote".
        max_steps: Steps of reinforcement learning.
        tasks_per_step: Start states in a step, over all processes.
        num_generations: Rollouts from each start state: the size of a group.
        num_iterations: Updates on each rollout. Default: 1, or 2 under PPO, or what the run in `output_dir` began
            with. `save_steps` and `eval_steps` are rounded up to a multiple of it.
        lead_in: A script, or "self", that plays up to a random decision. The policy is trained from there.
        roles: A name for each seat. Each name gets an adapter.
        partners: Who the policy plays with: "self", "start", "snapshots" or any player, each with "=WEIGHT".
        init_adapter: A run, checkpoint, adapter or Hub id to begin from.
        warm_start_steps: Steps of supervised fine-tuning (SFT) on demonstrations, before reinforcement learning.

    Raises:
        UsageError: For all settings that are out of range, would have no effect, or are TRL's but not honoured here.

    Example:
        >>> args = CollabConfig(output_dir="runs/mine", algo="ppo", max_steps=100, tasks_per_step=8)
        >>> args.num_iterations
        2
    """

    optim: Annotated[str, ANY_CASE] = field(
        default=GRPOConfig.optim,
        metadata={"help": "The optimiser: one of Transformers', or muon.", "choices": OPTIMISERS},
    )

    if TYPE_CHECKING:  # inherited; mypy does not follow TRL
        use_cpu: bool = False
        bf16: bool = False
        push_to_hub: bool = False
        activation_checkpointing: bool = False

    preset = cast(str | None, None)  # no setting: `load_settings` notes here which preset it used

    def __post_init__(self) -> None:
        refuse_all([*self._read_values(), *find_faults(vars(self), DEFAULTS)])
        if self.num_iterations is None:
            recorded = recorded_job(self.output_dir).get("settings", {}) if self.output_dir else {}
            self.num_iterations = recorded.get("num_iterations", ITERATIONS[self.algo])
        for name in CADENCES:
            steps = getattr(self, name)
            setattr(self, name, whole_rollouts(name, steps, self.num_iterations, tell=steps != DEFAULTS[name]))
        self.use_cpu = self.use_cpu or not torch.cuda.is_available()
        if self.use_cpu:  # TRL's defaults, bf16 and recomputation, are many times slower here
            self.bf16 = bool(self.bf16)
            if self.gradient_checkpointing is None:
                self.activation_checkpointing = bool(self.activation_checkpointing)
        # TRL wants a batch to hold whole groups. Ours are formed after the advantages, so they need not.
        rows = self.per_device_train_batch_size
        self.per_device_train_batch_size = self.num_generations
        is_muon = self.optim == "muon"  # which Transformers does not know
        self.optim = DEFAULTS["optim"] if is_muon else self.optim
        super().__post_init__()
        self.per_device_train_batch_size = rows
        self.optim = "muon" if is_muon else self.optim

    def _read_values(self) -> list[str]:
        """Gives each value its declared type, and returns the faults. A faulty one is left at its default."""
        faults = []
        for name, default in DEFAULTS.items():
            value = getattr(self, name)
            # Transformers takes more than its own types say, so of its settings only the numbers are checked.
            is_checked = name in (*OwnSettings.__annotations__, "optim") or isinstance(value, float | list)
            if value is default or not is_checked:
                continue
            try:
                setattr(self, name, read_as(TYPES[name], name, value))
            except UsageError as error:
                faults.append(str(error))
                setattr(self, name, default)
        return faults

    @property
    def sampling(self) -> Sampling:
        """How the policy samples in training, where seats do not differ."""
        return Sampling(self.temperature, self.max_completion_length, tuple(self.thinking_tokens))


DEFAULTS = defaults_of(CollabConfig)
TYPES = get_type_hints(CollabConfig, include_extras=True)


def whole_rollouts(name: str, steps: int | None, num_iterations: int, tell: bool) -> int | None:
    """Rounds a number of steps up. A checkpoint holds no rollout, so it must fall between two."""
    if steps is None or steps % num_iterations == 0:
        return steps
    rounded = math.ceil(steps / num_iterations) * num_iterations
    if tell:
        say(f"--{name} {steps:g} is rounded up to {rounded}, a multiple of --num_iterations {num_iterations}.")
    return rounded


def recorded_job(folder: PathLike) -> dict[str, Any]:
    """The `job.json` of the training run in `folder`. Empty if there is none."""
    path = Path(folder, JOB).expanduser()
    job = read_json(path) if path.is_file() else {}
    return job if isinstance(job.get("settings"), dict) else {}
