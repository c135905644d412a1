"""Training budgets for ALEM. The keys are flags of `collabtrain train`."""

from typing import Any

# A script walks towards joint tasks, and the model takes over for a few steps where a careless one would lose points.
_WINDOWS = {"level": "compact", "lead_in": "expert", "hard_share": 1.0, "credit": "episode"}

_CPU = _WINDOWS | {
    "model_name_or_path": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "game_args": {"steps": 20},
    "window": 3,
    "warm_start_steps": 200,
    "warm_start_batch_size": 8,
    "warm_start_optim": "muon",
    "warm_start_bf16": True,
    "warm_start_learning_rate": 1.5e-3,
    "warm_start_team_script": "expert",
    "warm_start_solo_share": 0.1,
    "warm_start_hard_share": 0.0,
    "tasks_per_step": 4,
    "num_generations": 4,
    "max_steps": 10,
    "eval_steps": 10,
    "save_steps": 5,
    "validation_episodes": 4,
    "test_episodes": 10,
    "learning_rate": 1e-4,
    "tokens_per_batch": 768,
    "max_completion_length": 32,
}

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": _CPU
    | {
        "game_args": {"steps": 4, "messages": False},
        "window": 2,
        "warm_start_steps": 24,
        "warm_start_batch_size": 3,
        "warm_start_learning_rate": 3e-3,
        "warm_start_team_script": "silent",
        "warm_start_solo_share": 0.0,
        "tasks_per_step": 2,
        "max_steps": 2,
        "validation_episodes": 1,
        "test_episodes": 1,
        "eval_steps": 2,
        "save_steps": 2,
        "max_completion_length": 12,
    },
    "cpu": _CPU,
    "gpu": _WINDOWS
    | {
        "model_name_or_path": "Qwen/Qwen3-1.7B",
        "game_args": {"steps": 60},
        "window": 6,
        "dtype": "bfloat16",
        "bf16": True,
        "tasks_per_step": 16,
        "max_steps": 200,
        "learning_rate": 2e-5,
        "tokens_per_batch": 4096,
        "validation_episodes": 20,
        "test_episodes": 20,
        "eval_steps": 20,
        "save_steps": 20,
    },
}
