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

# A program sets its own token limits, and has no scripts. Quote credit trains at the rates of twin credit.
_PROGRAM = {
    "level": "program",
    "credit": "quote",
    "warm_start_steps": 0,
    "hard_share": 0.0,
    "num_generations": 4,
    "tasks_per_step": 8,
    "optim": "muon",
    "learning_rate": 7e-4,
    "lr_scheduler_type": "constant",
    "max_steps": 96,
    "patience": 3,  # no run scores until the first agent has learnt its message
    "validation_episodes": 48,
    "eval_steps": 8,
    "save_steps": 8,
}
PROGRAM_PRESETS = make_presets(
    cpu=_PROGRAM | {"cpu_bf16": True},
    smoke={"cpu_bf16": False, "warm_start_steps": 0, "tasks_per_step": 2},
    gpu=_PROGRAM | {"tasks_per_step": 16},
)
