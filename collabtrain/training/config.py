"""Training settings: TRL's, and those that games add."""

import math
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch
from transformers.training_args import OptimizerNames
from trl import GRPOConfig

from collabtrain.errors import refuse_all
from collabtrain.players import Sampling
from collabtrain.records.files import PathLike, read_json
from collabtrain.records.folders import JOB
from collabtrain.terminal import say
from collabtrain.training.config_checks import find_faults

ITERATIONS = {"grpo": 1, "ppo": 2}  # the default of `num_iterations`
OPTIMISERS = ("muon", *(name.value for name in OptimizerNames))
CADENCES = ("save_steps", "eval_steps")


def _setting(default: object, text: str) -> Any:
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata={"help": text})
    return field(default=default, metadata={"help": text})


@dataclass
class CollabConfig(GRPOConfig):
    """TRL's `GRPOConfig`, with the settings that games add. `load_settings` builds one from a preset and a file.

    Each field is also a flag of `collabtrain train`, whose `--help` describes them all. These are the main ones.

    Args:
        output_dir: The run's folder.
        algo: "grpo", with group baselines, or "ppo", with a critic.
        credit: Under GRPO, what a message earns: by "episode", by "message" or by its "listener".
        max_steps: Steps of reinforcement learning.
        tasks_per_step: Starts played in a step, over all processes.
        num_generations: How often each start is played.
        num_iterations: Updates on each rollout. Default: 1, or 2 under PPO, or what the run in `output_dir` began
            with. `save_steps` and `eval_steps` are rounded up to a multiple of it.
        lead_in: A script, or "self", that plays up to a random decision. The policy is trained from there.
        roles: A name for each seat. Each name gets an adapter.
        partners: Who the policy plays with: "self", "start", "snapshots" or any player, each with "=WEIGHT".
        init_adapter: A run, checkpoint, adapter or Hub id to begin from.
        warm_start_steps: Supervised steps on scripted play, before reinforcement learning.

    Raises:
        UsageError: For all settings that are out of range, would have no effect, or are TRL's but not honoured here.

    Example:
        >>> args = CollabConfig(output_dir="runs/mine", algo="ppo", max_steps=100, tasks_per_step=8)
        >>> args.num_iterations
        2
    """

    algo: str = _setting("grpo", "'grpo': group baselines. 'ppo': a critic, with --num_iterations epochs.")
    tasks_per_step: int = _setting(8, "Starts played in a step, over all processes.")
    mix: list[str] = _setting([], "More games, as GAME[/LEVEL][{SETTINGS}][=WEIGHT]. The run's own has weight 1.")
    credit: str = _setting(
        "episode",
        "'episode': a seat's messages share a return. 'message': fork at each one. "
        "'listener': a message earns what it tells its reader about the key.",
    )
    max_forks: int = _setting(2, "With message credit, how many messages of an episode are forked.")
    listener_message_weight: float = _setting(
        1.0, "With listener credit, the weight of the messages' advantages. 0 trains only the answer."
    )
    listener_answer_weight: float = _setting(
        1.0, "With listener credit, the weight of the supervised step on the key. At 0 the answer earns the outcome."
    )
    listener_cut_penalty: float = _setting(0.0, "With listener credit, nats taken from a message that is cut off.")
    refill_rounds: int = _setting(0, "How often a step may draw new starts in place of those whose groups tied.")
    hard_share: float = _setting(0.75, "The share of starts drawn from those on which a weak script fails.")
    hard_skip: int = _setting(
        0, "With a lead-in, the first messages of a hard start, which are played but not trained."
    )
    lead_in: str | None = _setting(None, "A script, or `self` for the policy, that plays up to a random decision.")
    window: int = _setting(1, "With a lead-in, how many decisions in a row the model plays.")
    even_situations: bool = _setting(False, "With a lead-in, draw kinds of decision evenly, as the warm start does.")
    thinking_tokens: list[int] = _setting([0], "The thinking budget of each seat, or one for all. 0 is off.")
    solo_share: float = _setting(0.0, "The share of starts that the policy plays alone.")

    gamma: float = _setting(1.0, "PPO's discount from one of a seat's messages to its next.")
    lam: float = _setting(0.95, "PPO's GAE parameter.")
    critic_learning_rate: float = _setting(1e-3, "The learning rate of PPO's critic.")
    critic_steps: int = _setting(30, "The critic's steps on each rollout.")

    roles: list[str] = _setting([], "A name for each seat. Each name gets an adapter. Default: one for all.")
    frozen_seats: list[int] = _setting([], "Seats that keep the policy that reinforcement learning began with.")
    fixed_seats: list[str] = _setting([], "SEAT=PLAYER: it holds that seat, greedily, in training and in its tests.")
    seat_max_tokens: list[int] = _setting([], "One for each seat, in place of max_completion_length.")
    partners: list[str] = _setting(["self"], "The pool: self, start, snapshots or any PLAYER, each with =WEIGHT or 1.")
    snapshot_steps: int = _setting(10, "Steps between the snapshots that join the pool.")

    init_adapter: str | None = _setting(None, "A run, checkpoint, adapter or Hub id to begin from.")
    warm_start_steps: int = _setting(0, "Supervised steps on scripted play, before reinforcement learning.")
    warm_start_batch_size: int = _setting(16, "Rows in a warm-start step, over all processes.")
    warm_start_samples: int = _setting(1, "How often the script plays each start. A step has that many times the rows.")
    warm_start_learning_rate: float = _setting(1e-3, "The warm start's peak learning rate.")
    warm_start_optim: str = _setting("adamw", "The warm start's optimiser: 'adamw' or 'muon'.")
    warm_start_solo_script: str = _setting("expert", "The script that demonstrates solo play.")
    warm_start_team_script: str = _setting(
        "expert", "The script that demonstrates team play. A poor one induces a gap."
    )
    warm_start_solo_share: float = _setting(0.3, "The share of warm-start rows that show solo play.")
    warm_start_hard_share: float = _setting(0.5, "As hard_share, for the warm start's team rows.")
    warm_start_curriculum: list[str] = _setting([], "The warm start's stages, in order, each a JSON object.")
    warm_start_bf16: bool = _setting(False, "Warm-start with bf16 products if the CPU has instructions for them.")
    warm_start_episodes: str | None = _setting(None, "An episodes.jsonl to imitate, in place of the scripts.")
    warm_start_best_share: float = _setting(0.5, "The share of that file's episodes, best first, that is imitated.")
    warm_start_roles: list[str] = _setting([], "The roles that it teaches. Others stay as they began. Default: all.")

    validation_episodes: int = _setting(100, "Validation tasks, played every eval_steps.")
    test_episodes: int = _setting(200, "Test tasks, played before and after each stage.")
    final_settings: list[str] = _setting([], "Controls that the final test adds: muted, swapped.")
    eval_seed: int = _setting(0, "Picks the validation and test tasks, so that runs with other seeds share them.")
    probe: bool = _setting(False, "Measure the untrained model and one step's cost, then stop.")

    tokens_per_batch: int = _setting(2048, "Tokens in one forward and backward pass; this bounds its memory.")
    cache_tokens: int | None = _setting(None, "Tokens in the sampler's cache. Default: 1 GB, or 40%% of a free GPU.")
    share_prefixes: bool = _setting(True, "Compute a prefix that many sequences share only once.")
    rollout_server: str | None = _setting(None, "The URL of a vLLM server that draws the rollouts' tokens.")
    cpu_bf16: bool = _setting(False, "Roll out and update with bf16 products if the CPU has instructions for them.")

    # TRL's settings, with other defaults or a narrower meaning.
    max_steps: int = _setting(100, "Steps of reinforcement learning.")
    num_iterations: int = _setting(None, "Updates on each rollout. Default: 1, or 2 under PPO.")
    learning_rate: float = _setting(1e-5, "The peak learning rate of reinforcement learning.")
    optim: str = field(
        default=GRPOConfig.optim,
        metadata={"help": "The optimiser: one of Transformers', or 'muon'.", "choices": OPTIMISERS},
    )
    beta: float = _setting(0.0, "The weight of the KL from the policy that reinforcement learning began with.")
    max_completion_length: int | None = _setting(None, "Tokens in one message. Default: the game's limit.")
    per_device_train_batch_size: int = _setting(256, "The most rows in one forward and backward pass.")
    per_device_eval_batch_size: int = _setting(200, "Validation and test episodes played at once.")
    logging_steps: float = _setting(1, "Steps between log entries.")
    save_steps: float = _setting(10, "Steps between checkpoints.")
    eval_steps: float | None = _setting(10, "Steps between validations.")
    vllm_importance_sampling_mode: str = _setting("token_truncate", "'token_truncate' or 'token_mask'.")
    vllm_server_host: str = _setting("127.0.0.1", "The vLLM server's host, unless its base URL is given.")
    disable_dropout: bool = _setting(True, "Always on: the loss must see the policy that sampled.")
    ddp_timeout: int = _setting(6 * 3600, "Seconds that a process waits for the others, as it may through a long test.")
    ddp_find_unused_parameters: bool = _setting(False, "Passed to DistributedDataParallel. Roles turn it on.")

    if TYPE_CHECKING:  # inherited; mypy does not follow TRL
        scale_rewards: str = "group"
        use_cpu: bool = False
        bf16: bool = False
        push_to_hub: bool = False
        activation_checkpointing: bool = False

    preset = cast(str | None, None)  # no setting: `load_settings` notes here which preset it used

    def __post_init__(self) -> None:
        self.algo = self.algo.lower()
        self.credit = self.credit.lower()
        self.warm_start_optim = self.warm_start_optim.lower()
        self.roles = [role.lower() for role in self.roles]
        if isinstance(self.scale_rewards, bool):
            self.scale_rewards = "group" if self.scale_rewards else "none"
        refuse_all(find_faults(vars(self), DEFAULTS))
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

    @property
    def sampling(self) -> Sampling:
        """How the policy samples in training, where seats do not differ."""
        return Sampling(self.temperature, self.max_completion_length, tuple(self.thinking_tokens))

    def seat_sampling(self, seats: int, temperature: float | None = None) -> list[Sampling]:
        """How each seat samples. A `temperature` replaces that of training."""
        sampling = self.sampling if temperature is None else replace(self.sampling, temperature=temperature)
        return [replace(sampling, max_new_tokens=length) for length in self.seat_max_tokens] or [sampling] * seats


DEFAULTS: dict[str, Any] = {
    setting.name: setting.default if setting.default_factory is MISSING else setting.default_factory()
    for setting in fields(CollabConfig)
}


def whole_rollouts(name: str, steps: float | None, num_iterations: int, tell: bool) -> float | None:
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
