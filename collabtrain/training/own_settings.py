"""The fields that `CollabConfig` adds to TRL's or narrows. They stand apart so that checking them needs no torch."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from collabtrain.training.setting_types import (
    ANY_CASE,
    NOT_EMPTY,
    Count,
    Decay,
    Episodes,
    JsonText,
    Share,
    Word,
    defaults_of,
    setting,
)

ITERATIONS = {"grpo": 1, "ppo": 2}  # the default of `num_iterations`


@dataclass
class OwnSettings:
    algo: Annotated[Literal["grpo", "ppo"], ANY_CASE] = setting("grpo", "Group baselines, or a critic.")
    tasks_per_step: Count = setting(8, "Start states in a step, over all processes.")
    mix: list[str] = setting([], "More games, as GAME[/LEVEL][{SETTINGS}][=WEIGHT]. The run's own has weight 1.")
    credit: Annotated[Literal["episode", "message", "listener", "twin", "quote"], ANY_CASE] = setting(
        "episode",
        "A message's reward: its episode's return, the return of a fork at that message, "
        "or the log-probability that its listener, or a frozen solo twin, then gives to the right answer. "
        "For a program, quote takes that of its last agent.",
    )
    twin_steps: NonNegativeInt = setting(1000, "With twin credit, the most steps of SFT that first teach the twin.")
    max_forks: Count = setting(2, "With message credit, how many messages of an episode are forked.")
    listener_message_weight: NonNegativeFloat = setting(
        1.0, "With listener credit, the weight of the messages' advantages. 0 trains only the answer."
    )
    listener_answer_weight: NonNegativeFloat = setting(
        1.0, "With listener credit, the weight of the SFT loss on the right answer. At 0 the outcome rewards it."
    )
    refill_rounds: NonNegativeInt = setting(0, "How often a step may redraw groups with zero reward variance.")
    hard_share: Share = setting(0.75, "The share of start states drawn from those on which a weak script fails.")
    hard_skip: NonNegativeInt = setting(0, "With a lead-in, how many first messages from a hard state go untrained.")
    lead_in: str | None = setting(None, "A script, or self for the policy, that plays up to a random decision.")
    window: Count = setting(1, "With a lead-in, how many decisions in a row the policy plays.")
    even_situations: bool = setting(False, "With a lead-in, draw kinds of decision evenly, as the warm start does.")
    thinking_tokens: Annotated[list[NonNegativeInt], NOT_EMPTY] = setting(
        [0], "The thinking budget of each seat, or one for all. 0 is off."
    )
    solo_share: Share = setting(0.0, "The share of start states that the policy plays alone.")

    gamma: Share = setting(1.0, "PPO's discount from one of an agent's messages to its next.")
    lam: Share = setting(0.95, "PPO's GAE parameter.")
    critic_learning_rate: PositiveFloat = setting(1e-3, "The learning rate of PPO's critic.")
    critic_steps: Count = setting(30, "The critic's steps on each rollout.")

    roles: list[Word] = setting([], "A name for each seat. Each name gets an adapter. Default: one for all.")
    frozen_seats: list[int] = setting([], "Seats that keep the policy that reinforcement learning began with.")
    fixed_seats: list[str] = setting([], "SEAT=PLAYER: it holds that seat, greedily, in training and in its tests.")
    seat_max_tokens: list[Count] = setting([], "One for each seat, in place of max_completion_length.")
    partners: Annotated[list[str], NOT_EMPTY] = setting(
        ["self"], "The partner pool: self, start, snapshots or any PLAYER, each with an optional =WEIGHT."
    )
    snapshot_steps: Count = setting(10, "Steps between the snapshots that join the pool.")

    init_adapter: str | None = setting(None, "A run, checkpoint, adapter or Hub id to begin from.")
    warm_start_steps: NonNegativeInt = setting(0, "Steps of supervised fine-tuning (SFT) on demonstrations, before RL.")
    warm_start_batch_size: Count = setting(16, "Rows in an SFT step, over all processes.")
    warm_start_samples: Count = setting(1, "Demonstrations from each start state. They multiply an SFT step's rows.")
    warm_start_learning_rate: PositiveFloat = setting(1e-3, "The peak learning rate of SFT.")
    warm_start_optim: Annotated[Literal["adamw", "muon"], ANY_CASE] = setting("adamw", "The optimiser of SFT.")
    warm_start_solo_script: str = setting("expert", "The script that demonstrates solo play.")
    warm_start_team_script: str = setting("expert", "The script that demonstrates team play. A poor one induces a gap.")
    warm_start_solo_share: Share = setting(0.3, "The share of SFT rows that demonstrate solo play.")
    warm_start_hard_share: Share = setting(0.5, "As hard_share, for demonstrations of team play.")
    warm_start_curriculum: list[JsonText] = setting([], "The stages of SFT, in order, each a JSON object.")
    warm_start_bf16: bool = setting(False, "Run SFT with bf16 products if the CPU has instructions for them.")
    warm_start_episodes: str | None = setting(None, "An episodes.jsonl of demonstrations, in place of the scripts.")
    warm_start_best_share: Annotated[float, Field(gt=0, le=1)] = setting(
        0.5, "The share of that file's episodes, best first, that SFT trains on."
    )
    warm_start_roles: list[str] = setting([], "The roles that SFT trains. Others stay as they began. Default: all.")

    validation_episodes: Episodes = setting(100, "Validation tasks, played every eval_steps.")
    patience: NonNegativeInt = setting(0, "Stop after this many validations in a row with no gain. 0 never stops.")
    test_episodes: Episodes = setting(200, "Test tasks, played before and after each stage.")
    final_settings: list[Literal["muted", "swapped"]] = setting([], "Controls of the final test: muted, swapped.")
    eval_seed: int = setting(0, "Picks the validation and test tasks, so that runs with other seeds share them.")
    probe: bool = setting(False, "Measure the untrained model and one step's cost, then stop.")

    tokens_per_batch: Count = setting(2048, "Tokens in one forward and backward pass; this bounds its memory.")
    cache_tokens: Count | None = setting(None, "Tokens in the sampler's cache. Default: 1 GB, or 40%% of a free GPU.")
    share_prefixes: bool = setting(True, "Compute a prefix that many sequences share only once.")
    rollout_server: str | None = setting(None, "The URL of a vLLM server to sample and score on.")
    cpu_bf16: bool = setting(False, "Train and test with bf16 products if the CPU has instructions for them.")

    # TRL's settings, with another default or a narrower meaning.
    max_steps: Count = setting(100, "Steps of reinforcement learning.")
    num_iterations: Count = setting(None, "Updates on each rollout. Default: 1, or 2 under PPO.")
    learning_rate: PositiveFloat = setting(1e-5, "The peak learning rate of reinforcement learning.")
    beta: NonNegativeFloat = setting(0.0, "The weight of the KL from the policy that RL began with.")
    max_completion_length: Count | None = setting(None, "Tokens in one message. Default: the game's limit.")
    per_device_train_batch_size: Count = setting(256, "The most rows in one forward and backward pass.")
    per_device_eval_batch_size: Count = setting(200, "Validation and test episodes played at once.")
    logging_steps: NonNegativeFloat = setting(1, "Steps between log entries.")
    save_steps: Count = setting(10, "Steps between checkpoints.")
    save_strategy: Literal["steps", "no"] = setting("steps", "Whether checkpoints are saved.")
    eval_steps: Count | None = setting(10, "Steps between validations.")
    loss_type: Literal["dapo", "cispo", "grpo", "dr_grpo", "bnpo"] = setting("dapo", "TRL's policy loss.")
    scale_rewards: Literal["group", "none"] = setting("group", "Whether to divide by a group's standard deviation.")
    use_vllm: bool | None = field(
        default=None,
        metadata={"help": "Sample and score on vLLM. Default: on a GPU that has it.", "nargs": "?", "const": True},
    )
    vllm_mode: Literal["colocate", "server"] = setting("colocate", "Whether the run starts vLLM, or you have.")
    vllm_gpu_memory_utilization: Annotated[float, Field(gt=0, lt=1)] | None = setting(
        None, "Colocated vLLM's share of the GPU. Default: what training leaves."
    )
    vllm_max_model_length: Count | None = setting(None, "Colocated vLLM's context. Default: 8192.")
    vllm_tensor_parallel_size: Count = setting(1, "GPUs that share a colocated vLLM.")
    vllm_group_port: int = setting(51216, "Not needed: adapters reach vLLM as files.")
    vllm_importance_sampling_mode: Literal["token_truncate", "token_mask"] = setting(
        "token_truncate", "By token only, since a dialogue is too long to weigh whole."
    )
    vllm_server_host: str = setting("127.0.0.1", "The vLLM server's host, unless its base URL is given.")
    disable_dropout: bool = setting(True, "Always on: the loss must see the policy that sampled.")
    ddp_timeout: int = setting(6 * 3600, "Seconds that a process waits for the others, as it may through a long test.")
    ddp_find_unused_parameters: bool = setting(False, "Passed to DistributedDataParallel. Roles turn it on.")

    # TRL's settings and defaults, with the ranges that it does not check.
    num_generations: Annotated[int, Field(ge=2)] = setting(8, "Rollouts from each start state: the size of a group.")
    temperature: PositiveFloat = setting(1.0, "Of sampling in training.")
    epsilon: NonNegativeFloat = setting(0.2, "How far the probability ratio may move before it is clipped.")
    epsilon_high: NonNegativeFloat | None = setting(None, "The same upwards. Default: epsilon.")
    importance_sampling_level: Literal["token", "sequence"] = setting("token", "What has one probability ratio.")
    warmup_steps: NonNegativeFloat = setting(0, "Steps of linear warm-up, or below 1 their share of all steps.")
    weight_decay: NonNegativeFloat = setting(0.0, "The optimiser's weight decay.")
    adam_beta1: Decay = setting(0.9, "Adam's decay of the first moment.")
    adam_beta2: Decay = setting(0.999, "Adam's decay of the second moment.")
    seed: Annotated[int, Field(ge=0, lt=2**32)] = setting(42, "Of training. Validation and test tasks stay the same.")
    vllm_importance_sampling_clip_max: Annotated[float, Field(gt=0, allow_inf_nan=True)] | None = setting(
        3.0, "The upper bound of a token's probability over vLLM's."
    )


OWN_DEFAULTS = defaults_of(OwnSettings)
