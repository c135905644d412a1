"""Training budgets for the drills. The keys are flags of `collabtrain train`."""

from typing import Any

_CPU = {
    "model_name_or_path": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "warm_start_steps": 280,
    "warm_start_batch_size": 10,
    "warm_start_optim": "muon",
    "warm_start_bf16": True,
    "warm_start_learning_rate": 1.5e-3,
    "warm_start_solo_share": 0.2,
    "warm_start_hard_share": 0.0,
    "lead_in": "expert",
    "credit": "message",
    "max_forks": 4,
    "hard_share": 0.0,
    "tasks_per_step": 16,
    "max_steps": 10,
    "eval_steps": 5,
    "save_steps": 5,
    "validation_episodes": 30,
    "learning_rate": 1e-4,
    "tokens_per_batch": 768,
    "max_completion_length": 16,
}

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": _CPU
    | {
        "warm_start_steps": 10,
        "warm_start_batch_size": 8,
        "tasks_per_step": 2,
        "max_steps": 2,
        "validation_episodes": 2,
        "test_episodes": 4,
        "eval_steps": 2,
        "save_steps": 2,
    },
    "cpu": _CPU,
    "gpu": {
        "model_name_or_path": "Qwen/Qwen3-1.7B",
        "game_args": {"agents": 3},
        "dtype": "bfloat16",
        "bf16": True,
        "lead_in": "expert",
        "credit": "message",
        "max_forks": 6,
        "tasks_per_step": 16,
        "max_steps": 200,
        "learning_rate": 2e-5,
        "tokens_per_batch": 4096,
        "eval_steps": 20,
        "save_steps": 20,
    },
}
