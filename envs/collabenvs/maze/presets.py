"""Training budgets for the maze. The keys are flags of `collabtrain train`; "ppo" holds what differs for PPO."""

from typing import Any

_CPU = {
    "model_name_or_path": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "level": "local",
    "warm_start_steps": 240,
    "warm_start_batch_size": 10,
    "warm_start_optim": "muon",
    "warm_start_learning_rate": 1.5e-3,
    "warm_start_hard_share": 0.6,
    "lead_in": "expert",
    "credit": "message",
    "hard_share": 0.5,  # with many more conflicts than real play has, the opener learns to shun the goal's direction
    "tasks_per_step": 24,
    "max_steps": 10,
    "eval_steps": 5,
    "save_steps": 5,
    "learning_rate": 1.5e-4,
    "tokens_per_batch": 768,
    "max_completion_length": 12,
}
_CPU_PPO = {
    "hard_share": 0.75,
    "even_situations": True,
    "tasks_per_step": 16,
    "num_generations": 6,
    "max_steps": 16,
    "eval_steps": 8,
    "save_steps": 8,
    "learning_rate": 2e-4,
}

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": _CPU
    | {
        "warm_start_steps": 20,
        "warm_start_batch_size": 8,
        "tasks_per_step": 4,
        "max_steps": 2,
        "validation_episodes": 4,
        "test_episodes": 8,
        "eval_steps": 2,
        "save_steps": 2,
    },
    "cpu": _CPU | {"ppo": _CPU_PPO},
    "gpu": {
        "model_name_or_path": "Qwen/Qwen3-1.7B",
        "level": "map",
        "dtype": "bfloat16",
        "bf16": True,
        "credit": "episode",
        "tasks_per_step": 8,
        "max_steps": 200,
        "max_completion_length": 128,
        "learning_rate": 2e-5,
        "tokens_per_batch": 4096,
        "eval_steps": 20,
        "save_steps": 20,
    },
}
