"""The table of speed and memory: a step beside TRL's, a decoding pass, what users call, and a command's peak memory.

    python eval/speed.py --output eval/results/speed.json [--xquad xquad_en.jsonl]

Each case is saved when it ends, beside the cases that the output already has, so parts may be run one at a time.
docs/scale.md describes them.
"""

import argparse
import multiprocessing
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from run import current_commit
from speed_commands import SIZES, measure_commands, measure_memory
from speed_kernels import matmul_peak, measure_pass
from speed_trl import measure_trl
from speed_workloads import MODEL, SETTINGS, Workload, measure_ours

from collabtrain.evaluation.results import provenance
from collabtrain.models.precision import cpu_has_bf16
from collabtrain.records.files import read_json, write_json

PARTS = ("step", "pass", "commands", "memory")
PRECISIONS = ("fp32", "bf16")
MAIN_JOB = "train maze --preset cpu"

Turns = list[dict[str, float]]  # for each repeat, the value of each measure


def own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def take_turns(workload: Workload, repeats: int) -> Turns:
    """Each side has a process of its own, so that its peak memory is its own."""
    steps = []
    peak = 0.0
    with own_process() as our_side, own_process() as their_side:
        for _ in range(repeats):
            ours, recording = our_side.submit(measure_ours, workload).result()
            peak = max(peak, matmul_peak(workload.bf16))
            steps.append((ours, their_side.submit(measure_trl, workload, recording).result()))
    turns = []
    for ours, theirs in steps:
        turn = {"speedup": theirs["step_seconds"] / ours["step_seconds"], "limit_gflops": peak / 1e9}
        turn["share_of_peak"] = ours.pop("least_flops") / ours["step_seconds"] / peak
        turns.append(turn | ours | {f"trl_{measure}": value for measure, value in theirs.items()})
    return turns


def measure(flags: argparse.Namespace) -> Iterator[tuple[str, Turns]]:
    """Each case's name and turns."""
    repeats = range(flags.repeats)
    for precision in flags.precisions:
        settings = (flags.threads, flags.xquad, flags.model, precision == "bf16")
        if "step" in flags.parts:
            for name in flags.workloads:
                case = name if precision == "fp32" else f"{name}, {precision}"
                yield case, take_turns(Workload(name, *settings), flags.repeats)
        if "pass" in flags.parts:
            with own_process() as process:
                turns = [process.submit(measure_pass, Workload("ask", *settings)).result() for _ in repeats]
            yield f"decoding, {precision}", turns
    if "commands" in flags.parts:
        for size in flags.sizes:
            yield f"{size} input", [measure_commands(SIZES[size], flags.model, flags.threads) for _ in repeats]
    if "memory" in flags.parts:
        yield flags.command, [measure_memory(flags.command, flags.threads)]


def summarise(cases: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By measure and case, the median and the range of the turns."""
    summary: dict[str, dict[str, Any]] = {}
    for case, record in cases.items():
        for name in record["turns"][0]:
            values = [turn[name] for turn in record["turns"]]
            summary.setdefault(name, {})[case] = statistics.median(values)
            summary.setdefault(f"{name}_range", {})[case] = [min(values), max(values)]
    return summary


def print_table(cases: dict[str, Any]) -> None:
    summary = summarise(cases)
    print("| Case | Model | Threads | Measure | Median | Range |\n|---|---|---|---|---|---|")
    for case, record in cases.items():
        heading = f"{case} | {record['model']} | {record['threads']}"
        for name in record["turns"][0]:
            least, most = summary[f"{name}_range"][case]
            print(f"| {heading} | {name} | {summary[name][case]:.2f} | {least:.2f} to {most:.2f} |")
            heading = " | | "


def read_flags(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--parts", nargs="*", choices=PARTS, help="default: all, or with --workloads only step")
    parser.add_argument("--workloads", nargs="+", choices=SETTINGS, help="default: all, but xquad only with its file")
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, help="default: those that the CPU has")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="of the commands' input")
    parser.add_argument("--command", default=MAIN_JOB, help="whose memory is measured; default: %(default)s")
    parser.add_argument("--xquad", help="the file that eval/studies/twin.yaml describes")
    parser.add_argument("--model", default=MODEL, help="of all parts but memory")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    flags = parser.parse_args(argv)
    if flags.parts is None:
        flags.parts = ["step"] if flags.workloads else PARTS
    flags.workloads = flags.workloads or [name for name in SETTINGS if name != "xquad" or flags.xquad]
    flags.precisions = flags.precisions or (PRECISIONS if cpu_has_bf16() else ["fp32"])
    if "xquad" in flags.workloads and not flags.xquad:
        parser.error("the workload xquad needs --xquad FILE")
    if "bf16" in flags.precisions and not cpu_has_bf16():
        parser.error("bf16 needs a CPU with AVX512-BF16")
    if min(flags.repeats, flags.threads) < 1:
        parser.error("--repeats and --threads must be at least 1")
    return flags


def stored_cases(output: Path) -> dict[str, Any]:
    return read_json(output).get("cases", {}) if output.exists() else {}


def main(argv: list[str] | None = None) -> None:
    flags = read_flags(argv)
    torch.set_num_threads(flags.threads)
    cases = stored_cases(flags.output)
    for case, turns in measure(flags):
        model = "its own" if case == flags.command else Path(flags.model).name
        record = {"turns": turns, "model": model, "threads": flags.threads, "seed": 0, "commit": current_commit()}
        record |= provenance()
        cases = stored_cases(flags.output) | {case: record}  # another part may have ended meanwhile
        write_json(flags.output, summarise(cases) | {"cases": cases})
        print(f"Measured {case}.", flush=True)
    print_table(cases)


if __name__ == "__main__":
    main()
