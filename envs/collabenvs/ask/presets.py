"""Training budgets for ask. Twin credit brings its own rates and steps; these are for the other credits."""

from collabtrain import make_presets

_SHARED = {
    "credit": "twin",
    "warm_start_steps": 0,
    "hard_share": 0.0,  # every task needs talk
    "solo_share": 0.2,  # or a seat that has learnt to ask also asks when it is alone
}

PRESETS = make_presets(
    cpu={
        **_SHARED,
        "cpu_bf16": True,
        "tasks_per_step": 5,
        "max_steps": 40,
        "learning_rate": 3e-4,
        "lr_scheduler_type": "constant",
        "eval_steps": 10,
        "save_steps": 10,
        "validation_episodes": 30,
    },
    smoke={"cpu_bf16": False, "warm_start_steps": 0, "tasks_per_step": 2},
    gpu={**_SHARED, "tasks_per_step": 20},
)
