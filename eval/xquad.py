"""XQuAD, split by article: a pair that was never shown talk, trained from ask's adapter.

    python eval/xquad.py xquad_en.jsonl

The file has the English questions of `google-deepmind/xquad`, in the columns of SQuAD, with each article's `title`.
Only figures are kept, since the episodes quote the data.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from ask import direct
from peft import LoraConfig
from training_runs import MODEL, ONE_THREAD, RESULTS, SEEDS, trained, without_data

from collabtrain import CollabTrainer, Game, evaluate, load_game, parse_arguments
from collabtrain.processes import prepare_process
from collabtrain.records.files import read_json, write_json

GAME_ARGS = {"group": "title"}
# Solo play is learnt by then, so most tasks are the team's. A new seed draws new ones.
FURTHER = ("--max_steps", 24, "--solo_share", 0.17, "--listener_cut_penalty", 3, "--lr_scheduler_type", "linear")


def game_on(rows: Path) -> Game:
    return load_game("dataset", dataset_name=rows, **GAME_ARGS)


def preset_run(rows: Path, runs: Path) -> Path:
    settings = ["--dataset_name", rows, "--game_args", json.dumps(GAME_ARGS), "--final_settings", "swapped"]
    start = ["--init_adapter", direct(runs, SEEDS[0])]
    return trained(runs / "xquad", "grpo_dataset", *settings, *start, "--log_completions", *ONE_THREAD)


def preset(rows: Path, runs: Path) -> Any:
    return read_json(preset_run(rows, runs) / "summary.json")


def further(rows: Path, runs: Path) -> Any:
    """Goes on from the preset's adapter, and tests the last step."""
    flags = ["--preset", "cpu", "--dataset_name", rows, "--init_adapter", preset_run(rows, runs), *FURTHER, *ONE_THREAD]
    flags += ["--seed", SEEDS[1], "--output_dir", runs / "xquad-further"]
    began = time.monotonic()
    args, job = parse_arguments("dataset", list(map(str, flags)))
    game = game_on(rows)
    trainer = CollabTrainer(job.model_name_or_path, game, args, LoraConfig(**job.lora))
    trainer.train()
    player = trainer.policy(0.0, "xquad-further")
    results = evaluate(game, player, settings=["swapped"], output_dir=runs / "xquad-further-test")
    return results | {"command_s": time.monotonic() - began}


def pretrained(rows: Path, runs: Path) -> Any:
    return evaluate(game_on(rows), MODEL, output_dir=runs / "xquad-pretrained")


PARTS = {"preset": preset, "further": further, "pretrained": pretrained}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    flags = parser.parse_args()
    prepare_process(threads=1)
    for part in flags.parts:
        write_json(RESULTS / f"xquad_{part}.json", without_data(PARTS[part](flags.rows, flags.runs), flags.rows))


if __name__ == "__main__":
    main()
