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
