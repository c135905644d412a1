"""The F1 of a teacher's own answers on the test rows, against the true ones. A row that it left out scores 0.

    python eval/teacher.py RUN EVALUATION

RUN was trained with `--answer none`, and EVALUATION is the output of `collabtrain eval RUN --answer COLUMN`.
"""

import sys
from pathlib import Path

from run import RESULTS, current_commit

from collabenvs.dataset.scoring import BY_WORDS
from collabtrain import load_game
from collabtrain.evaluation.statistics import estimate, show
from collabtrain.records import Estimate, answers
from collabtrain.records.files import read_json, write_json
from collabtrain.records.folders import JOB


def measure(run: Path, evaluation: Path) -> Estimate | None:
    taught, true = (load_game("dataset", **read_json(job / JOB)["game_args"]).env.stock for job in (run, evaluation))
    by_key = read_json(run / answers.FILE)["answers"]
    said = {taught.row(int(key, 16)).views: answer for key, answer in by_key.items()}  # a row's key covers its answer
    rows = {str(key): true.row(key) for key in true.keys[true.by_split["test"]].tolist()}
    return estimate({key: BY_WORDS.score(said.get(row.views, ""), row)[0] for key, row in rows.items()}, (0.0, 1.0))


if __name__ == "__main__":
    f1 = measure(*map(Path, sys.argv[1:]))
    write_json(RESULTS / "teacher.json", {"commit": current_commit(), "f1": f1})
    print(show(f1))
