"""Two real processes, launched with the recipe's Accelerate config."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from collabtrain import CollabConfig, CollabTrainer, UsageError, read_episodes
from tests import tiny
from tests.training.worker import work

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", "recipes/accelerate/two_cpus.yaml"]
    command = [*launch, "--main_process_port", port, "-m", "tests.training.worker", str(folder)]
    subprocess.run(command, cwd=ROOT, check=True, timeout=400, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    with pytest.MonkeyPatch.context() as patch:
        return work(tmp_path_factory.mktemp("one"), patch), torch.load(folder / "outcome.pt"), folder


@pytest.mark.parametrize("job", ["uneven", "played", "listened", "twinned", "served", "served to one"])
def test_two_processes_give_the_one_process_update(outcomes, job):
    """Uneven rows must not hang the processes: "uneven" has 8 rows against 1, then 8 against none."""
    one, two, _ = outcomes
    assert (one[job] - tiny.weights(tiny.adapted())).abs().max() > 1e-3
    torch.testing.assert_close(two[job], one[job], atol=1e-5, rtol=1e-4)


def test_ppo_with_roles_learns_alike_and_resumes_exactly_on_one_and_two_processes(outcomes):
    one, two, _ = outcomes
    torch.testing.assert_close(two["ppo"], one["ppo"], atol=1e-4, rtol=1e-3)
    for outcome in (one, two):
        torch.testing.assert_close(outcome["ppo resumed"], outcome["ppo"], atol=0, rtol=0)


def test_a_users_credit_and_refilled_starts_resume_exactly(outcomes):
    for outcome in outcomes[:2]:
        assert torch.equal(*outcome["parts"])


def test_the_processes_stay_in_step_through_a_warm_start(outcomes):
    first, second = outcomes[1]["warmed"]
    assert torch.equal(first, second) and not torch.equal(first, tiny.weights(tiny.adapted()))


def test_a_step_plays_tasks_times_group_size(outcomes):
    """TRL's own loader would repeat each prompt again."""
    assert outcomes[0]["episodes"] == outcomes[1]["episodes"] == [12, 12]


def test_evaluation_is_shared_and_the_same(outcomes):
    one, two, folder = outcomes
    assert one["scores"] == two["scores"]
    ids = [episode.id for episode in read_episodes(folder / "eval" / "episodes.jsonl")]
    assert len(ids) == len(set(ids)) == 27


def test_processes_that_would_each_train_alone_are_refused(local, tmp_path, monkeypatch):
    args = CollabConfig(output_dir=str(tmp_path))
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UsageError, match="each would train alone"):
        CollabTrainer(tiny.adapted(), local, args, processing_class=tiny.tokenizer())
