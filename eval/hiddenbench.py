"""HiddenBench as it is published: all the facts, the team, and no talk.

python eval/hiddenbench.py hiddenbench.json
"""

import argparse
from pathlib import Path

from training_runs import RESULTS, without_data

from collabtrain import evaluate, load_game, load_player
from collabtrain.processes import prepare_process
from collabtrain.records.files import write_json
from collabtrain.report.display import ProgressLines, show_results

COLUMNS = {
    "views": "hidden_information",
    "shared": ["description", "shared_information"],
    "choices": "possible_answers",
    "answer": "correct_answer",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--output", type=Path, default=RESULTS / "hiddenbench.json")
    flags = parser.parse_args()
    prepare_process(flags.threads)
    game = load_game("dataset", dataset_name=flags.tasks, **COLUMNS)
    player = load_player(flags.model, dtype=flags.dtype)
    results = evaluate(game, player, split="all", output_dir=flags.runs / "hiddenbench", progress=ProgressLines())
    write_json(flags.output, without_data(results, flags.tasks))
    show_results(results)


if __name__ == "__main__":
    main()
