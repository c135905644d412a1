"""Installing into a new environment, and working from an empty folder with nothing of the checkout in reach."""

import json
import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("source", "dependencies"),
    [
        ("wheel", "borrowed"),
        pytest.param("wheel", "pinned", marks=pytest.mark.slow),
        pytest.param("git", "any", marks=pytest.mark.slow),
    ],
)
def test_an_installed_package_trains_evaluates_and_publishes(source, dependencies, tmp_path):
    folder, programs = tmp_path / "empty", tmp_path / "venv" / "bin"
    folder.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def call(*words):
        subprocess.run(list(map(str, words)), cwd=folder, env=environment, check=True)

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
        names = zipfile.ZipFile(package).namelist()
        assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"collabtrain", "collabenvs"}
        assert {"collabtrain/py.typed", "collabenvs/py.typed"} <= set(names)
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    options = {"borrowed": ["--no-deps"], "pinned": ["--constraint", ROOT / "constraints.txt"], "any": []}
    call(programs / "pip", "install", "--quiet", "--no-compile", *options[dependencies], package)
    if dependencies == "borrowed":
        # Python reads no .pth file in a borrowed folder, so the editable checkout stays out of reach.
        (packages,) = (tmp_path / "venv").glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    call(programs / "python", "-c", "import collabtrain, sys; assert collabtrain.__file__.startswith(sys.prefix)")

    brief = ["--warm_start_steps", "3", "--max_steps", "1", "--tasks_per_step", "1", "--test_episodes", "2"]
    call(programs / "collabtrain", "train", "maze", "--preset", "smoke", *brief, "--threads", "1")
    call(
        programs / "collabtrain",
        "eval",
        "runs/maze-smoke",
        "--episodes",
        "2",
        "--threads",
        "1",
        "--output_dir",
        "check",
    )
    call(
        programs / "collabtrain",
        "publish",
        "runs/maze-smoke",
        "--repo_id",
        "user/name",
        "--results",
        "check",
        "--dry_run",
        "out",
    )
    (folder / "my.csv").write_bytes((ROOT / "recipes" / "data" / "ferries.csv").read_bytes())
    on_rows = ["--game", "dataset", "--dataset_name", "my.csv", "--episodes", "2", "--max_new_tokens", "4"]
    call(programs / "collabtrain", "eval", "HuggingFaceTB/SmolLM2-135M-Instruct", *on_rows, "--threads", "1")
    (report,) = folder.glob("runs/eval-dataset-*/report.html")
    assert all(word in report.read_text() for word in ("solo", "team", "no-talk floor"))

    summary, results = (
        json.loads((folder / path).read_text()) for path in ("runs/maze-smoke/summary.json", "check/results.json")
    )
    assert results["scores"] == summary["stages"]["final"]["scores"]
    assert "base_model: HuggingFaceTB/SmolLM2-135M-Instruct" in (folder / "out" / "README.md").read_text()


@pytest.mark.parametrize("python", ["3.11", "3.12"])
def test_the_vllm_extra_resolves(python):
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--system-certs", "--extra", "vllm"]
    command += ["--python-version", python, "--python-platform", "x86_64-manylinux_2_34", ROOT / "pyproject.toml"]
    assert "\nvllm==0.35." in subprocess.run(command, check=True, capture_output=True, text=True).stdout
