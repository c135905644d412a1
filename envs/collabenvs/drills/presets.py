"""Training budgets for the drills."""

from collabtrain import make_presets
from collabtrain.games.presets import BY_TWIN

_SHARED = {
    "warm_start_bf16": True,
    "warm_start_hard_share": 0.0,
    "lead_in": "expert",
    "max_forks": 4,
    "hard_share": 0.0,  # every drill needs talk
    "max_completion_length": 16,
}

PRESETS = make_presets(
    cpu={
        **_SHARED,
        "warm_start_steps": 40,
        "warm_start_solo_share": 1.0,
        **BY_TWIN,
        "solo_share": 0.1,
        "tasks_per_step": 12,
        "num_generations": 6,
        "learning_rate": 3e-4,
        "lr_scheduler_type": "constant",
        "max_steps": 30,
        "eval_steps": 10,
        "validation_episodes": 10,
        "test_episodes": 60,
    },
    smoke={"credit": "message", "solo_share": 0.0, "tasks_per_step": 2},
    gpu={
        "wording": "full",
        "game_args": {"agents": 3},
        "lead_in": "expert",
        "credit": "message",
        "max_forks": 6,
        "tasks_per_step": 16,
    },
)
PRESETS["solo-taught"] = PRESETS["cpu"]
PRESETS["induced"] = make_presets(
    cpu={
        **_SHARED,
        "warm_start_team_script": "careless",
        "warm_start_steps": 280,
        "warm_start_solo_share": 0.2,
        "validation_episodes": 30,
    }
)["cpu"]
