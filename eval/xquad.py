"""XQuAD, split by article: a pair that was never shown talk, trained from ask's adapter.

    python eval/xquad.py xquad_en.jsonl

The file has the English questions of `google-deepmind/xquad`, in the columns of SQuAD, with each article's `title`.
"""

import argparse
import json
from pathlib import Path

from ask import direct
from training_runs import ONE_THREAD, SEEDS, keep, trained

# Holders of an ask adapter reply with a whole sentence, so that is the key by which a question is judged.
GAME_ARGS = {"group": "title", "holder_key": "sentence"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    flags = parser.parse_args()
    settings = ["--dataset_name", flags.rows, "--game_args", json.dumps(GAME_ARGS), "--final_settings", "swapped"]
    start = ["--init_adapter", direct(flags.runs, SEEDS[0])]
    keep("xquad", trained(flags.runs / "xquad", "grpo_dataset", *settings, *start, *ONE_THREAD))


if __name__ == "__main__":
    main()
