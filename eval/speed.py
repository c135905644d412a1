"""One training step of collabtrain beside one of stock TRL, on the same tokens.

    python eval/speed.py --output eval/results/speed.json [--adapter RUN/warm_start/adapter]

It takes about 25 minutes on two cores, and 18 GB. Each measurement has a process of its own, so that its peak memory
is its own. docs/scaling.md describes the workloads and the baseline.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from speed_workloads import WORKLOADS, measure_ours, measure_stock, short_warm_start

from collabtrain.evaluation.results import provenance
from collabtrain.files import write_json


def matmul_peak() -> float:
    """The best rate of a large fp32 product, in FLOP/s."""
    first, second = torch.randn(2, 2048, 2048)
    seconds = []
    for _ in range(10):
        began = time.perf_counter()
        first @ second
        seconds.append(time.perf_counter() - began)
    return 2 * 2048**3 / min(seconds)


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--adapter", help="warm-started weights for `local`; default: train a short warm start")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    flags = parser.parse_args()

    peak, workloads = matmul_peak(), {}
    with tempfile.TemporaryDirectory() as folder:
        adapter = flags.adapter
        if not adapter and {"local", "preset"} & set(flags.workloads):
            adapter = apart(short_warm_start, folder)
        for name in flags.workloads:
            ours, recording = apart(measure_ours, name, adapter, folder)
            sides = {"collabtrain": ours}
            if name != "preset":  # stock TRL has no credit per message
                sides["stock"] = apart(measure_stock, name, adapter, folder, recording)
            for side in sides.values():
                side["share_of_matmul_peak"] = side.pop("flops") / side["step_seconds"] / peak
            workloads[name] = sides
            print(name, sides, flush=True)
    speedup = {
        name: sides["stock"]["step_seconds"] / sides["collabtrain"]["step_seconds"]
        for name, sides in workloads.items()
        if "stock" in sides
    }
    print("speedup", speedup)
    record = {"speedup": speedup, "workloads": workloads, "matmul_peak_gflops": peak / 1e9, "seed": 0}
    write_json(flags.output, record | {"threads": torch.get_num_threads()} | provenance())


if __name__ == "__main__":
    main()
