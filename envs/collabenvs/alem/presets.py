"""Training budgets for ALEM."""

from collabtrain import make_presets

# A script walks towards joint tasks, and the model takes over for a few steps where a careless one would lose points.
_WINDOWS = {"level": "compact", "lead_in": "expert", "hard_share": 1.0, "even_situations": True, "credit": "episode"}

PRESETS = make_presets(
    cpu={
        **_WINDOWS,
        "credit": "twin",
        "twin": {
            "warm_start_steps": 0,
            "twin_steps": 46,
            "window": 2,
            "max_steps": 200,
            # An episode is 180 replies, so only the first and last steps are validated.
            "eval_steps": 200,
            "validation_episodes": 4,
        },
        "game_args": {"steps": 60},
        "window": 3,
        "warm_start_steps": 200,
        "warm_start_batch_size": 8,
        "warm_start_bf16": True,
        "warm_start_team_script": "expert",
        "warm_start_solo_share": 0.1,
        "warm_start_hard_share": 0.0,
        "tasks_per_step": 4,
        "num_generations": 4,
        "eval_steps": 10,
        "validation_episodes": 4,
        "test_episodes": 20,
        "max_completion_length": 32,
    },
    smoke={
        "game_args": {"steps": 6, "messages": False},
        "window": 2,
        "warm_start_team_script": "silent",  # the game has no messages
        "warm_start_solo_script": "silent",
        "warm_start_hard_share": 0.8,  # so that even this short a warm start often says Do
        "warm_start_steps": 15,
        "warm_start_batch_size": 4,
        "warm_start_learning_rate": 3e-3,
        "warm_start_solo_share": 0.0,
        "tasks_per_step": 3,
        "num_generations": 6,
        "validation_episodes": 1,
        "test_episodes": 1,
        "max_completion_length": 12,
    },
    gpu={
        **_WINDOWS,
        "game_args": {"steps": 60},
        "window": 6,
        "tasks_per_step": 16,
        "validation_episodes": 20,
        "test_episodes": 20,
    },
)
