"""PPO's credit, and resuming with a critic and roles."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from collabtrain import CollabTrainer, RandomStarts
from collabtrain.cli import main
from collabtrain.episode import Tokens, Turn
from collabtrain.players import Scripted
from collabtrain.rl.critic import Critic, features, gae, trajectory
from collabtrain.rl.explore import Episodes
from collabtrain.rl.types import GroupSpec
from tests import tiny
from tests.toy import Chorus, Says, explored, play
from tests.training.test_runs import ROOT, chorus, fail_once, read
from tests.training.test_trainer import LEARNING, logged


def test_gae_by_hand():
    """Observations must not discount the return. The errors are 0.9 * 0.2 - 0.5, 1 + 0.9 * 0.4 - 0.2 and 2 - 0.4."""
    expected = [-0.32 + 0.45 * (1.16 + 0.45 * 1.6), 1.16 + 0.45 * 1.6, 1.6]
    assert gae([0, 1, 2], [0.5, 0.2, 0.4], 0.9, 0.5) == pytest.approx(expected)
    assert gae([0, 1, 2], [0.5, 0.2, 0.4], 1, 1) == pytest.approx([2.5, 2.8, 1.6])


def groups_of(game, answer, source, count):
    specs = [
        GroupSpec(start, [Says(answer)] * game.seats, seed) for seed, start in enumerate(source.draw(game, count, 0))
    ]
    return explored(Episodes(), game, specs, 2).groups


def advantages(padding):
    """Of each message of seats that score in their first or second round, with `padding` more tokens all round."""

    def answer(request):
        tokens = Tokens([7] * (1 + padding), [8] * (1 + padding), [0.0] * (1 + padding), [True] * (1 + padding))
        return Turn("ex"[request.seed % 2], tokens=tokens)

    critic = Critic(Chorus(), seed=42, gamma=0.9, lam=0.5, learning_rate=1e-3, steps=30)
    by_group = critic.advantages(Chorus(), groups_of(Chorus(), answer, RandomStarts(), 2))
    return [value for group in by_group for sample in group for value in sample]


def test_advantages_do_not_depend_on_the_length_of_prompts_or_messages():
    """Observations must not discount the return."""
    assert advantages(0) == advantages(9) and len(set(advantages(0))) > 4


def test_every_seat_is_paid_the_final_reward_whoever_spoke_last(local):
    """Observations must not discount the return."""

    def answer(request):
        return replace(Scripted("expert").reply([request])[0], tokens=Tokens([7], [8], [0.0], [True]))

    played = [
        (group.start, sample) for group in groups_of(local, answer, RandomStarts(), 4) for sample in group.samples
    ]
    assert {sample.seat for _, sample in played} == {0, 1} and any(sample.reward == 1 for _, sample in played)
    for start, sample in played:
        assert sum(trajectory(local, start, sample).rewards) == pytest.approx(sample.episode.scores[local.metric])


def test_a_seat_is_not_paid_what_its_window_earned_before_it_spoke():
    """Another player holds the seat through the first decision, which earns 1. The policy's own earns 0."""

    def answer(request):
        return Turn("e") if request.turn < 4 else Turn("x", tokens=Tokens([7], [8], [0.0], [True]))

    groups = groups_of(Chorus(), answer, RandomStarts(lead_in="expert", window=2), 6)
    assert {len(group.start.episode.turns) for group in groups} == {0, 4}
    assert {tuple(trajectory(Chorus(), group.start, group.samples[0]).rewards) for group in groups} == {(0,)}


def test_the_critic_sees_the_true_state_and_the_talk_but_not_the_future(local):
    (episode,) = play(local, ["expert"] * 2)
    moment = episode.at(1)
    seen = features(local, moment, 1)
    reworded = replace(moment, turns=[replace(moment.turns[0], text=f"Well. {moment.turns[0].text}")])
    state = moment.world.state
    walled = state._replace(task=state.task._replace(walls=~state.task.walls))
    assert not np.array_equal(seen, features(local, reworded, 1))
    assert not np.array_equal(seen, features(local, replace(moment, world=replace(moment.world, state=walled)), 1))
    assert np.array_equal(seen, features(local, play(local, ["expert", "random"])[0].at(1), 1))


def test_reward_rises_and_the_critic_learns(tmp_path):
    trainer = tiny.trainer(Chorus(), tmp_path, algo="ppo", num_iterations=2, **LEARNING)
    trainer.train()
    rewards, losses = logged(trainer, "reward"), logged(trainer, "critic/value_loss")
    assert sum(rewards[-3:]) / 3 > sum(rewards[:2]) / 2 + 0.3
    assert losses[-1] < max(losses) / 2 and max(logged(trainer, "critic/explained_variance")) > 0.5
    first_epochs, second_epochs = (logged(trainer, "approx_kl")[start::2] for start in (0, 1))
    assert max(first_epochs) < 1e-6 < max(second_epochs) and max(logged(trainer, "clip_ratio/region_mean")) > 0


def state(folder):
    """Every role's weights, and the critic's."""
    adapters = [load_file(path) for path in sorted(folder.rglob("adapter_model.safetensors"))]
    return [*adapters, torch.load(folder / "critic.pt")["network"]]


@pytest.mark.slow
def test_roles_the_pool_and_the_critic_resume_in_a_new_process(llama_folder, tmp_path, monkeypatch):
    """The Trainer alone does not resume several adapters."""
    flags = "--algo ppo --roles a b b c --frozen_seats 3 --beta 0.1 --save_steps 2 --max_steps 6 --snapshot_steps 2"
    flags = [*flags.split(), "--partners", "self", "snapshots", "start"]
    main(chorus(llama_folder, tmp_path / "whole", *flags))
    fail_once(monkeypatch, CollabTrainer, "update", 4, KeyboardInterrupt())
    with pytest.raises(SystemExit):
        main(chorus(llama_folder, tmp_path / "broken", *flags))
    resume = chorus(llama_folder, tmp_path / "broken", *flags, "--resume_from_checkpoint")
    subprocess.run([sys.executable, "-m", "collabtrain", *resume], cwd=ROOT, check=True)
    whole, resumed = (state(tmp_path / run / "checkpoint-6") for run in ("whole", "broken"))
    assert len(whole) == 4
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)

    main(["eval", str(tmp_path / "whole"), "--episodes", "4", "--output_dir", str(tmp_path / "eval")])
    final = read(tmp_path / "whole" / "summary.json")["stages"]["final"]
    assert read(tmp_path / "eval" / "results.json")["scores"] == final["scores"]
