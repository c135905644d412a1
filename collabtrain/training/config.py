"""Training settings: TRL's, and those that games add."""

import re
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import torch
from transformers import TrainingArguments
from trl import GRPOConfig

from collabtrain.errors import UsageError
from collabtrain.players import Sampling

# Of GRPO's own settings, only these have an effect here.
_GRPO_HONOURED = """
    model_init_kwargs trust_remote_code num_generations max_completion_length temperature num_iterations epsilon
    epsilon_high delta scale_rewards loss_type beta use_bias_correction_kl reward_weights log_completions
    importance_sampling_level use_vllm vllm_mode vllm_model_impl
    vllm_server_base_url vllm_server_host vllm_server_port vllm_server_timeout vllm_group_port
    vllm_gpu_memory_utilization vllm_max_model_length vllm_tensor_parallel_size vllm_importance_sampling_correction
    vllm_importance_sampling_mode vllm_importance_sampling_clip_max vllm_importance_sampling_clip_min
""".split()
# Of the Trainer's, all have an effect but these.
_TRAINER_REFUSED = """
    num_train_epochs gradient_accumulation_steps label_smoothing_factor neftune_noise_alpha auto_find_batch_size
    use_liger_kernel torch_compile torch_compile_backend torch_compile_mode torch_empty_cache_steps eval_strategy
    eval_delay eval_on_start eval_accumulation_steps prediction_loss_only bf16_full_eval
    fp16_full_eval load_best_model_at_end metric_for_best_model greater_is_better save_only_model save_on_each_node
    hub_strategy hub_always_push hub_revision data_seed dataloader_num_workers
    dataloader_drop_last train_sampling_strategy include_num_input_tokens_seen parallelism_config deepspeed fsdp
    fsdp_config do_eval do_predict
""".split()
_STEP_SIZE = "Set the size of a step with --tasks_per_step, and its memory with --tokens_per_batch."
_SOFTMAX = "The loss assumes samples from the plain softmax; use --temperature."
_FIXES = {
    **dict.fromkeys(["gradient_accumulation_steps", "generation_batch_size", "steps_per_generation"], _STEP_SIZE),
    **dict.fromkeys(["top_k", "top_p", "min_p", "repetition_penalty", "generation_kwargs"], _SOFTMAX),
    "num_train_epochs": "Tasks are generated, so there are no epochs; use --max_steps.",
    "eval_strategy": "Validation runs every --eval_steps.",
    "load_best_model_at_end": "A run's adapter/ is always its best checkpoint on validation.",
    "vllm_enable_sleep_mode": "The engine would reload its weights for every message.",
    "chat_template_kwargs": "Turn thinking on with --thinking_tokens.",
    "hub_strategy": "A run is published once, at its end.",
    "data_seed": "Training tasks follow --seed.",
}


def _setting(default: Any, text: str) -> Any:
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata={"help": text})
    return field(default=default, metadata={"help": text})


@dataclass
class CollabConfig(GRPOConfig):
    """`GRPOConfig` for games. A TRL setting that the trainer cannot honour is refused."""

    algo: str = _setting("grpo", "'grpo': group baselines. 'ppo': a critic, with --num_iterations epochs.")
    tasks_per_step: int = _setting(8, "Starts played in a step, over all processes.")
    mix: list[str] = _setting([], "More games, as GAME[/LEVEL][{SETTINGS}][=WEIGHT]. The run's own has weight 1.")
    credit: str = _setting(
        "episode",
        "'episode': a seat's messages share a return. 'message': fork at each one. "
        "'listener': a message earns what it tells its reader about the key.",
    )
    max_forks: int = _setting(2, "With message credit, how many messages of an episode are forked.")
    listener_outcome_weight: float = _setting(
        0.0, "With listener credit, the weight of the outcome's reward beside it."
    )
    listener_message_weight: float = _setting(
        1.0, "With listener credit, the weight of the messages' advantages. 0 trains only the answer."
    )
    listener_answer_weight: float = _setting(
        1.0, "With listener credit, the weight of the supervised step that teaches the reader the key."
    )
    refill_rounds: int = _setting(0, "How often a step may draw new starts in place of those whose groups tied.")
    hard_share: float = _setting(0.75, "The share of starts drawn from those on which a weak script fails.")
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
    seat_temperatures: list[float] = _setting([], "One for each seat, in place of temperature.")
    seat_max_tokens: list[int] = _setting([], "One for each seat, in place of max_completion_length.")
    partners: list[str] = _setting(["self"], "The pool: self, start, snapshots or any PLAYER, each with =WEIGHT or 1.")
    snapshot_steps: int = _setting(10, "Steps between the snapshots that join the pool.")
    primer: str | None = _setting(None, "A stronger PLAYER, who opens in the first seat that is not fixed.")
    primer_turns: int = _setting(2, "The messages, of all seats, until the primer hands over.")
    primer_share: float = _setting(0.5, "The share of groups that the primer opens.")

    init_adapter: str | None = _setting(None, "A run, checkpoint, adapter or Hub id to begin from.")
    warm_start_steps: int = _setting(0, "Supervised steps on scripted play, before reinforcement learning.")
    warm_start_batch_size: int = _setting(16, "Rows in a warm-start step, over all processes.")
    warm_start_learning_rate: float = _setting(1e-3, "The warm start's peak learning rate.")
    warm_start_optim: str = _setting("adamw", "The warm start's optimiser: 'adamw' or 'muon'.")
    warm_start_solo_script: str = _setting("expert", "The script that demonstrates solo play.")
    warm_start_team_script: str = _setting("careless", "The script that demonstrates team play.")
    warm_start_solo_share: float = _setting(0.3, "The share of warm-start rows that show solo play.")
    warm_start_hard_share: float = _setting(0.5, "As hard_share, for the warm start's team rows.")
    warm_start_curriculum: list[str] = _setting([], "The warm start's stages, in order, each a JSON object.")
    warm_start_bf16: bool = _setting(False, "Warm-start with bf16 products if the CPU has instructions for them.")
    warm_start_episodes: str | None = _setting(None, "An episodes.jsonl to imitate, in place of the scripts.")
    warm_start_best_share: float = _setting(0.5, "The share of that file's episodes, best first, that is imitated.")

    validation_episodes: int = _setting(100, "Validation tasks, played every eval_steps.")
    test_episodes: int = _setting(200, "Test tasks, played before and after each stage.")
    final_settings: list[str] = _setting([], "Controls that the final test adds: muted, swapped.")
    eval_seed: int = _setting(0, "Picks the validation and test tasks, so that runs with other seeds share them.")
    probe: bool = _setting(False, "Measure the untrained model and one step's cost, then stop.")

    tokens_per_batch: int = _setting(2048, "Tokens in one forward and backward pass; this bounds its memory.")
    cache_tokens: int | None = _setting(None, "Tokens in the sampler's cache. Default: 1 GB, or 40%% of a free GPU.")
    share_prefixes: bool = _setting(True, "Compute a prefix that many sequences share only once.")

    # TRL's settings, with other defaults or a narrower meaning.
    max_steps: int = _setting(100, "Steps of reinforcement learning.")
    learning_rate: float = _setting(1e-5, "The peak learning rate of reinforcement learning.")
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
    ddp_find_unused_parameters: bool = _setting(False, "Passed to DistributedDataParallel. Roles turn it on.")

    if TYPE_CHECKING:  # inherited; mypy does not follow TRL
        use_cpu: bool = False
        bf16: bool = False
        push_to_hub: bool = False
        activation_checkpointing: bool = False

    def __post_init__(self) -> None:
        self.algo, self.credit = self.algo.lower(), self.credit.lower()
        self.warm_start_optim, self.roles = self.warm_start_optim.lower(), [role.lower() for role in self.roles]
        self._refuse_what_has_no_effect()
        self._check_ranges()
        self.use_cpu = self.use_cpu or not torch.cuda.is_available()
        if self.use_cpu:  # TRL's defaults, bf16 and recomputation, are many times slower here
            self.bf16 = bool(self.bf16)
            if self.gradient_checkpointing is None:
                self.activation_checkpointing = bool(self.activation_checkpointing)
        # TRL wants a batch to hold whole groups. Ours are formed after the advantages, so they need not.
        rows, self.per_device_train_batch_size = self.per_device_train_batch_size, self.num_generations
        super().__post_init__()
        self.per_device_train_batch_size = rows

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.temperature, self.max_completion_length, tuple(self.thinking_tokens))

    def seat_sampling(self, seats: int, temperature: float | None = None) -> list[Sampling]:
        temperatures = [temperature] * seats if temperature is not None else self.seat_temperatures
        lengths: Sequence[int | None] = self.seat_max_tokens or (self.max_completion_length,) * seats
        return [
            replace(self.sampling, temperature=own, max_new_tokens=length)
            for own, length in zip(temperatures or [self.temperature] * seats, lengths, strict=True)
        ]

    def _refuse_what_has_no_effect(self) -> None:
        idle = {
            "gamma lam critic_learning_rate critic_steps": self.algo != "ppo" and "--algo ppo",
            "credit max_forks scale_rewards refill_rounds": self.algo == "ppo" and "--algo grpo",
            "listener_outcome_weight listener_message_weight listener_answer_weight": self.credit != "listener"
            and "--credit listener",
            "hub_model_id hub_private_repo": not self.push_to_hub and "--push_to_hub",
            "window": not self.lead_in and "a --lead_in",
            "primer_turns primer_share": not self.primer and "a --primer",
            "warm_start_episodes": not self.warm_start_steps and "--warm_start_steps",
            "warm_start_best_share": not self.warm_start_episodes and "--warm_start_episodes",
        }
        for names, need in idle.items():
            for name in names.split():
                if need and getattr(self, name) != getattr(CollabConfig, name):
                    raise UsageError(f"--{name} has no effect without {need}. Leave it out.")
        if self.warm_start_episodes and self.warm_start_curriculum:
            raise UsageError("--warm_start_curriculum orders scripted play, not a file of episodes. Give only one.")
        grpo_only = {each.name for each in fields(GRPOConfig)} - {each.name for each in fields(TrainingArguments)}
        refused = (grpo_only - set(_GRPO_HONOURED)) | set(_TRAINER_REFUSED)
        for each in fields(self):
            if each.name in refused and each.default is not MISSING and getattr(self, each.name) != each.default:
                raise UsageError(f"--{each.name} is not supported. {_FIXES.get(each.name, 'Leave it out.')}")

    def _check_ranges(self) -> None:
        def require(name: str, met: bool, need: str) -> None:
            if not met:
                raise UsageError(f"--{name} must be {need}, not {getattr(self, name)!r}.")

        for name in """
            tasks_per_step max_forks max_steps num_iterations validation_episodes test_episodes tokens_per_batch
            cache_tokens per_device_train_batch_size max_completion_length warm_start_batch_size eval_steps
            save_steps critic_steps snapshot_steps primer_turns window per_device_eval_batch_size
        """.split():
            require(name, getattr(self, name) is None or getattr(self, name) >= 1, "at least 1")
        for name in "hard_share solo_share primer_share warm_start_solo_share warm_start_hard_share gamma lam".split():
            require(name, 0 <= getattr(self, name) <= 1, "from 0 to 1")
        for name in ("temperature", "learning_rate", "warm_start_learning_rate", "critic_learning_rate"):
            require(name, 0 < getattr(self, name) < float("inf"), "above 0")
        require("algo", self.algo in ("grpo", "ppo"), "'grpo' or 'ppo'")
        require("warm_start_optim", self.warm_start_optim in ("adamw", "muon"), "'adamw' or 'muon'")
        for name in ("beta", "listener_outcome_weight", "listener_message_weight", "listener_answer_weight"):
            require(name, 0 <= getattr(self, name) < float("inf"), "0 or more")
        require("refill_rounds", self.refill_rounds >= 0, "0 or more")
        require("warm_start_best_share", 0 < self.warm_start_best_share <= 1, "above 0 and at most 1")
        require("roles", all(re.fullmatch(r"\w{1,40}", role, re.ASCII) for role in self.roles), "plain words")
        require("final_settings", set(self.final_settings) <= {"muted", "swapped"}, "muted, swapped or both")
        require("partners", bool(self.partners), "one partner or more")
        require("seat_temperatures", all(0 < each < float("inf") for each in self.seat_temperatures), "above 0")
        require("seat_max_tokens", min(self.seat_max_tokens, default=1) >= 1, "at least 1")
        require("seed", 0 <= self.seed < 2**32, "from 0 to 2**32 - 1")
        require("num_generations", self.num_generations >= 2, "at least 2")
        require("warm_start_steps", self.warm_start_steps >= 0, "0 or more")
        require("thinking_tokens", min(self.thinking_tokens, default=-1) >= 0, "budgets of 0 or more")
        require("credit", self.credit in ("episode", "message", "listener"), "'episode', 'message' or 'listener'")
        require("scale_rewards", self.scale_rewards in ("group", "none", True, False), "'group' or 'none'")
        losses = ("dapo", "cispo", "grpo", "dr_grpo", "bnpo")
        require("loss_type", self.loss_type in losses, "'dapo', 'cispo', 'grpo', 'dr_grpo' or 'bnpo'")
        levels = ("token", "sequence")
        require("importance_sampling_level", self.importance_sampling_level in levels, "'token' or 'sequence'")
        require("save_strategy", self.save_strategy in ("steps", "no"), "'steps' or 'no'")
        for name in ("save_steps", "eval_steps"):  # a checkpoint holds no rollout, so it must fall between two
            require(name, (getattr(self, name) or 0) % self.num_iterations == 0, "a multiple of --num_iterations")
        by_token = self.vllm_importance_sampling_mode in ("token_truncate", "token_mask")
        require("vllm_importance_sampling_mode", by_token, "token_truncate or token_mask, since rows are long")
        require("disable_dropout", self.disable_dropout, "true")
