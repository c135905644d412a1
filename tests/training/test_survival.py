"""Runs that diverge, do harm, are stopped by a scheduler, lose files, grow longer or move to other hardware."""

import json
import math
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from collabtrain import CollabTrainer, GapCallback, UsageError, read_episodes, run
from collabtrain.cli import main
from collabtrain.players import Failure, Scripted
from collabtrain.training import warm_start as imitation
from tests import tiny
from tests.toy import Chorus
from tests.training.test_runs import chorus, contents, fail_once, read, refusal, weights
from tests.training.test_trainer import LEARNING, SGD, logged

CARELESS = {"warm_start_team_script": "careless"}
AUTO = ("--resume_from_checkpoint", "auto")


@pytest.fixture(scope="module")
def unbroken(llama_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "unbroken"
    main(chorus(llama_folder, folder, *AUTO))
    return folder


@pytest.fixture
def stopped(unbroken, tmp_path):
    """The unbroken run, as it stood after step 3."""
    folder = shutil.copytree(unbroken, tmp_path / "run")
    for name in ("checkpoint-4", "adapter", "tests/final"):
        shutil.rmtree(folder / name)
    (folder / "summary.json").unlink()
    return folder


def assert_ends_alike(folder, unbroken):
    for name in ("checkpoint-4", "adapter"):
        assert torch.equal(weights(folder / name), weights(unbroken / name))
    assert read_episodes(folder / "episodes.jsonl") == read_episodes(unbroken / "episodes.jsonl")


@pytest.mark.parametrize(
    ("flags", "stage"),
    [
        ("--learning_rate 1e38", "reinforcement learning"),
        ("--learning_rate 1e38 --optim adamw_torch", "reinforcement learning"),
        ("--learning_rate 1e12", "reinforcement learning"),
        ("--critic_learning_rate 1e12 --algo ppo", "reinforcement learning"),
        ("--warm_start_learning_rate 1e30", "the warm start"),
    ],
)
def test_a_run_that_diverges_stops_with_its_last_good_weights(llama_folder, tmp_path, capsys, flags, stage):
    message = refusal(capsys, chorus(llama_folder, tmp_path, *flags.split()))
    assert f"Step 1 of {stage} gave a non-finite" in message and f"lower {flags.split()[0]}" in message
    assert not (tmp_path / "adapter").exists() and list(tmp_path.rglob("last_good"))
    for path in tmp_path.rglob("adapter_model.safetensors"):
        assert all(weight.abs().max() < 1 for weight in load_file(path).values())


@pytest.mark.parametrize("what", ["loss", "gradient"])
def test_a_later_nan_keeps_the_step_before(tmp_path, what):
    class Poisoned(CollabTrainer):
        def update(self, model, rows):
            loss = super().update(model, rows)
            if self.state.global_step == 2 and what == "gradient":
                next(weight for weight in model.parameters() if weight.requires_grad).grad[0] = math.nan
            return loss * math.nan if self.state.global_step == 2 and what == "loss" else loss

    with pytest.raises(UsageError, match=f"Step 3 .* non-finite {what}"):
        tiny.trainer(Chorus(), tmp_path, kind=Poisoned, max_steps=4, save_steps=1, **SGD).train()
    assert torch.equal(weights(tmp_path / "last_good"), weights(tmp_path / "checkpoint-2"))


def test_step_0_wins_if_training_only_does_harm(tmp_path, capsys):
    harm = {"reward_funcs": [lambda episode: -2 * episode.scores["points"]]}
    settings = LEARNING | {"max_steps": 6, "eval_steps": 3, "max_completion_length": 4, "learning_rate": 3e-2}
    trainer = tiny.trainer(Chorus(), tmp_path, parts=harm, validation_episodes=8, test_episodes=4, **settings)
    trainer.add_callback(GapCallback(trainer, Chorus()))
    before = tiny.weights(trainer.model)
    summary = run(trainer)
    first, *later = logged(trainer, "eval_team")
    assert first > max(later) and summary["adapter_step"] == summary["team_gain"]["mean"] == 0
    assert torch.equal(tiny.weights(trainer.model), before)
    assert torch.equal(weights(tmp_path / "adapter"), weights(Path(trainer.state.best_model_checkpoint)))
    assert "from step 0" in capsys.readouterr().out


def test_the_best_checkpoint_survives_another_spelling_of_the_folder(llama_folder, tmp_path, monkeypatch):
    scores = iter([0.1, 0.9, 0.2, 0.3, 0.4])
    measure = GapCallback._measure
    monkeypatch.setattr(GapCallback, "_measure", lambda *given: measure(*given) | {"team": next(scores)})
    monkeypatch.chdir(tmp_path)
    flags = ["--save_total_limit", "1", "--eval_steps", "1", *AUTO]
    fail_once(monkeypatch, CollabTrainer, "update", 3, KeyboardInterrupt())
    with pytest.raises(SystemExit):
        main(chorus(llama_folder, "run", *flags))
    monkeypatch.chdir(tmp_path.parent)
    main(chorus(llama_folder, tmp_path / "run", *flags))
    assert sorted(path.name for path in tmp_path.glob("run/checkpoint-*")) == ["checkpoint-1", "checkpoint-4"]
    assert torch.equal(weights(tmp_path / "run" / "adapter"), weights(tmp_path / "run" / "checkpoint-1"))


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("checkpoint-3/adapter_model.safetensors", truncate),
        ("checkpoint-3/optimizer.pt", truncate),
        ("checkpoint-3/trainer_state.json", truncate),
        ("checkpoint-3/optimizer.pt", Path.unlink),
        ("checkpoint-3/rng_state.pth", Path.unlink),
        ("checkpoint-2/adapter_model.safetensors", truncate),
        ("warm_start/adapter/adapter_model.safetensors", truncate),
        ("tests/base/results.json", truncate),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(stopped, unbroken, llama_folder, capsys, file, damage):
    if file.startswith("checkpoint-2"):  # which matters if it is the best
        state = read(stopped / "checkpoint-3" / "trainer_state.json") | {"best_model_checkpoint": "run/checkpoint-2"}
        (stopped / "checkpoint-3" / "trainer_state.json").write_text(json.dumps(state))
    damage(stopped / file)
    main(chorus(llama_folder, stopped, *AUTO))
    assert f"{Path(file).parent} is damaged: its {Path(file).name} is" in capsys.readouterr().out
    assert_ends_alike(stopped, unbroken)
    assert list(stopped.rglob(f"damaged/*/{Path(file).parent.name}"))


def test_damage_that_does_not_matter_costs_no_step(stopped, unbroken, llama_folder):
    truncate(stopped / "tests" / "warm_start" / "episodes.jsonl")
    for step in (1, 2):
        truncate(stopped / f"checkpoint-{step}" / "tokenizer.json")
    main(chorus(llama_folder, stopped, *AUTO))
    assert_ends_alike(stopped, unbroken)
    assert not (stopped / "damaged").exists()


def test_a_damaged_snapshot_is_trained_again(tmp_path):
    def trainer(steps):
        settings = {"partners": ["snapshots"], "snapshot_steps": 1, "save_steps": 1}
        return tiny.trainer(Chorus(), tmp_path, max_steps=steps, **settings, **SGD)

    trainer(2).train()
    snapshot = weights(tmp_path / "snapshots" / "step-1").clone()
    truncate(tmp_path / "snapshots" / "step-1" / "adapter_model.safetensors")
    trainer(3).train("auto")
    assert torch.equal(weights(tmp_path / "snapshots" / "step-1"), snapshot)


def test_another_preset_or_other_weights_under_the_same_name_are_refused(llama_folder, tmp_path, capsys):
    model = str(shutil.copytree(llama_folder, tmp_path / "model"))
    command = chorus(model, tmp_path / "run", "--max_steps", "1", "--save_strategy", "no", *AUTO)
    main(command)
    before = contents(tmp_path / "run")
    capsys.readouterr()
    assert "preset none, not cpu" in refusal(capsys, [*command, "--preset", "cpu"])
    assert "no checkpoint to go on from" in refusal(capsys, [*command, "--max_steps", "2"])
    tiny.model(initializer_range=0.2).save_pretrained(model)
    capsys.readouterr()
    assert "other weights" in refusal(capsys, command)
    assert contents(tmp_path / "run") == before


def test_a_damaged_checkpoint_that_is_asked_for_is_refused(stopped, llama_folder, capsys):
    (stopped / "checkpoint-3" / "scheduler.pt").unlink()
    flags = ["--resume_from_checkpoint", str(stopped / "checkpoint-3")]
    assert "scheduler.pt is missing" in refusal(capsys, chorus(llama_folder, stopped, *flags))


@pytest.mark.parametrize(
    ("owner", "method", "saved"),
    [(CollabTrainer, "update", "checkpoint-1"), (imitation._Imitation, "compute_loss", "warm_start/checkpoint-1")],
)
def test_sigterm_saves_a_checkpoint(unbroken, llama_folder, tmp_path, monkeypatch, capsys, owner, method, saved):
    command, original = chorus(llama_folder, tmp_path, "--save_steps", "4", *AUTO), getattr(owner, method)
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(owner, method, lambda *a, **k: signal.raise_signal(signal.SIGTERM) or original(*a, **k))
        main(command)
    assert stop.value.code == 143 and "SIGTERM" in capsys.readouterr().err and (tmp_path / saved).exists()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    main(command)
    assert_ends_alike(tmp_path, unbroken)


def test_the_same_command_says_that_a_run_is_finished(unbroken, llama_folder, capsys):
    before = contents(unbroken)
    main(chorus(llama_folder, unbroken, *AUTO))
    assert "is finished" in capsys.readouterr().out
    assert {path.name for path, data in contents(unbroken).items() if data != before[path]} <= {"report.html"}


def test_a_finished_run_goes_on_with_new_tasks(llama_folder, tmp_path, capsys):
    def train(folder, steps, *flags):
        main(chorus(llama_folder, tmp_path / folder, "--max_steps", steps, "--save_total_limit", "1", *flags, *AUTO))

    constant = ["--lr_scheduler_type", "constant"]
    train("whole", "4", *constant)
    train("longer", "2", *constant)
    first = contents(tmp_path / "longer" / "adapter")
    train("longer", "4", *constant)
    assert_ends_alike(tmp_path / "longer", tmp_path / "whole")
    assert sorted(contents(tmp_path / "longer" / "finished-2" / "adapter").values()) == sorted(first.values())
    assert "max_steps is 4, not 3" in refusal(
        capsys, chorus(llama_folder, tmp_path / "longer", "--max_steps", "3", *AUTO)
    )


def test_a_longer_run_leaves_the_end_of_its_schedule(tmp_path):
    tiny.trainer(Chorus(), tmp_path, max_steps=1, learning_rate=0.1).train()
    longer = tiny.trainer(Chorus(), tmp_path, max_steps=2, learning_rate=0.1)
    longer.train("auto")
    assert logged(longer, "learning_rate") == pytest.approx([0.1, 0.05])
    assert not torch.equal(weights(tmp_path / "checkpoint-1"), weights(tmp_path / "checkpoint-2"))


def test_other_hardware_is_recorded_and_no_obstacle(stopped, unbroken, llama_folder):
    job = read(stopped / "job.json")
    job["settings"] |= {"bf16": True, "use_cpu": False}
    job["hardware"]["device"] = "Some GPU"
    (stopped / "job.json").write_text(json.dumps(job))
    half_done = stopped / "tests" / "warm_start"
    (half_done / "results.json").unlink()
    (half_done / "job.json").write_text((half_done / "job.json").read_text().replace('"cpu"', '"Some GPU"'))
    main(chorus(llama_folder, stopped, *AUTO))
    (change,) = read(stopped / "summary.json")["hardware_changes"]
    assert "device from Some GPU to cpu" in change and "bf16 from True to False" in change
    assert_ends_alike(stopped, unbroken)


def test_a_run_whose_tests_lose_an_episode_ends_well(tmp_path, monkeypatch, capsys):
    trainer = tiny.trainer(
        Chorus(), tmp_path, fixed_seats=["3=scripted:careless"], test_episodes=3, validation_episodes=1
    )
    reply, doomed = Scripted._reply, {}

    def losing(player, request):
        lost = player.script == "careless" and doomed.setdefault("view", request.view) == request.view
        return Failure("endpoint", lost=True) if lost else reply(player, request)

    monkeypatch.setattr(Scripted, "_reply", losing)
    trainer.add_callback(GapCallback(trainer, Chorus()))
    assert run(trainer)["stages"]["final"]["details"]["team"]["lost"] == 1
    assert "lost" in capsys.readouterr().out and "lost" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "left_gap", "origin", "said"),
    [
        ({"warm_start_solo_share": 1.0}, True, "solo_taught", "alone, and no team play."),
        ({}, True, "demonstrated", "expert script as a team."),
        (CARELESS, False, "demonstrated", "left no clear gap"),
        (CARELESS, None, "demonstrated", "any gap that it left was induced"),
        (CARELESS, True, "demonstrated", "so it induced the gap"),
    ],
)
def test_the_warm_start_is_described_as_it_was(tmp_path, settings, left_gap, origin, said):
    supervision = tiny.trainer(Chorus(), tmp_path, warm_start_steps=1, **settings).supervision
    supervision.left_gap = left_gap
    assert supervision.gap_origin == origin and said in supervision.note
    assert ("induced the gap" in supervision.note) == ("induced the gap" in said)


def test_a_run_without_a_gap_claims_none(unbroken):
    assert "left no clear gap" in read(unbroken / "summary.json")["warm_start"]


def launch(command, sign):
    """Returns once the sign has appeared. Forking from a server that has the imports saves ten seconds a launch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["collabtrain.runs.stages", "collabtrain.runs.settings"])
    process = context.Process(target=main, args=[command])
    process.start()
    while process.is_alive() and not sign.exists():
        time.sleep(0.0005)
    return process


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_a_run_stopped_at_every_stage_ends_with_the_same_weights(unbroken, llama_folder, tmp_path, stop):
    """The kill sweep. Each launch of one command is stopped once the next of these appears, often in mid-write."""
    signs = "job.json tests/base/episodes.jsonl warm_start/.saving warm_start/adapter start .saving/checkpoint-1"
    signs += " checkpoint-2 .saving/checkpoint-4 adapter tests/final/episodes.jsonl episodes.jsonl"
    cut_after = {"warm_start/adapter": "warm_start/adapter/*.safetensors", "checkpoint-2": "checkpoint-2/optimizer.pt"}
    command, stops = chorus(llama_folder, tmp_path, *AUTO), 0
    for sign in signs.split():
        process = launch(command, tmp_path / sign)
        if process.is_alive():
            os.kill(process.pid, stop)
        process.join()
        assert process.exitcode in (0, -stop, 128 + stop)
        stops += process.exitcode != 0
        if sign in cut_after:
            truncate(next(tmp_path.glob(cut_after[sign])))
    main(command)
    assert stops >= 8 and list(tmp_path.rglob("damaged"))
    assert_ends_alike(tmp_path, unbroken)


@pytest.mark.slow
def test_twenty_runs_stopped_at_random_each_end_with_the_same_weights(unbroken, llama_folder, tmp_path):
    """Half stop at any moment of their work, and half of a checkpoint's writing. Then half lose a file's end."""
    process = launch(chorus(llama_folder, tmp_path / "timed", *AUTO), tmp_path / "timed" / "job.json")
    began = time.monotonic()
    process.join()
    seconds, rng, stops, in_saves, cuts = time.monotonic() - began, random.Random(0), 0, 0, 0
    for number in range(60):
        folder, saving = tmp_path / str(number), stops % 2
        command, stop = chorus(llama_folder, folder, *AUTO), signal.SIGTERM if stops % 3 == 2 else signal.SIGKILL
        sign = rng.choice(["warm_start/.saving", *(f".saving/checkpoint-{step}" for step in range(1, 5))])
        process = launch(command, folder / (sign if saving else "job.json"))
        time.sleep(rng.uniform(0, 0.02 if saving else seconds))
        if process.is_alive():
            os.kill(process.pid, stop)
        process.join()
        if (folder / "summary.json").exists():  # too late to count
            continue
        assert process.exitcode in (-stop, 128 + stop)
        stops += 1
        in_saves += any(folder.rglob(".saving"))
        if stops % 4 < 2 and (checkpoints := sorted(folder.glob("checkpoint-*"))):
            truncate(
                rng.choice(sorted(path for path in checkpoints[-1].iterdir() if path.suffix not in (".md", ".jinja")))
            )
            cuts += 1
        main(command)
        assert_ends_alike(folder, unbroken)
        if stops == 20:
            break
    assert stops == 20 and in_saves >= 3 and cuts >= 3


HANGING_STEP = """
import contextlib, time
from collabtrain.training.guards import SaveOnSigterm

with SaveOnSigterm().listening():
    print("ready", flush=True)
    for _ in range(6000):
        with contextlib.suppress(BaseException):  # as a careless scorer would
            time.sleep(0.01)
"""


def test_a_second_sigterm_ends_a_step_that_hangs():
    with subprocess.Popen([sys.executable, "-c", HANGING_STEP], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.terminate()
        time.sleep(0.5)
        assert process.poll() is None
        process.terminate()
        assert process.wait(30) == 143
