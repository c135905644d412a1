"""XQuAD, split by article: a pair that was never shown talk, trained from ask's adapter.

    python eval/xquad.py xquad_en.jsonl

The file has the English questions of `google-deepmind/xquad`, in the columns of SQuAD, with each article's `title`.
Only figures are kept, since the episodes quote the data.
"""

import argparse
import json
from pathlib import Path

from ask import direct
from training_runs import MODEL, ONE_THREAD, RESULTS, SEEDS, trained, without_data

from collabtrain import evaluate, load_game
from collabtrain.files import read_json, write_json
from collabtrain.processes import prepare_process

GAME_ARGS = {"group": "title"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--parts", nargs="+", choices=["trained", "pretrained"], default=["trained", "pretrained"])
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    flags = parser.parse_args()
    prepare_process(threads=1)
    if "trained" in flags.parts:
        settings = ["--dataset_name", flags.rows, "--game_args", json.dumps(GAME_ARGS), "--final_settings", "swapped"]
        start = ["--init_adapter", direct(flags.runs, SEEDS[0])]
        run = trained(flags.runs / "xquad", "grpo_dataset", *settings, *start, "--log_completions", *ONE_THREAD)
        write_json(RESULTS / "xquad.json", without_data(read_json(run / "summary.json"), flags.rows))
    if "pretrained" in flags.parts:
        game = load_game("dataset", dataset_name=flags.rows, **GAME_ARGS)
        results = evaluate(game, MODEL, output_dir=flags.runs / "xquad-pretrained")
        write_json(RESULTS / "xquad_pretrained.json", without_data(results, flags.rows))


if __name__ == "__main__":
    main()
