"""Runs every path that differs on a GPU, and prints the figures that docs/scale.md lacks.

    python eval/gpu_check.py --output eval/results/gpu.json [--model Qwen/Qwen3-1.7B] [--rollout_server URL]

It is sized for under ten minutes on one card, plus vLLM's two starts if it is installed.
A path that fails is reported, and the others still run.
"""

import argparse
import gc
import tempfile
import time
import traceback
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import torch
from peft import LoraConfig

from collabtrain import CollabConfig, CollabTrainer, Continuation, ModelSampler, evaluate, load_game, load_player
from collabtrain.evaluation.results import provenance
from collabtrain.models.precision import gpu_has_bf16
from collabtrain.processes import prepare_process
from collabtrain.records.files import write_json
from collabtrain.training.memory import estimate_needs


def by_length(completions: list, **unused: object) -> list[float]:
    """So that no group ties, and every row is updated."""
    return [float(len(str(completion))) for completion in completions]


def training(
    flags: argparse.Namespace, folder: Path, name: str, level: str, game_args: dict, **settings: object
) -> dict:
    args = CollabConfig(
        str(folder),
        max_steps=2,
        num_iterations=1,
        tasks_per_step=flags.tasks,
        num_generations=flags.samples,
        max_completion_length=flags.tokens,
        tokens_per_batch=4096,
        hard_share=0.0,
        optim="adamw_torch",
        bf16=gpu_has_bf16(),
        model_init_kwargs={"dtype": "bfloat16" if gpu_has_bf16() else "float32"},
        **({"use_vllm": False} | settings),
    )
    estimated = sum(estimate_needs(flags.model, args))
    lora = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    trainer = CollabTrainer(flags.model, load_game(name, level, **game_args), args, lora, reward_funcs=[by_length])
    trainer.train()
    last = [entry for entry in trainer.state.log_history if "time/rollout" in entry][-1]
    if not last["grad_norm"] > 0:
        raise ArithmeticError(f"the gradient's norm is {last['grad_norm']}")
    figures = {"rollout_s": last["time/rollout"], "update_s": last["time/update"], "estimated_gb": estimated}
    return figures | {"device": str(trainer.model.device)}


def evaluation(flags: argparse.Namespace, player: str, drift: bool = False, **placing: object) -> dict:
    loaded = load_player(player, max_new_tokens=flags.tokens, device=flags.device, **placing)
    results = evaluate(load_game("ask"), loaded, settings=["swapped"], drift=drift, episodes=4 * flags.tasks)
    return {"episodes_a_second": sum(part["scored"] for part in results["details"].values()) / results["seconds"]}


def agreement(flags: argparse.Namespace, adapter: str) -> dict:
    """Between the prefix tree, with a cache that must evict, and padded batches."""
    model = load_player(adapter, device=flags.device, dtype="float32").model
    prompts = [[5] * 40 + [10 + row // 2] * 9 + [20 + row] for row in range(8)]
    drawn = []
    for sampler in (ModelSampler(model, cache_tokens=90), ModelSampler(model, share_prefixes=False)):
        drawn.append([Continuation(prompt, 6, 0.0, 0, lambda ids: False) for prompt in prompts])
        sampler.sample(drawn[-1])
    pairs = list(zip(*drawn, strict=True))
    if any(tree.ids != padded.ids for tree, padded in pairs):
        raise ArithmeticError("greedy outputs differ")
    return {"most_logprob_difference": max(abs(sum(tree.logprobs) - sum(padded.logprobs)) for tree, padded in pairs)}


def paths(flags: argparse.Namespace, folder: Path) -> dict[str, Callable[[], dict]]:
    maze = ("maze", "map", {"patience": 4})
    ask = ("ask", "direct", {})
    twin = {"credit": "twin", "twin_steps": 2, "warm_start_batch_size": 2, "validation_episodes": flags.tasks}
    adapter = str(folder / "listener" / "checkpoint-2")
    found = {
        "grpo": lambda: training(flags, folder / "grpo", *maze, warm_start_steps=1, warm_start_batch_size=2),
        "ppo": lambda: training(flags, folder / "ppo", *ask, algo="ppo"),
        "listener": lambda: training(flags, folder / "listener", *ask, credit="listener", beta=0.01),
        "twin": lambda: training(flags, folder / "twin", *ask, **twin),
        "padded": lambda: training(flags, folder / "padded", *ask, credit="listener", share_prefixes=False),
        "evaluation": lambda: evaluation(flags, adapter, drift=True),
        "agreement": lambda: agreement(flags, adapter),
    }
    if torch.cuda.is_available() and find_spec("bitsandbytes"):
        found["4-bit evaluation"] = lambda: evaluation(flags, adapter, load_in_4bit=True)
    if torch.cuda.is_available() and find_spec("vllm"):
        found["vllm grpo"] = lambda: training(flags, folder / "vllm grpo", *maze, use_vllm=True, roles=["a", "b"])
        found["vllm twin"] = lambda: training(flags, folder / "vllm twin", *ask, use_vllm=True, **twin)
    if flags.rollout_server:
        found["server"] = lambda: training(flags, folder / "server", *maze, rollout_server=flags.rollout_server)
    return found


def measured(path: Callable[[], dict]) -> dict:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    began = time.monotonic()
    try:
        figures = path()
    except Exception as error:
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}"}
    peak = torch.cuda.max_memory_allocated() / 1e9 if torch.cuda.is_available() else None
    return figures | {"seconds": time.monotonic() - began, "peak_gb": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cuda", help="of the evaluations; training takes Accelerate's")
    parser.add_argument("--rollout_server", metavar="URL", help="a vLLM server of the same model, on this machine")
    parser.add_argument("--tasks", type=int, default=8)
    parser.add_argument("--samples", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=24)
    flags = parser.parse_args()
    if flags.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU here.")
    prepare_process()
    with tempfile.TemporaryDirectory() as folder:
        figures = {name: measured(path) for name, path in paths(flags, Path(folder)).items()}
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    write_json(flags.output, {"model": flags.model, "card": card, "paths": figures} | provenance())
    for name, found in figures.items():
        print(name, found)
    raise SystemExit(any("error" in found for found in figures.values()))


if __name__ == "__main__":
    main()
