"""How much an adapter changes its model's loss on plain text that it was not trained on.

    python eval/general_text.py NAME ADAPTER FILE COLUMN

FILE has a JSON object on each line. The first 100 distinct texts of its COLUMN are read with no chat template.
"""

import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from peft import AutoPeftModelForCausalLM, PeftModel
from run import RESULTS, current_commit
from scipy.stats import ttest_1samp
from transformers import AutoTokenizer

from collabtrain import ModelSampler
from collabtrain.evaluation.statistics import as_estimate, show
from collabtrain.records import Estimate
from collabtrain.records.files import read_lines, write_json

TEXTS = 100


def losses(model: PeftModel, texts: list[list[int]]) -> list[float]:
    """Of each text, in nats a token."""
    logprobs = ModelSampler(model).reply_logprobs([(ids[:1], ids[1:]) for ids in texts], temperature=1.0)
    return [-fmean(each) for each in logprobs]


def mean(values: ArrayLike) -> Estimate:
    """With Student's interval, since a loss has no upper bound."""
    return as_estimate(np.mean(values), ttest_1samp(values, 0).confidence_interval())


def measure(adapter: str, texts: list[str]) -> dict[str, Any]:
    model = AutoPeftModelForCausalLM.from_pretrained(adapter, dtype="float32")
    encoded = AutoTokenizer.from_pretrained(adapter)(texts)["input_ids"]
    after = losses(model, encoded)
    with model.disable_adapter():
        before = losses(model, encoded)
    return {"texts": len(texts), "before": mean(before), "after": mean(after), "rise": mean(np.subtract(after, before))}


def main(name: str, adapter: str, file: str, column: str) -> None:
    texts = list(dict.fromkeys(row[column] for _, row in read_lines(Path(file))))
    figures = measure(adapter, texts[:TEXTS])
    write_json(RESULTS / f"general-text-{name}.json", {"commit": current_commit(), **figures})
    print(name, *(f"{key} {show(figures[key])}" for key in ("before", "after", "rise")), sep=", ")


if __name__ == "__main__":
    main(*sys.argv[1:])
