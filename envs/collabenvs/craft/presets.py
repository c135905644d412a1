"""Training budgets for CRAFT."""

from collabtrain import make_presets

_MINI = {"level": "mini", "lead_in": "expert", "warm_start_hard_share": 0.0, "max_completion_length": 12}
_SOLO_TAUGHT = _MINI | {
    "warm_start_steps": 80,
    "credit": "listener",
    "hard_share": 0.0,
    "solo_share": 0.2,
    "tasks_per_step": 10,
    "learning_rate": 3e-4,
    "lr_scheduler_type": "constant",
    "max_steps": 40,
    "eval_steps": 10,
    "validation_episodes": 10,
    "test_episodes": 60,
}
_BUILD = _SOLO_TAUGHT | {
    "level": "build",
    "game_args": {
        "key_script": "methodical",  # a small model learns the notation from `expert`, but not which move is due
        "prompts": {  # the keys give the rules, and every token of them would cost time
            "director": "Tell the builder about your wall.",
            "builder": "Build what the walls show, one move a turn.",
        },
    },
    "lead_in": "methodical",
    "warm_start_solo_script": "methodical",
    "max_completion_length": 96,
    "credit": "twin",
    "twin": {
        "warm_start_steps": 0,
        "twin_steps": 181,  # seven rounds; the loss still falls, but each takes longer
        # An episode has 24 decisions of four messages. Whole ones are too slow, and single decisions too noisy.
        "window": 4,
        "validation_episodes": 8,
        "eval_steps": 16,
    },
}

PRESETS = make_presets(
    cpu=_SOLO_TAUGHT,
    smoke={"credit": "message", "solo_share": 0.0},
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
PRESETS["solo-taught"] = PRESETS["cpu"]
PRESETS["cpu"] = make_presets(cpu=_BUILD)["cpu"]
PRESETS["induced"] = make_presets(
    cpu={
        **_MINI,
        "warm_start_team_script": "careless",
        "warm_start_steps": 260,
        "warm_start_solo_share": 0.25,
        "hard_share": 0.5,
        "max_steps": 12,
        "eval_steps": 4,
        "save_steps": 4,
        "validation_episodes": 30,
    }
)["cpu"]
