"""Training budgets for CRAFT. The keys are flags of `collabtrain train`."""

from typing import Any

_CPU = {
    "model_name_or_path": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "level": "mini",
    "warm_start_steps": 260,
    "warm_start_batch_size": 10,
    "warm_start_optim": "muon",
    "warm_start_learning_rate": 1.5e-3,
    "warm_start_solo_share": 0.25,
    "warm_start_hard_share": 0.0,
    "lead_in": "expert",
    "credit": "message",
    "hard_share": 0.5,
    "tasks_per_step": 16,
    "max_steps": 12,
    "eval_steps": 4,
    "save_steps": 4,
    "validation_episodes": 30,
    "learning_rate": 1e-4,  # the maze's higher rate can undo the team's gain
    "tokens_per_batch": 768,
    "max_completion_length": 12,
}

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": _CPU
    | {
        "warm_start_steps": 10,
        "warm_start_batch_size": 8,
        "tasks_per_step": 4,
        "max_steps": 2,
        "validation_episodes": 2,
        "test_episodes": 4,
        "eval_steps": 2,
        "save_steps": 2,
    },
    "cpu": _CPU,
    "gpu": {
        "model_name_or_path": "Qwen/Qwen3-1.7B",
        "level": "build",
        "dtype": "bfloat16",
        "bf16": True,
        "lead_in": "expert",
        "credit": "message",
        "max_forks": 4,
        "tasks_per_step": 16,
        "max_steps": 200,
        "learning_rate": 2e-5,
        "tokens_per_batch": 4096,
        "validation_episodes": 40,
        "eval_steps": 20,
        "save_steps": 20,
    },
}
