"""Whole runs through the command line: their files, resuming, and bad input."""

import errno
import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from collabtrain import CollabTrainer, aggregate, load_player, parse_arguments, read_episodes
from collabtrain.cli import main
from collabtrain.training import warm_start
from tests import tiny

ROOT = Path(__file__).parents[2]
SMALL = shlex.split(
    "--max_steps 4 --tasks_per_step 2 --num_generations 4 --save_steps 1 --eval_steps 2 --validation_episodes 3 "
    "--test_episodes 4 --max_completion_length 3 --learning_rate 1e-2 --threads 1"
)


def chorus(model, folder, *flags):
    return [
        "train",
        "tests.toy:Chorus",
        "--preset",
        "none",
        "--model_name_or_path",
        model,
        "--output_dir",
        str(folder),
        *SMALL,
        "--warm_start_steps",
        "3",
        "--warm_start_team_script",
        "careless",
        *flags,
    ]


def weights(folder):
    return torch.cat([each.flatten() for _, each in sorted(load_file(folder / "adapter_model.safetensors").items())])


def read(path):
    return json.loads(path.read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def refusal(capsys, argv):
    with pytest.raises(SystemExit) as stopped:
        main(argv)
    (line,) = capsys.readouterr().err.splitlines()
    assert stopped.value.code == 2
    return line


@pytest.fixture(scope="module")
def unbroken(llama_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "unbroken"
    main(chorus(llama_folder, folder))
    return folder


def test_the_final_test_can_hold_the_controls(unbroken, llama_folder, tmp_path, capsys):
    main(chorus(llama_folder, tmp_path, "--final_settings", "muted", "--per_device_eval_batch_size", "3"))
    stages, said = read(tmp_path / "summary.json")["stages"], capsys.readouterr().out
    assert "muted" in stages["final"]["losses"] and not stages["warm_start"]["losses"]
    assert "muted_0" in said and "check that talking did it" not in said
    assert stages["final"]["scores"]["team"] == read(unbroken / "summary.json")["stages"]["final"]["scores"]["team"]


def test_a_run_writes_its_files(unbroken):
    summary = read(unbroken / "summary.json")
    assert list(summary["stages"]) == ["base", "warm_start", "final"] and summary["gap_origin"] == "demonstrated"
    assert [point["step"] for point in summary["curve"]] == [0, 2, 4]
    best = max(summary["curve"], key=lambda point: (point["team"]["mean"], point["step"]))["step"]
    assert torch.equal(weights(unbroken / "adapter"), weights(unbroken / (f"checkpoint-{best}" if best else "start")))
    assert not torch.equal(weights(unbroken / "checkpoint-4"), weights(unbroken / "checkpoint-3"))
    assert len(read_episodes(unbroken / "episodes.jsonl")) == 3 * 3 * 4
    assert (unbroken / "curve.png").read_bytes().startswith(b"\x89PNG") and "Learning curve" in (
        unbroken / "report.html"
    ).read_text()


def test_eval_gives_the_summarys_scores(unbroken, tmp_path):
    main(["eval", str(unbroken), "--episodes", "4", "--output-dir", str(tmp_path)])
    results, final = read(tmp_path / "results.json"), read(unbroken / "summary.json")["stages"]["final"]
    assert results["scores"] == final["scores"]
    assert results["players"][0]["adapter_sha256"] == final["players"][0]["adapter_sha256"]
    assert "careless script as a team" in (tmp_path / "report.html").read_text()


def test_every_checkpoint_is_evaluated_on_the_validation_tasks(unbroken, tmp_path):
    main(["eval", str(unbroken), "--checkpoints", "--episodes", "3", "--output_dir", str(tmp_path)])
    curve = read(tmp_path / "curve.json")["curve"]
    assert [point["step"] for point in curve] == [0, 1, 2, 3, 4] and (tmp_path / "curve.png").exists()
    assert curve[::2] == read(unbroken / "summary.json")["curve"]


def test_seeds_are_aggregated(unbroken, llama_folder, tmp_path, capsys):
    main(chorus(llama_folder, tmp_path / "other", "--seed", "1"))
    runs = [unbroken, tmp_path / "other"]
    teams = [read(run / "summary.json")["stages"]["final"]["scores"]["team"]["mean"] for run in runs]
    figure = aggregate(runs)["figures"]["final/team"]
    assert figure["by_run"] == pytest.approx(teams) and figure["low"] <= figure["mean"] <= figure["high"]
    main(["report", *map(str, runs), "--output", str(tmp_path / "both.html")])
    assert "Over training seeds" in (tmp_path / "both.html").read_text()
    capsys.readouterr()
    assert "different seeds" in refusal(capsys, ["aggregate", str(unbroken), str(unbroken)])


def test_the_adapter_loads_with_plain_peft_in_a_new_process(llama_folder, tmp_path):
    """A badly saved adapter loads as the base model."""
    from collabtrain import CollabConfig
    from tests.toy import Chorus

    args = CollabConfig(output_dir=str(tmp_path), max_steps=1, learning_rate=0.1, tasks_per_step=2)
    trainer = CollabTrainer(llama_folder, Chorus(), args, tiny.lora())
    trainer.train()
    code = f"""
import warnings, torch
from peft import PeftModel
from transformers import AutoModelForCausalLM
warnings.simplefilter("error")
model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained({llama_folder!r}), "checkpoint-1")
torch.save(model(torch.tensor([[1, 2, 3]])).logits, "logits.pt")
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    ids, loaded = torch.tensor([[1, 2, 3]]), torch.load(tmp_path / "logits.pt")
    torch.testing.assert_close(loaded, trainer.model(ids).logits)
    assert (loaded - tiny.model()(ids).logits).abs().max() > 1e-2


def fail_once(monkeypatch, owner, method, call, error):
    original, calls = getattr(owner, method), []

    def failing(*arguments, **options):
        calls.append(0)
        if len(calls) == call:
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, failing)


@pytest.mark.parametrize(
    ("owner", "method", "call", "error", "left"),
    [
        (warm_start._Imitation, "compute_loss", 3, KeyboardInterrupt(), 0),
        (CollabTrainer, "update", 3, KeyboardInterrupt(), 2),
        (CollabTrainer, "_save_rng_state", 2, OSError(errno.ENOSPC, "No space left on device"), 1),
        (CollabTrainer, "_save_optimizer_and_scheduler", 4, RuntimeError("PytorchStreamWriter failed writing file"), 3),
        (CollabTrainer, "save_adapter", 3, KeyboardInterrupt(), 4),
    ],
)
def test_a_broken_run_resumes_to_the_same_weights(
    unbroken, llama_folder, tmp_path, monkeypatch, capsys, owner, method, call, error, left
):
    monkeypatch.setattr(warm_start, "SAVE_STEPS", 1)
    fail_once(monkeypatch, owner, method, call, error)
    with pytest.raises(SystemExit):
        main(chorus(llama_folder, tmp_path))
    assert "--resume_from_checkpoint" in capsys.readouterr().err
    assert len(list(tmp_path.glob("checkpoint-*"))) == left
    main(chorus(llama_folder, tmp_path, "--resume_from_checkpoint"))
    for name in ("checkpoint-4", "adapter"):
        assert torch.equal(weights(tmp_path / name), weights(unbroken / name))
    assert read(tmp_path / "summary.json")["curve"] == read(unbroken / "summary.json")["curve"]


def test_a_killed_run_resumes_to_the_same_weights(unbroken, llama_folder, tmp_path):
    process = subprocess.Popen([sys.executable, "-m", "collabtrain", *chorus(llama_folder, tmp_path)], cwd=ROOT)
    while process.poll() is None and not (tmp_path / "checkpoint-2").exists():
        time.sleep(0.01)
    process.kill()
    assert process.wait() < 0
    main(chorus(llama_folder, tmp_path, "--resume_from_checkpoint"))
    assert torch.equal(weights(tmp_path / "checkpoint-4"), weights(unbroken / "checkpoint-4"))


def test_a_setting_that_a_later_release_adds_does_not_stop_a_resume(unbroken, llama_folder, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    job = read(folder / "job.json")
    del job["settings"]["window"]
    (folder / "job.json").write_text(json.dumps(job))
    main(chorus(llama_folder, folder, "--resume_from_checkpoint", "--max_steps", "5"))
    assert read(folder / "job.json")["settings"]["window"] == 1


def test_old_checkpoints_go_but_the_best_stays(unbroken, llama_folder, tmp_path):
    main(chorus(llama_folder, tmp_path, "--save_total_limit", "2"))
    best = read(tmp_path / "summary.json")["adapter_step"]
    assert {path.name for path in tmp_path.glob("checkpoint-*")} == {
        f"checkpoint-{step}" for step in (3, 4, best) if step
    }


def test_another_run_is_never_overwritten(unbroken, llama_folder, tmp_path, capsys):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    before = contents(folder)
    assert "already holds a run" in refusal(capsys, chorus(llama_folder, folder))
    assert "settings.seed is 42, not 7" in refusal(
        capsys, chorus(llama_folder, folder, "--resume_from_checkpoint", "--seed", "7")
    )
    assert "different job" in refusal(
        capsys, ["eval", "scripted:expert", "--game", "maze", "--output_dir", str(folder)]
    )
    assert "holds other files" in refusal(capsys, chorus(llama_folder, tmp_path))
    assert "no run to resume" in refusal(capsys, chorus(llama_folder, tmp_path / "new", "--resume_from_checkpoint"))
    assert contents(folder) == before


@pytest.mark.parametrize("thinking", ["0", "4"])
def test_the_gpu_preset_on_a_tiny_qwen(qwen_folder, tmp_path, monkeypatch, thinking):
    from collabenvs.maze import MapMaze

    monkeypatch.setattr(MapMaze, "message_limit", 4)  # a random model would babble through all 50
    # Nor does it ever score, so some noise in the returns gives the update something to do.
    monkeypatch.setattr("collabtrain.rl.types.Start.earned", lambda self, game, played: len(played.turns[-1].text))

    def train(folder, *flags):
        flags = [
            *SMALL,
            "--max_steps",
            "2",
            "--hard_share",
            "0",
            "--thinking_tokens",
            thinking,
            "--log_completions",
            *flags,
        ]
        main(
            [
                "train",
                "maze",
                "--preset",
                "gpu",
                "--model_name_or_path",
                qwen_folder,
                "--output_dir",
                str(tmp_path / folder),
                *flags,
            ]
        )

    train("whole")
    fail_once(monkeypatch, CollabTrainer, "update", 2, KeyboardInterrupt())
    with pytest.raises(SystemExit):
        train("broken")
    train("broken", "--resume_from_checkpoint", str(tmp_path / "broken" / "checkpoint-1"))
    assert torch.equal(weights(tmp_path / "broken" / "adapter"), weights(tmp_path / "whole" / "adapter"))
    assert not torch.equal(weights(tmp_path / "whole" / "checkpoint-1"), weights(tmp_path / "whole" / "checkpoint-2"))

    main(
        ["eval", str(tmp_path / "broken"), "--game", "maze", "--episodes", "2", "--output_dir", str(tmp_path / "eval")]
    )
    assert load_player(str(tmp_path / "broken")).sampling.thinking_tokens == (int(thinking),)
    for path in (tmp_path / "eval" / "episodes.jsonl", tmp_path / "whole" / "rollouts" / "step-1.jsonl"):
        episodes = [episode for episode in read_episodes(path) if episode.setting != "silent"]
        assert {episode.level for episode in episodes} == {"map"}
        assert any(turn.thinking for episode in episodes for turn in episode.turns) == (thinking != "0")


def test_a_probe_reports_and_writes_nothing(llama_folder, tmp_path, capsys):
    main(chorus(llama_folder, tmp_path / "run", "--probe"))
    output = capsys.readouterr().out
    assert all(
        word in output
        for word in ("solo", "silent", "invalid", "zero reward variance", "Peak memory", "Projected time")
    )
    assert not list(tmp_path.rglob("*.*"))


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--max_stpes", "3"], "Did you mean '--max_steps'"),
        (["--max_steps", "many"], "--max_steps"),
        (["--preset", "huge"], "smoke, cpu, gpu, induced, cpu-long"),
        (["--level", "paper"], "evaluation only"),
        (["--level", "map", "--lead_in", "expert"], "--lead_in none"),
        (["--model_name_or_path", "./nowhere"], "no folder ./nowhere"),
        (["--game_args", '{"size": 4, "min_path": 9}'], "cannot be generated"),
        (["--game_args", '{"size": 3, "wall_density": 0}'], "could be generated"),
        (["--game_args", "size=4"], "JSON object"),
        (["--config", "missing.yaml"], "Cannot read missing.yaml"),
        (["--lora_dropout", "0.1"], "--lora_dropout"),
        (["--lora_target_modules", "nothing"], "nothing"),
        (["--thinking_tokens", "1", "2", "3"], "2 seats"),
        (["--use_vllm"], "pip install"),
    ],
)
def test_bad_input_gets_one_line(llama_folder, tmp_path, capsys, flags, named):
    argv = ["train", "maze", "--model_name_or_path", llama_folder, "--output_dir", str(tmp_path), "--threads", "1"]
    assert named in refusal(capsys, argv + flags)
    assert not list(tmp_path.iterdir())


def test_a_model_without_a_chat_template_is_refused(llama_folder, tmp_path, capsys):
    shutil.copytree(llama_folder, tmp_path / "model", ignore=shutil.ignore_patterns("chat_template.jinja"))
    assert "no chat template" in refusal(capsys, chorus(str(tmp_path / "model"), tmp_path / "run"))


def test_a_flag_beats_the_config_which_beats_the_preset(tmp_path, capsys):
    config = tmp_path / "config.yaml"
    config.write_bytes(
        b"\xef\xbb\xbfLearning-Rate: 3e-4\r\n\r\nmax_steps: 7\r\nlead_in: null\r\ngame_args: {size: 5}\r\n"
    )
    args, job = parse_arguments("maze", ["--config", str(config), "--max-steps", "9", "--use_cpu", "--threads", "1"])
    assert (args.learning_rate, args.max_steps, args.lead_in, args.credit) == (3e-4, 9, None, "twin")
    assert (job.game_args, job.dtype, args.bf16) == ({"size": 5}, "float32", False)
    assert "Preset cpu" in capsys.readouterr().out
    config.write_text("credit: Episode")
    assert parse_arguments("maze", ["--config", str(config), "--threads", "1"])[0].credit == "episode"
    config.write_text("")
    assert "name: value" in refusal(capsys, ["train", "maze", "--config", str(config)])
    config.write_text("learning_rat: 1")
    assert "Did you mean 'learning_rate'" in refusal(capsys, ["train", "maze", "--config", str(config)])
