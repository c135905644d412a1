"""Refusals that do not wait for torch."""

import json
import os
import subprocess
import sys

import pytest

from collabtrain.runs import early, flags
from collabtrain.training import flag_names
from tests.dataset.rows import write


def test_the_listed_flags_are_the_parsers():
    """After adding a setting or upgrading TRL, mend the lists in training/flag_names.py."""
    found = {False: set(), True: set()}
    for action in flags._Parser()._actions:
        found[action.dest in flags._REFUSED] |= {option[2:].replace("-", "_") for option in action.option_strings}
    assert set(flag_names.WORKING) == found[False]
    assert set(flag_names.REFUSED) == found[True]


ROWS = "dataset --dataset_name rows.csv"
EVAL = "eval some/model --threads 1 --game"
REFUSALS = {
    "train ask --max-stpes=3": "Did you mean '--max_steps'",
    "train ask --seed 1 --credit twn --bf16": "--credit must be 'episode'",
    "train ask --max-steps many --lora_r 0 --temperature -1": "have 3 faults",
    "train ask --algo ppo --credit listener": "--credit has no effect without --algo grpo",
    "train ask --gamma 0.9": "--gamma has no effect without --algo ppo",
    "train ask --preset tiny": "Unknown preset",
    "train aks": "Did you mean 'ask'",
    "train maze --level hard": "Unknown level of maze",
    """train maze --preset cpu --game_args '{"sise": 5}'""": "Did you mean 'size'",
    "train ask --config missing.yaml": "Cannot read missing.yaml",
    "train ask --config bad.yaml": "With bad.yaml, the settings have 2 faults",
    "train ask --output_dir taken": "taken already holds a run",
    "train dataset --dataset_name missing.csv": "missing.csv",
    "train dataset --dataset_name broken.jsonl": "broken.jsonl",
    f"train {ROWS} --answer reply": "reply",
    f"{EVAL} maze --level hard": "Unknown level of maze",
    f"{EVAL} maze --episodes 0": "at least 1",
    f"{EVAL} maze --settings mute": "Did you mean 'muted'",
    f"{EVAL} maze --output_dir taken": "taken holds a different job",
    f"{EVAL} {ROWS} --answer reply": "reply",
    "report missing": "missing",
    "compare missing taken": "missing",
    "publish missing --repo_id user/name": "missing is no run",
    "publish taken --repo_id name": "USER/NAME",
}
PROGRAM = """
import contextlib, io, json, shlex, sys
from collabtrain.cli import main
for words in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.suppress(SystemExit):
        main(shlex.split(words))
    assert "torch" not in sys.modules, words
    print("refused:", json.dumps(said.getvalue()))
"""


def test_bad_input_is_refused_without_torch(tmp_path):
    write(tmp_path / "rows.csv")
    (tmp_path / "broken.jsonl").write_text('{"question": ')
    (tmp_path / "bad.yaml").write_text("max_step: 3\nseed: -1")
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "job.json").write_text('{"format": 1, "game": "ask"}')
    command = [sys.executable, "-c", PROGRAM, *REFUSALS]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"}, text=True)
    messages = [json.loads(line[8:]) for line in printed.splitlines() if line.startswith("refused:")]
    for (words, named), message in zip(REFUSALS.items(), messages, strict=True):
        assert "error: " in message and named in message, words


@pytest.mark.parametrize(
    "words",
    [
        "--warm_start_roles a",  # only the preset for a GPU has no warm start
        "--preset cpu --window 2",  # the preset has the lead-in
        "--gamma 0.9 --resume_from_checkpoint --output_dir .",  # the run may be PPO's
        "--probe --output_dir .",
        "--config trl.yaml",  # its faults all come in one message, later
        "--max_steps 0 --top_p 0.9",
    ],
)
def test_what_depends_on_more_than_the_flags_is_not_refused_early(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trl.yaml").write_text("max_steps: -1\nuse_liger_kernel: true")
    early.refuse_early("maze", words.split(), "grpo")


def test_a_config_in_a_pipe_is_left_unread():
    reader, writer = os.pipe()
    os.write(writer, b"max_steps: 3")
    os.close(writer)
    early.refuse_early("maze", ["--config", f"/dev/fd/{reader}"], "grpo")
    with open(reader) as pipe:
        assert pipe.read() == "max_steps: 3"
