"""Training budgets for the maze. "ppo" holds what differs for PPO."""

from collabtrain import make_presets
from collabtrain.games.presets import BY_TWIN

_INDUCED_PPO = {
    "hard_share": 0.75,
    "even_situations": True,
    "tasks_per_step": 16,
    "num_generations": 6,
    "max_steps": 16,
    "eval_steps": 8,
    "save_steps": 8,
    "learning_rate": 2e-4,
}
_LOCAL = {"level": "local", "lead_in": "expert", "max_completion_length": 12}
# The demonstrations are of careless team play, so SFT induces the gap.
_INDUCED = _LOCAL | {
    "warm_start_team_script": "careless",
    "warm_start_hard_share": 0.6,
    "hard_share": 0.5,  # with many more conflicts than real play has, the opener learns to shun the goal's way
    "tasks_per_step": 24,
    "learning_rate": 1.5e-4,
    "ppo": _INDUCED_PPO,
}
_SOLO_TAUGHT = _LOCAL | {
    # After SFT on one reply a model seldom tries another, so its groups have no reward variance. This script varies.
    "warm_start_solo_script": "exploring",
    "warm_start_samples": 16,
    "warm_start_steps": 220,
    "warm_start_bf16": True,
    "cpu_bf16": True,
    "hard_share": 0.25,  # with many more, the opener learns to shun what it cannot see
    "tasks_per_step": 32,  # whether an open way leads closer is partly luck, which a large batch averages out
    "max_steps": 160,
    "eval_steps": 40,
    "save_steps": 10,
    "ppo": {"num_generations": 4},  # it plays every sample out; untuned
}

PRESETS = make_presets(
    cpu=_SOLO_TAUGHT | BY_TWIN,
    smoke={
        "warm_start_steps": 20,
        "warm_start_bf16": False,
        "cpu_bf16": False,
        "validation_episodes": 4,
        "test_episodes": 8,
    },
    gpu={
        "level": "map",
        "game_args": {"patience": 6},  # or an untrained pair fills all 50 messages
        "credit": "episode",
        "tasks_per_step": 8,
        "max_completion_length": 128,
    },
)
PRESETS["induced"] = make_presets(cpu=_INDUCED)["cpu"]
PRESETS["cpu-long"] = make_presets(
    cpu={
        **BY_TWIN,
        "twin": BY_TWIN["twin"] | {"twin_steps": 238},  # eight rounds; routes that go up or left keep the loss high
        "level": "walk",
        "game_args": {
            "spaced": True,
            "patience": 3,  # or an untrained pair would fill all 50 messages, for hours
            "prompts": {  # the keys give the rules, and every token of them would cost time
                "team": "Steer from @ to * with your partner. Both of you must name each move.",
                "solo": "Steer from @ to *.",
            },
        },
        "final_settings": ["muted", "swapped"],
        "cache_tokens": 120_000,
        "per_device_eval_batch_size": 100,  # more dialogues would not fit the cache, and be recomputed for each message
    }
)["cpu"]
