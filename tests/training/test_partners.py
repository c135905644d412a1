"""Pools of partners, solo episodes and users' own rewards."""

from collections import Counter

import pytest

from collabtrain import CollabConfig, CollabTrainer, UsageError, read_episodes
from tests import tiny
from tests.toy import Chorus
from tests.training.test_trainer import logged


def step(trainer, number=0):
    (own,) = trainer.steps.values()
    policy = trainer._policies.for_rollout(list(trainer.pool.weights), trainer.state, 0, with_twin=False)
    return own.play(policy, trainer.args.tasks_per_step, number, number)


@pytest.mark.parametrize("credit", ["episode", "message"])
def test_a_group_shares_a_partner_and_only_the_policy_is_trained(tmp_path, credit):
    pool = ["self", "start", "scripted:expert=3"]
    trainer = tiny.trainer(Chorus(), tmp_path, partners=pool, tasks_per_step=40, num_generations=2, credit=credit)
    groups = step(trainer).groups
    for group in groups:
        (players,) = {sample.episode.players for sample in group.samples}
        assert players[group.samples[0].seat] == "policy"
    tables = {group.start.episode.task_id: group.samples[0].episode.players for group in groups}.values()
    partners = Counter(max(players, key=players.count) for players in tables)
    assert partners["scripted:expert"] > 1.5 * max(partners["policy"], partners["start"]) and len(partners) == 3
    assert {players.index("policy") for players in tables} == {0, 1, 2, 3}


def test_snapshots_of_earlier_steps_join_the_pool(tmp_path):
    trainer = tiny.trainer(
        Chorus(), tmp_path, partners=["snapshots"], snapshot_steps=2, max_steps=8, log_completions=True
    )
    trainer.train()
    met = [set(read_episodes(tmp_path / "rollouts" / f"step-{n + 1}.jsonl")[0].players) - {"policy"} for n in range(8)]
    assert all(int(name.removeprefix("step-")) <= step for step, (name,) in enumerate(met))
    assert len(set.union(*met)) > 1


@pytest.mark.parametrize(("share", "tasks", "expected"), [(0.1, 4, 4), (0.05, 2, 1), (0.3, 3, 9), (0.9, 1, 9)])
def test_the_solo_share_holds_over_time(tmp_path, share, tasks, expected):
    settings = {"num_generations": 2, "max_completion_length": 1}
    trainer = tiny.trainer(Chorus(), tmp_path, tasks_per_step=tasks, solo_share=share, **settings)
    alone = [bool(episode.twin) for number in range(10) for episode in step(trainer, number).episodes]
    assert (sum(alone), len(alone)) == (2 * expected, 2 * 10 * tasks)


def test_a_share_of_the_starts_is_played_alone(tmp_path):
    trainer = tiny.trainer(Chorus(), tmp_path, tasks_per_step=4, solo_share=0.25)
    assert Counter(bool(episode.twin) for episode in step(trainer).episodes) == {False: 12, True: 4}
    trainer.train()
    assert len(logged(trainer, "solo_reward")) == 1


def no_letter_e(episode):
    return sum("e" not in turn.text for turn in episode.turns) / len(episode.turns)


def with_rewards(folder, functions, **settings):
    args = CollabConfig(str(folder), tasks_per_step=2, hard_share=0, disable_tqdm=True, **settings)
    return CollabTrainer(tiny.adapted(), Chorus(), args, processing_class=tiny.tokenizer(), reward_funcs=functions)


def test_a_users_reward_is_weighted_and_logged_apart(tmp_path):
    """It opposes the game's reward, and outweighs it."""
    settings = {"reward_weights": [3.0], "max_steps": 10, "learning_rate": 2e-2}
    trainer = with_rewards(tmp_path, [f"{__name__}:no_letter_e"], **settings)
    trainer.train()
    own, games = logged(trainer, "rewards/no_letter_e/mean"), logged(trainer, "reward")
    assert [1 - each for each in own] == pytest.approx(games) and games[-1] < games[0]


def test_a_bad_reward_function_is_named(tmp_path):
    with pytest.raises(UsageError, match="nowhere:reward"):
        with_rewards(tmp_path, ["nowhere:reward"])
    with pytest.raises(UsageError, match="finite number, not 'good'"):
        with_rewards(tmp_path, [lambda episode: "good"]).train()
