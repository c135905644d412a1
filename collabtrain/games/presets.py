"""The training budgets of a game that names none, and what the games' own are built from.

The keys are flags of `collabtrain train`.
"""

from typing import Any

# A 135M model cannot follow rules unaided, so it is warm-started, if its game has the scripts for that.
_CPU: dict[str, Any] = {
    "model_name_or_path": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "warm_start_steps": 240,
    "warm_start_batch_size": 10,
    "warm_start_optim": "muon",
    "warm_start_learning_rate": 1.5e-3,
    "credit": "message",
    "tasks_per_step": 16,
    "max_steps": 10,
    "eval_steps": 5,
    "save_steps": 5,
    "learning_rate": 1e-4,
    "tokens_per_batch": 768,
}
_GPU: dict[str, Any] = {
    "model_name_or_path": "Qwen/Qwen3-1.7B",
    "dtype": "bfloat16",
    "bf16": True,
    "max_steps": 200,
    "learning_rate": 2e-5,
    "tokens_per_batch": 4096,
    "vllm_max_model_length": 8192,  # or a colocated engine sizes its cache for the whole context, and cannot start
    "eval_steps": 20,
    "save_steps": 20,
}
# Twin credit has one recipe for every game. Token limits come from the tasks, and validation ends the run.
_TWIN: dict[str, Any] = {
    "max_completion_length": None,
    "hard_share": 0.0,
    "warm_start_batch_size": 8,
    "warm_start_optim": "muon",
    "warm_start_learning_rate": 1e-3,
    "num_generations": 4,
    "tasks_per_step": 8,
    "solo_share": 0.25,  # or a seat that has learnt to ask also asks when it is alone
    "optim": "muon",
    "learning_rate": 7e-4,
    "lr_scheduler_type": "constant",
    "max_steps": 96,
    "patience": 2,
    "validation_episodes": 48,
    "eval_steps": 8,
    "save_steps": 8,
}
# For a game whose keys teach solo play, so that no script has a part. The preset's other flags serve other credits.
BY_TWIN: dict[str, Any] = {"credit": "twin", "twin": {"warm_start_steps": 0, "lead_in": None}}
_SMOKE: dict[str, Any] = {
    "warm_start_steps": 10,
    "warm_start_batch_size": 8,
    "tasks_per_step": 4,
    "max_steps": 2,
    "validation_episodes": 2,
    "test_episodes": 4,
    "eval_steps": 2,
    "save_steps": 2,
}

Flags = dict[str, Any]


def make_presets(cpu: Flags | None = None, gpu: Flags | None = None, smoke: Flags | None = None) -> dict[str, Flags]:
    """The presets `smoke`, `cpu` and `gpu`, with these flags changed. `smoke` is `cpu` cut down to a few minutes.

    Each argument maps flags of `collabtrain train`, without their dashes, to values. Under the key "ppo" it may hold
    the flags that differ for PPO. Flags that only GRPO has need no such entry, since PPO leaves them out. Twin
    credit has its own recipe of rates and steps, which beats those flags. Change that under the key "twin".

    Args:
        cpu: Changes to the budget for a CPU, which warm-starts SmolLM2-135M.
        gpu: Changes to the budget for a GPU, which trains Qwen3-1.7B.
        smoke: Changes to the budget that only checks an installation.

    Returns:
        The flags of each preset by its name, for a game's `presets`.

    Example:
        >>> presets = make_presets(cpu={"max_steps": 20, "ppo": {"learning_rate": 2e-4}})
        >>> presets["cpu"]["max_steps"], presets["smoke"]["max_steps"]
        (20, 2)
    """
    cpu = _CPU | (cpu or {})
    if "warm_start_team_script" not in cpu:  # team play is demonstrated only when asked for
        cpu.setdefault("warm_start_solo_share", 1.0)
    gpu, smoke = _GPU | (gpu or {}), _SMOKE | (smoke or {})
    cpu["twin"] = _TWIN | {"cpu_bf16": True, "twin_steps": 400} | cpu.get("twin", {})
    gpu["twin"] = _TWIN | {"warm_start_batch_size": 16, "tasks_per_step": 16} | gpu.get("twin", {})
    brief = {"cpu_bf16": False, "twin_steps": 2} | {name: smoke[name] for name in smoke.keys() & _TWIN}
    smoke["twin"] = cpu["twin"] | brief | smoke.get("twin", {})
    return {"smoke": {name: value for name, value in cpu.items() if name != "ppo"} | smoke, "cpu": cpu, "gpu": gpu}
