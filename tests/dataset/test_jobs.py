"""Evaluating and training on a dataset, through the command line."""

import csv
import re
import runpy
import sys

import pytest

from collabenvs.dataset import choices
from collabtrain import evaluate, load_game, read_episodes
from collabtrain.cli import main
from tests.dataset.rows import ROWS, game_on, rows_of, told, write
from tests.toy import Says
from tests.training.test_runs import ROOT, contents, read, refusal, weights

DATA = ROOT.parent / "shared" / "data"
TINY = ["--max_completion_length", "3", "--num_generations", "2", "--threads", "1"]


@pytest.fixture
def no_model(monkeypatch):
    def load(*arguments, **options):
        pytest.fail("The model was loaded.")

    monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", load)


def test_a_run_records_its_data_and_goes_on_with_no_other(llama_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data, run = tmp_path / "my.csv", tmp_path / "runs" / "dataset-smoke"
    recorded = game_on(data).args["data_hash"]
    flags = ["--preset", "smoke", "--dataset_name", "my.csv", "--model_name_or_path", llama_folder, *TINY]
    monkeypatch.setattr(sys, "argv", ["grpo_dataset.py", *flags])
    runpy.run_path(str(ROOT / "recipes" / "grpo_dataset.py"), run_name="__main__")
    assert read(run / "job.json")["game_args"]["data_hash"] == recorded
    assert read(run / "summary.json")["gap_origin"] == "solo_taught"
    assert weights(run / "adapter").count_nonzero() == len(weights(run / "adapter"))
    assert recorded in (run / "report.html").read_text()

    before = contents(run)
    longer = ["train", "dataset", *flags, "--max_steps", "3", "--resume_from_checkpoint", "auto"]
    write(data, [*ROWS[1:], ROWS[0] | {"answer": "another"}])
    capsys.readouterr()
    assert "my.csv is not the data that was recorded" in refusal(capsys, longer)
    assert contents(run) == before

    main(["eval", str(run), "--episodes", "2", "--threads", "1", "--output_dir", "check"])  # but it may be played on it
    assert read(tmp_path / "check" / "results.json")["game_args"]["data_hash"] != recorded

    write(data, ROWS[::-1])  # the same rows
    main(longer)
    assert (run / "checkpoint-3").exists()


@pytest.mark.parametrize("command", ["eval", "train"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ROWS[:5], ROWS[5] | {"context": "long " * 5000}, *ROWS[6:]], "my.csv, row 7 (25015 bytes) needs"),
        ([row | {"split": "train"} for row in ROWS[:1]], "Too few "),
        ([*ROWS[:5], ROWS[5] | {"answer": " "}], "my.csv, row 7: its 'answer' is empty"),
    ],
)
def test_bad_rows_are_named_before_the_model_loads(command, rows, message, llama_folder, no_model, tmp_path, capsys):
    evaluation = ["eval", llama_folder, "--game", "dataset", "--threads", "1"]
    training = ["train", "dataset", "--preset", "smoke", "--model_name_or_path", llama_folder, *TINY]
    flags = ["--dataset_name", write(tmp_path / "my.csv", rows), "--output_dir", str(tmp_path / "out")]
    assert message in refusal(capsys, [*(evaluation if command == "eval" else training), *flags])
    assert not (tmp_path / "out").exists()


def test_text_in_the_data_stays_text(tmp_path, capsys):
    text = "=1+1 <img src=x onerror=f()></script> [/red] $text {{ 7 * 7 }} \x1b[2J"
    game = game_on(tmp_path / "=<img src=y>.csv", [row | {"context": text} for row in ROWS])
    speaker = Says(lambda request: text)
    evaluate(game, speaker, episodes=3, output_dir=tmp_path / "out")
    assert f"Context: {text}" in told(speaker.requests[0])
    assert read_episodes(tmp_path / "out" / "episodes.jsonl")[0].turns[0].text == text
    page = (tmp_path / "out" / "report.html").read_text()
    assert "onerror=f()" in page and "<img src=x" not in page and "<img src=y" not in page
    main(["table", str(tmp_path / "out"), "--format", "csv"])
    cells = [cell for row in csv.reader(capsys.readouterr().out.splitlines()) for cell in row]
    assert cells and not any(cell.startswith("=") for cell in cells)


def test_a_published_adapter_has_its_prompts_and_no_local_path(llama_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    data, run, out = write(tmp_path / "my.csv"), str(tmp_path / "run"), tmp_path / "out"
    flags = ["--preset", "smoke", "--max_steps", "1", "--model_name_or_path", llama_folder, *TINY]
    main(["train", "dataset", "--dataset_name", data, *flags, "--output_dir", run])
    main(["publish", run, "--repo_id", "user/name", "--base_model", "some/base", "--dry_run", str(out)])
    assert read(out / "collabtrain.json")["game_args"]["dataset_name"] == "withheld"
    card = (out / "README.md").read_text()
    variables = {}
    exec(re.findall(r"```python\n(.*?)```", card, re.DOTALL)[0].replace("user/name", run), variables)
    assert [message.seat for message in variables["result"].messages] == [0, 1, 0]


@pytest.mark.skipif(not DATA.exists(), reason="the benchmarks' own files are not here")
def test_the_benchmarks_load_as_they_are_published():
    columns = {"views": "hidden_information", "shared": ["description", "shared_information"]}
    columns |= {"choices": "possible_answers", "answer": "correct_answer"}
    hidden = load_game("dataset", dataset_name=DATA / "hiddenbench.json", **columns)
    assert len(rows_of(hidden)) == 65 and {len(row.views) for row in rows_of(hidden)} == {3, 4}
    for row in rows_of(hidden):
        assert [choices.chosen(choice.lower(), row.choices) for choice in row.choices] == list(row.choices)
    xquad = load_game("dataset", dataset_name=DATA / "xquad_en.jsonl", group="title")
    articles = [{row.group for row in rows_of(xquad, split)} for split in ("train", "validation", "test")]
    assert all(articles) and sum(map(len, articles)) == 36
