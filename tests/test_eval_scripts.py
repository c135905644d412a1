"""The published figures take hours, so their runner and the benchmark are tested on a tiny model."""

import importlib
import importlib.metadata
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from collabtrain import Scorer, UsageError, aggregate, parse_arguments
from collabtrain.cli import main as command_line
from collabtrain.evaluation.statistics import show
from tests.test_docs import parse_only

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "eval"
TINY = "--preset smoke --warm_start_steps 0 --max_steps 1 --test_episodes 3 --validation_episodes 1 --threads 1"


@pytest.fixture(autouse=True)
def in_eval(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.chdir(ROOT)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The runner, with a study and a folder of results of its own."""
    module = importlib.import_module("run")
    study = {
        "seeds": [1, 2],
        "runs": {
            "ask-$seed": f"train ask {TINY} --model_name_or_path $model --seed $seed",
            "muted": "eval @ask-1 --settings muted --episodes 3 --threads 1",
        },
        "tables": [
            {"columns": ["team"], "rows": {"Control": "muted", "Before, seed $seed": "ask-$seed base"}},
            {"columns": ["silent", "lead"], "rows": {"Mean": "ask-$seed"}},
        ],
    }
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    monkeypatch.setattr(module, "STUDIES", tmp_path)
    monkeypatch.setattr(module, "RESULTS", tmp_path / "results")
    return module


@pytest.mark.parametrize("script", sorted(path.stem for path in FOLDER.glob("*.py")))
def test_a_script_imports_and_says_what_it_measures(script):
    module = importlib.import_module(script)
    assert Path(module.__file__).parent == FOLDER and module.__doc__


def test_no_script_hides_a_package_that_the_library_imports():
    """Python looks in a script's own folder first. ALEM's package is an extra, and so may not be installed here."""
    packages = {"alem", "vllm", *sys.stdlib_module_names, *importlib.metadata.packages_distributions()}
    assert not packages & {path.stem for path in FOLDER.glob("*.py")}


def test_every_command_of_every_study_parses(llama_folder, tmp_path, monkeypatch):
    run = importlib.import_module("run")
    commands = run.commands_of(run.read_studies())
    rows = [
        {"title": f"T{n}", "question": f"Who has {n}?", "context": f"Ann has {n}.", "answer": "Ann"} for n in range(50)
    ]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    names = ("xquad", "babi_1", "structures")
    inputs = dict.fromkeys(names, str(tmp_path / "rows.json"))
    for name in commands:
        command, *words = run.Runs(tmp_path, commands, inputs).plan(name)[name]
        if command == "train":
            parse_arguments(words[0], [*words[1:], "--model_name_or_path", llama_folder])
        else:
            parse_only(["collabtrain", command, *words], monkeypatch)


def test_a_study_takes_in_finished_runs_makes_the_rest_and_prints_its_tables(run, llama_folder, tmp_path, capfd):
    runs = tmp_path / "made"
    flags = ["tiny", "--runs", str(runs)]
    with pytest.raises(UsageError, match="ask-1 needs --input model=VALUE"):
        run.main(flags)
    for seed in "12":
        own = ["--model_name_or_path", llama_folder, "--seed", seed, "--output_dir", str(runs / f"ask-{seed}")]
        command_line(["train", "ask", *TINY.split(), *own])
    with pytest.raises(UsageError, match=r"Write the commit that made it to .*ask-1\.commit"):
        run.main(flags)
    (runs / "ask-1.commit").write_text("1111111\n")
    (runs / "ask-2.commit").write_text("2222222\n")
    capfd.readouterr()

    run.main(flags)
    printed = capfd.readouterr().out
    means = aggregate([runs / "ask-1", runs / "ask-2"])["figures"]
    cells = [show(means[f"final/{column}"]).replace("-", "−") for column in ("silent", "lead")]
    assert f"| Mean | {cells[0]} | {cells[1]} | 1111111, 2222222 |" in printed
    assert "| Before, seed 2 | 0.00 [0.00, 0.71] | 2222222 |" in printed
    kept = (tmp_path / "results" / "muted.json").read_text()
    assert json.loads(kept)["commit"] == run.current_commit() and str(runs) not in kept

    shutil.rmtree(runs)
    run.main(["tiny", "--stored"])
    assert capfd.readouterr().out == printed


def test_trl_replays_our_step_and_scores_the_same_keys_with_no_shared_prefix(llama_folder, monkeypatch):
    workloads = importlib.import_module("speed_workloads")
    scored = {True: [], False: []}
    score = Scorer.token_id_logprobs

    def scoring(scorer, pairs):
        scored[scorer.sampler.runner.share_prefixes] += pairs
        return score(scorer, pairs)

    monkeypatch.setattr(Scorer, "token_id_logprobs", scoring)
    workload = workloads.Workload("ask", threads=1, model=llama_folder)
    ours, recording = workloads.measure_ours(workload)
    assert scored[True] and not scored[False]
    assert all(prompt + reply in recording.computed for prompt, reply in scored[True])
    theirs = importlib.import_module("speed_trl").measure_trl(workload, recording)
    assert scored[False] == scored[True]
    assert 1 <= ours["tokens_over_distinct"] < 1.5 < theirs["tokens_over_distinct"]


def test_a_part_of_the_benchmark_joins_those_that_were_stored(llama_folder, tmp_path, monkeypatch, capsys):
    speed = importlib.import_module("speed")
    monkeypatch.setattr(speed, "own_process", ThreadPoolExecutor)  # a new process would import torch again
    output = tmp_path / "speed.json"
    earlier = {"turns": [{"speedup": 2.0}, {"speedup": 5.0}, {"speedup": 3.0}], "model": "other", "threads": 2}
    output.write_text(json.dumps({"format": 1, "cases": {"ask": earlier}}))
    flags = "--parts pass --precisions fp32 --repeats 1 --threads 1"
    speed.main(["--output", str(output), "--model", llama_folder, *flags.split()])
    stored = json.loads(output.read_text())
    assert stored["speedup"] == {"ask": 3.0} and stored["pass_over_linears"]["decoding, fp32"] > 1
    printed = capsys.readouterr().out
    assert "| ask | other | 2 | speedup | 3.00 | 2.00 to 5.00 |" in printed and "| decoding, fp32 |" in printed
