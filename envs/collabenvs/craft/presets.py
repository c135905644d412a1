"""Training budgets for CRAFT."""

from collabtrain import make_presets

PRESETS = make_presets(
    cpu={
        "level": "mini",
        "warm_start_steps": 260,
        "warm_start_solo_share": 0.25,
        "warm_start_hard_share": 0.0,
        "lead_in": "expert",
        "hard_share": 0.5,
        "max_steps": 12,
        "eval_steps": 4,
        "save_steps": 4,
        "validation_episodes": 30,
        "max_completion_length": 12,
    },
    gpu={
        "level": "build",
        "wording": "full",
        "lead_in": "expert",
        "credit": "message",
        "max_forks": 4,
        "tasks_per_step": 16,
        "validation_episodes": 40,
    },
)
PRESETS["solo-taught"] = PRESETS["cpu"] | {
    "warm_start_steps": 80,
    "warm_start_solo_share": 1.0,
    "credit": "listener",
    "hard_share": 0.0,
    "solo_share": 0.2,
    "tasks_per_step": 10,
    "learning_rate": 3e-4,
    "lr_scheduler_type": "constant",
    "max_steps": 40,
    "eval_steps": 10,
    "save_steps": 5,
    "validation_episodes": 10,
    "test_episodes": 60,
}
# Sized for a GPU. The warm start teaches the rules, so the prompts need not.
PRESETS["solo-taught-build"] = PRESETS["solo-taught"] | {
    "level": "build",
    "game_args": {
        "prompts": {
            "director": "Tell the builder about your wall.",
            "builder": "Build what the walls show, one move a turn.",
        }
    },
    "warm_start_steps": 240,
    "warm_start_batch_size": 24,
    "max_completion_length": 56,
    "max_steps": 20,
    "eval_steps": 20,
    "test_episodes": 40,
    "tokens_per_batch": 16_384,
    "activation_checkpointing": False,
    "cache_tokens": 200_000,
}
