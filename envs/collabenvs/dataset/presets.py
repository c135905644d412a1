"""Training budgets for a dataset. Twin credit brings its own rates and steps; these are for the other credits."""

from collabtrain import make_presets

_SHARED = {"credit": "twin", "warm_start_steps": 0, "hard_share": 0.0}

PRESETS = make_presets(
    cpu={
        **_SHARED,
        "cpu_bf16": True,
        "max_completion_length": 24,
        "tasks_per_step": 6,
        "solo_share": 0.5,  # a holder's reply is never supervised, but finding an answer alone carries over to it
        "max_steps": 40,
        "learning_rate": 3e-4,
        "lr_scheduler_type": "constant",
        "eval_steps": 20,
        "save_steps": 10,
        "validation_episodes": 30,
    },
    smoke={"cpu_bf16": False, "warm_start_steps": 0, "tasks_per_step": 2},
    gpu={**_SHARED, "tasks_per_step": 16, "solo_share": 0.25},
)
