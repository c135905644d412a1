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
