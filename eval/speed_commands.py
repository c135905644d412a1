"""What users call, for `speed.py`. Each call has a new process, and is timed on the clock from its launch."""

import csv
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from program_overhead import Echo

HELPDESK = Path(__file__).parents[1] / "recipes" / "data" / "helpdesk.csv"
TEAM = """
import csv, sys
from collabtrain import load_team
with open("rows.csv") as file:
    first, *later = list(csv.DictReader(file))[: 1 + int(sys.argv[1])]
team = load_team("run")
team(first)
print("first answer")
team(later)
print("later answers")
"""


class Size(NamedTuple):
    rows: int  # of the dataset
    episodes: int  # that a model plays in a setting, and rows in a team's later call
    endpoint_episodes: int


SIZES = {"small": Size(100, 2, 10), "large": Size(20_000, 32, 1000)}


class Call(NamedTuple):
    seconds: float
    peak_memory_gb: float  # Linux counts at least that of the launching process
    lines: list[tuple[float, str]]  # each with the time at which it was printed

    def until(self, text: str) -> float:
        return next(seconds for seconds, line in self.lines if text in line)


def python(words: list[str], folder: str | None = None, status: int = 0, **variables: str) -> Call:
    began = time.perf_counter()
    command = [sys.executable, "-u", *words]
    # With OMP_NUM_THREADS=1, any command would import torch, to undo what `accelerate launch` sets.
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | variables
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, env=env, text=True, **piped) as process:
        lines = [(time.perf_counter() - began, line) for line in process.stdout]
        _, ending, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        raise RuntimeError(f"{shlex.join(command)} ended so:\n" + "".join(line for _, line in lines))
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Call(time.perf_counter() - began, peak, lines)


def measure_memory(command: str, threads: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        call = python(["-m", "collabtrain", *shlex.split(command), "--threads", str(threads), "--output_dir", folder])
    return {"peak_memory_gb": call.peak_memory_gb, "command_seconds": call.seconds}


def measure_commands(size: Size, model: str, threads: int) -> dict[str, float]:
    """One user's way from a file of rows to a published adapter."""
    base = ""
    if Path(model).exists():  # a card names its base by a Hub id
        model, base = str(Path(model).resolve()), "--base_model user/base"
    with tempfile.TemporaryDirectory() as folder, _endpoint() as endpoint:

        def command(words: str, status: int = 0, **variables: str) -> Call:
            return python(["-m", "collabtrain", *shlex.split(words)], folder, status, **variables)

        _write_rows(Path(folder, "rows.csv"), size.rows)
        data = "dataset --dataset_name rows.csv"
        train = f"train {data} --preset smoke --model_name_or_path {shlex.quote(model)} --max_steps 1"
        on_model = f"eval run --episodes {size.episodes} --threads {threads} --output_dir model"
        on_endpoint = f"eval {endpoint} --game {data} --episodes {size.endpoint_episodes} --output_dir endpoint"
        training = command(f"{train} --test_episodes {size.episodes} --threads {threads} --output_dir run")
        team = python(["-c", TEAM, str(size.episodes)], folder, OMP_NUM_THREADS=str(threads))
        return {
            "help_seconds": command("train dataset --help").seconds,
            "refused_value_seconds": command(f"{train} --credit wrong", status=2).seconds,
            "refused_column_seconds": command(f"{train} --answer wrong", status=2).seconds,
            "refused_trl_setting_seconds": command(f"{train} --top_k 5", status=2).seconds,
            "first_step_seconds": training.until(" 1/1: "),
            "eval_model_seconds": command(on_model).seconds,
            "eval_endpoint_seconds": command(on_endpoint).seconds,
            "team_first_answer_seconds": team.until("first answer"),
            "team_later_answer_seconds": (team.until("later answers") - team.until("first answer")) / size.episodes,
            "report_seconds": command("report run model endpoint").seconds,
            "publish_seconds": command(
                f"publish run --repo_id user/name --results model --dry_run published {base}", HF_HUB_OFFLINE="1"
            ).seconds,
        }


def _write_rows(path: Path, count: int) -> None:
    """The help desk's rows, over and over, each with a context of its own."""
    with HELPDESK.open() as file:
        rows = list(csv.DictReader(file))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for number in range(count):
            row = rows[number % len(rows)]
            writer.writerow(row | {"context": f"This is record {number}. {row['context']}"})


@contextmanager
def _endpoint() -> Iterator[str]:
    """A local stand-in that answers at once, so that only our side is timed."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.socket.listen(128)  # its own queue is shorter than a burst of our connections
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"openai:echo@http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
