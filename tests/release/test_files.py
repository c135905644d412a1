"""What each release wrote opens, resumes and publishes."""

import json
import shutil
import tarfile

import pytest
import torch
from safetensors.torch import load_file

from collabtrain import compare, publish, read_episodes, write_report
from collabtrain.cli import main
from tests.release import record


@pytest.fixture(params=["1f0007e", "7f3bd08"])
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(record.HERE / request.param / "files.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    if (name := request.node.callspec.params.get("name")) and not (tmp_path / name).exists():
        pytest.skip("that release had no such game")
    record.move_root(tmp_path, record.ROOT_MARK, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read(path):
    return json.loads(path.read_text())


def weights(checkpoint):
    return [load_file(path) for path in sorted(checkpoint.rglob("adapter_model.safetensors"))]


def resume(name, folder):
    command = record.RUNS[name].replace(" --primer scripted:expert", "")
    main([*command.split(), "--output_dir", folder, "--resume_from_checkpoint"])


def means(results):
    return {setting: score["mean"] for setting, score in results["scores"].items()}


@pytest.mark.parametrize("name", record.RUNS)
def test_an_interrupted_run_resumes(stored, name):
    run = stored / f"{name}-interrupted"
    assert [path.name for path in run.glob("checkpoint-*")] == ["checkpoint-2"]
    resume(name, run.name)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(weights(run / "checkpoint-4"), weights(run / "checkpoint-2"), atol=1e-3, rtol=0)
    assert [point["step"] for point in read(run / "summary.json")["curve"]] == [0, 2, 4]


@pytest.mark.parametrize("name", [*record.RUNS, "evaluation"])
def test_episodes_open_whole_and_get_a_report(stored, name):
    lines = (stored / name / "episodes.jsonl").read_text().splitlines()
    for line, episode in zip(lines, read_episodes(stored / name / "episodes.jsonl"), strict=True):
        written = json.loads(json.dumps(episode.to_json()))
        old = json.loads(line)
        old["game_args"].pop("holder_key", None)  # a setting that is gone
        assert {key: written[key] for key in old} == old
    write_report([name], "page.html")
    assert " floor" in (stored / "page.html").read_text()
    assert "cannot be loaded by name" not in (stored / "page.html").read_text() or name != "rows"


@pytest.mark.parametrize("name", ["rows"])
def test_a_run_with_a_holder_key_is_evaluated_and_goes_on_without_it(stored, name, capsys):
    assert read(stored / name / "adapter" / "collabtrain.json")["game_args"]["holder_key"] == "answer"
    main(["eval", name, "--episodes", "2", "--threads", "1", "--output_dir", "check"])
    assert "holder_key" not in read(stored / "check" / "results.json")["game_args"]
    job = stored / "rows-interrupted" / "job.json"
    job.write_text(job.read_text().replace('"holder_key": "answer"', '"holder_key": "sentence"'))
    resume(name, "rows-interrupted")
    assert "holder_key, which is gone" in capsys.readouterr().out


def test_a_finished_run_is_shown_again_and_left_as_it_is(stored, capsys):
    before = {path: path.read_bytes() for path in (stored / "episodes").glob("*.json*")}
    resume("episodes", "episodes")
    assert "Share of the gap closed" in capsys.readouterr().out
    assert len(before) == 3 and all(path.read_bytes() == data for path, data in before.items())


def test_a_run_that_used_a_removed_setting_says_that_it_goes_on_without(stored, capsys):
    resume("episodes", "episodes-interrupted")
    assert "began with --primer, which is gone" in capsys.readouterr().out
    assert read(stored / "episodes-interrupted" / "job.json")["removed_settings"] == ["primer"]


def test_an_evaluation_goes_on_repeats_and_compares(stored):
    old = read(stored / "evaluation" / "results.json")
    shutil.copytree(stored / "evaluation", stored / "released")
    lines = (stored / "evaluation" / "episodes.jsonl").read_text().splitlines(keepends=True)
    (stored / "evaluation" / "episodes.jsonl").write_text("".join(lines[:9]))
    (stored / "evaluation" / "results.json").unlink()
    main(record.EVALUATION.split())
    assert means(read(stored / "evaluation" / "results.json")) == means(old)
    for other in ("evaluation", "episodes"):
        team = compare("released", other)["settings"]["team"]
        assert (team["tasks"], team["difference"]["mean"]) == (4, 0)


@pytest.mark.parametrize(("name", "results"), [("episodes", ["evaluation"]), ("ppo", []), ("rows", [])])
def test_a_finished_run_is_published(stored, monkeypatch, name, results):
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    publish(name, "user/name", results=results, base_model="some/base", dry_run="out")
    torch.testing.assert_close(weights(stored / "out"), weights(stored / name / "adapter"), atol=0, rtol=0)
    team = read(stored / name / "summary.json")["stages"]["final"]["scores"]["team"]
    assert f"{team['mean']:.2f} [" in (stored / "out" / "README.md").read_text()
    assert (stored / "out" / "training.yaml").exists()
