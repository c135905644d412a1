"""Time and peak memory for ten times the episodes: in an evaluation, and in a training step."""

import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from peft import PeftModel
from speed import own_process
from training_runs import MODEL, RESULTS, SEEDS, induced, runs_folder

from collabenvs.maze import LocalMaze
from collabtrain import CollabConfig, CollabTrainer, evaluate, load_game, load_player
from collabtrain.evaluation.results import provenance
from collabtrain.models.loading import load_model, load_tokenizer
from collabtrain.processes import prepare_process
from collabtrain.records.files import write_json
from collabtrain.runs.probe import peak_memory_gb

PRESET = {
    name: value
    for name, value in LocalMaze.presets["induced"].items()
    if name not in ("ppo", "level", "model_name_or_path")
}


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with own_process() as process:
        return process.submit(function, *arguments).result()


def cost(began: float) -> dict[str, float | None]:
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "peak_memory_gb": peak_memory_gb(), "threads": torch.get_num_threads()}


def evaluation(adapter: str, episodes: int) -> dict[str, float | None]:
    prepare_process()
    game, player = load_game("maze", "local"), load_player(adapter)
    began = time.perf_counter()
    evaluate(game, player, episodes=episodes)
    return cost(began)


def training_step(adapter: str, tasks: int) -> dict[str, float | None]:
    prepare_process()
    model = PeftModel.from_pretrained(load_model(MODEL, dtype="float32"), adapter, is_trainable=True)
    with tempfile.TemporaryDirectory() as folder:
        settings = PRESET | {"warm_start_steps": 0, "max_steps": 1, "tasks_per_step": tasks, "save_strategy": "no"}
        args = CollabConfig(folder, disable_tqdm=True, **settings)
        trainer = CollabTrainer(model, load_game("maze", "local"), args, processing_class=load_tokenizer(MODEL))
        began = time.perf_counter()
        trainer.train()
        return cost(began)


def main() -> None:
    run = induced(runs_folder(__doc__), SEEDS[1])
    warm = str(run / "warm_start" / "adapter")
    record = {
        "evaluation": {count: apart(evaluation, str(run), count) for count in (100, 1000)},
        "training_step": {count: apart(training_step, warm, count) for count in (72, 720)},
    }
    print(record)
    write_json(RESULTS / "scaling.json", record | provenance())


if __name__ == "__main__":
    main()
