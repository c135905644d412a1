"""A training step of collabtrain beside one of TRL's synchronous GRPOTrainer.

    python eval/speed.py --output eval/results/speed.json [--xquad xquad_en.jsonl]

The sides take turns. Each has a process of its own for a workload, so that its peak memory is its own.
docs/scale.md describes the workloads and the baseline.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from speed_trl import measure_trl
from speed_workloads import SETTINGS, Workload, measure_ours

from collabtrain.evaluation.results import provenance
from collabtrain.records.files import write_json


def matmul_peak() -> float:
    """The best rate of a large fp32 product, in FLOP/s."""
    first, second = torch.randn(2, 2048, 2048)
    seconds = []
    for _ in range(4):
        began = time.perf_counter()
        first @ second
        seconds.append(time.perf_counter() - began)
    return 2 * 2048**3 / min(seconds)


def own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def take_turns(workload: Workload, repeats: int) -> list[dict[str, Any]]:
    turns = []
    with own_process() as ours, own_process() as theirs:
        for _ in range(repeats):
            step, recording = ours.submit(measure_ours, workload).result()
            turn = {"collabtrain": step, "matmul_peak": matmul_peak()}
            turn["trl"] = theirs.submit(measure_trl, workload, recording).result()
            print(workload.name, turn, flush=True)
            turns.append(turn)
    return turns


def summarise(turns: Sequence[dict[str, Any]]) -> dict[str, list[float]]:
    """Each ratio, for every turn."""
    peak = max(turn["matmul_peak"] for turn in turns)
    ours = [turn["collabtrain"] for turn in turns]
    return {
        "speedup": [turn["trl"]["step_seconds"] / turn["collabtrain"]["step_seconds"] for turn in turns],
        "share_of_peak": [step["least_flops"] / step["step_seconds"] / peak for step in ours],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--workloads", nargs="+", choices=SETTINGS, help="default: all, but xquad only with its file")
    parser.add_argument("--xquad", help="the file that eval/studies/xquad.yaml describes")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    flags = parser.parse_args()
    names = flags.workloads or [name for name in SETTINGS if name != "xquad" or flags.xquad]
    if "xquad" in names and not flags.xquad:
        parser.error("the workload xquad needs --xquad FILE")

    torch.set_num_threads(flags.threads)
    turns = {name: take_turns(Workload(name, flags.threads, flags.xquad), flags.repeats) for name in names}
    record: dict[str, Any] = {}
    for name in names:
        for measure, values in summarise(turns[name]).items():
            record.setdefault(measure, {})[name] = statistics.median(values)
            record.setdefault(f"{measure}_range", {})[name] = [min(values), max(values)]
    print(record)
    write_json(flags.output, record | {"turns": turns, "threads": flags.threads, "seed": 0} | provenance())


if __name__ == "__main__":
    main()
