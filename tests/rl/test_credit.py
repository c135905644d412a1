import random
from dataclasses import replace

import pytest

from collabenvs.maze import MapMaze
from collabtrain import Group, GroupCredit, RandomStarts, ScoredTurns, Start
from collabtrain.engine.batching import batches
from collabtrain.episode import Episode, Tokens
from collabtrain.games.tasks import split_of
from collabtrain.players import Sampling
from collabtrain.players.local import LocalModel
from collabtrain.rl.explore import Episodes, Forks
from collabtrain.rl.rows import to_rows
from collabtrain.rl.starts import play_script
from collabtrain.rl.types import GroupSpec
from tests import tiny
from tests.toy import Chorus, explored

EMPTY = Episode("game", "level", {}, "0", {})


def group(rewards, weights=None):
    pairs = zip(rewards, weights or [1] * len(rewards), strict=True)
    return Group(Start(EMPTY), [ScoredTurns(replace(EMPTY, weight=weight), [], reward) for reward, weight in pairs])


def advantages(*groups):
    return GroupCredit().advantages(Chorus(), groups)


@pytest.mark.parametrize("rewards", [[0.1] * 8, [0.35] * 7, [0.7], [0.1 + 0.2, 0.3]])
def test_ties_give_exactly_zero(rewards):
    """Dividing by a tie's deviation would give huge advantages."""
    assert group(rewards).tied and advantages(group(rewards)) == [[0.0] * len(rewards)]


@pytest.mark.parametrize("odd", [1.0, 0.35001])
def test_seven_against_one_stays_bounded(odd):
    assert 0 < advantages(group([0.35] * 7 + [odd]))[0][-1] < 2.5


def test_each_group_has_its_own_baseline():
    rewards = [random.Random(seed).random() for seed in range(4)]
    low, high = advantages(group(rewards), group([reward + 100 for reward in rewards]))
    assert low == pytest.approx(high) and sum(low) == pytest.approx(0) and all(low)


@pytest.mark.parametrize(("second_prompt", "count"), [([1, 9, 2], 1), ([3, 2], 2)])
def test_more_rows_change_no_advantage(second_prompt, count):
    """A long episode must not count several times."""
    rows = to_rows((Tokens(prompt, [9], [-1.0], [True]), 0.5) for prompt in ([1], second_prompt))
    assert len(rows) == count and [value for row in rows for value in row.advantages if value] == [0.5, 0.5]


def test_a_merged_sample_counts_as_its_copies():
    merged, copies = advantages(group([1, 0], weights=[3, 1]), group([1, 1, 1, 0]))
    assert merged == pytest.approx(copies[2:])


def specs(game, temperature=1.0, count=3):
    player = LocalModel(tiny.model(initializer_range=0.5), tiny.tokenizer(), Sampling(temperature, 2))
    starts = RandomStarts().draw(game, count, 0)
    return [GroupSpec(start, [player] * game.seats, seed) for seed, start in enumerate(starts)]


def test_episode_groups_are_by_task_and_seat():
    play = explored(Episodes(), Chorus(), specs(Chorus()), size=5)
    assert len(play.episodes) == 15 and [len(played.samples) for played in play.groups] == [5] * 3 * 4
    for played in play.groups:
        places = {(sample.episode.task_id, turn.seat) for sample in played.samples for turn in sample.messages}
        assert len(places) == 1
        assert played.rewards == [sample.episode.scores["points"] for sample in played.samples]


def test_forks_share_their_past_and_play_to_the_end_of_the_decision():
    play = explored(Forks(3), Chorus(), specs(Chorus(), 0.4), size=8)
    trunks = {episode.id: episode for episode in play.episodes if not episode.parent}
    samples = [sample for played in play.groups for sample in played.samples]
    for sample in samples:
        fork, turn = sample.episode, sample.episode.fork_turn
        assert sample.turns == [turn] and fork.turns[:turn] == trunks[fork.parent].turns[:turn]
        assert len(fork.rewards) == turn // 4 + 1 and sample.reward == fork.rewards[-1]
    assert [len(played.rewards) for played in play.groups] == [8] * 9
    assert 9 < len(samples) < 72  # some samples were equal, and were played once


def test_without_interim_rewards_a_fork_plays_to_the_end():
    class Short(MapMaze):
        message_limit = 4

    (played,) = explored(Forks(1), Short(), specs(Short(), count=1), size=2).groups
    assert {sample.episode.ending for sample in played.samples} == {"message limit"}


def test_training_draws_mostly_tasks_that_silence_fails(local):
    def share_lost(hard_share):
        starts = RandomStarts(hard_share).draw(local, 60, 0)
        assert {split_of(local.env, start.episode.task_id) for start in starts} == {"train"}
        played = zip(*(play_script(local, starts, script, 0) for script in ("silent", "expert")), strict=True)
        return sum(a.scores[local.metric] < b.scores[local.metric] for a, b in played) / 60

    assert share_lost(0.75) >= 0.75 and share_lost(0) < 0.5


def test_only_hard_starts_leave_their_opening_untrained(local):
    starts = RandomStarts(0.5, "expert", hard_skip=1).draw(local, 6, 0)
    assert sorted(start.skip for start in starts) == [0, 0, 0, 1, 1, 1]
    player = LocalModel(tiny.model(), tiny.tokenizer(), Sampling(1.0, 2))
    played = [GroupSpec(start, [player] * 2, seed) for seed, start in enumerate(starts)]
    for play in (explored(Episodes(), local, played, 2), explored(Forks(4), local, played, 2)):
        for start in starts:
            samples = [sample for group in play.groups if group.start is start for sample in group.samples]
            trained = {turn - len(start.episode.turns) for sample in samples for turn in sample.turns}
            assert trained == ({1, 2, 3} if start.skip else {0, 1, 2, 3})


def test_a_lead_in_draws_rare_situations_more_often(local):
    def dead_ends(episodes):
        return sum(local.situation(each.world.state) == "dead end" for each in episodes) / len(episodes)

    solo = local.alone()
    played = play_script(solo, RandomStarts().draw(solo, 100, 0), "expert", 0)
    typical = [episode.at(turn) for episode in played for turn in range(len(episode.turns))]
    drawn = [start.episode for start in RandomStarts(lead_in="expert", even_situations=True).draw(solo, 100, 0)]
    assert dead_ends(drawn) > 3 * dead_ends(typical) > 0


@pytest.mark.parametrize(("tree", "sizes"), [(True, [4, 2]), (False, [2, 2, 2])])
def test_batches_keep_to_the_token_budget(tree, sizes):
    rows = [[0] * 10 + [index] * 5 for index in range(6)]
    assert list(map(len, batches(rows, tree, max_tokens=30, max_rows=8))) == sizes
