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
_CPU_LONG = {
    "model_name_or_path": _CPU["model_name_or_path"],
    "level": "map",
    "game_args": {
        "spaced": True,
        "patience": 3,  # or an untrained pair would fill all 50 messages, for hours
        "prompts": {  # a warm start teaches the rules, and every token of them would cost time
            "team": "Steer from @ to * with your partner. Both of you must name each move.",
            "solo": "Find the route from @ to *.",
        },
    },
    "warm_start_steps": 450,
    "warm_start_batch_size": 4,
    "warm_start_optim": "muon",
    "warm_start_bf16": True,
    "warm_start_learning_rate": 1e-3,
    "warm_start_solo_script": "worked",
    "warm_start_team_script": "worked",
    "warm_start_hard_share": 0.0,
    # Planning is the slow skill, and a row that ends with the plan is half as long as a whole game.
    "warm_start_curriculum": [
        '{"weight": 24, "solo_share": 0.4, "seats": [1], "messages": 2}',
        '{"weight": 7, "solo_share": 0.4, "seats": [1]}',
        '{"weight": 14, "solo_share": 0.35}',
    ],
    "credit": "episode",
    "hard_share": 0.0,
    "tasks_per_step": 6,
    "num_generations": 4,
    "max_steps": 6,
    "eval_steps": 6,
    "save_steps": 3,
    "validation_episodes": 30,
    "final_settings": ["muted", "swapped"],
    "learning_rate": 2e-5,
    "tokens_per_batch": 1024,
    "max_completion_length": 128,
    "cache_tokens": 100_000,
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
    "cpu-long": _CPU_LONG,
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
