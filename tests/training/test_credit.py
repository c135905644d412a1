import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from collabenvs.maze import MapMaze
from collabtrain.episode import Episode, Tokens, Turn
from collabtrain.players import Sampling
from collabtrain.players.local import LocalModel
from collabtrain.rl.credit import Outcome, Row, group_advantages, group_rows
from collabtrain.rl.groups import Table, episode_groups, message_groups
from collabtrain.rl.starts import draw_starts, play_script
from collabtrain.tasks import split_of
from collabtrain.training.batching import micro_batches
from tests import tiny
from tests.toy import Chorus

EMPTY = Episode("game", "level", {}, "0", {})


def group(rewards, key=0):
    return [Outcome(key, EMPTY, [], reward) for reward in rewards]


@pytest.mark.parametrize("rewards", [[0.1] * 8, [0.35] * 7, [0.7], [0.1 + 0.2, 0.3]])
def test_ties_give_exactly_zero(rewards):
    """Dividing by a tie's deviation would give huge advantages."""
    assert group_advantages(group(rewards), scale=True) == ([0.0] * len(rewards), [True])


@pytest.mark.parametrize("odd", [1.0, 0.35001])
def test_seven_against_one_stays_bounded(odd):
    """Dividing by a tie's deviation would give huge advantages."""
    advantages, tied = group_advantages(group([0.35] * 7 + [odd]), scale=True)
    assert tied == [False] and 0 < advantages[-1] < 2.5


def test_each_task_and_seat_has_its_own_baseline():
    """A group of one would have no baseline."""
    rng = random.Random(0)
    outcomes = [
        each for task in range(3) for seat in range(2) for each in group([rng.random() for _ in range(4)], (task, seat))
    ]
    rng.shuffle(outcomes)
    advantages, _ = group_advantages(outcomes, scale=True)
    offset = [replace(each, reward=each.reward + 100 * each.group[1]) for each in outcomes]
    assert group_advantages(offset, scale=True)[0] == pytest.approx(advantages)
    sums = defaultdict(float)
    for outcome, advantage in zip(outcomes, advantages, strict=True):
        sums[outcome.group] += advantage
    assert list(sums.values()) == pytest.approx([0] * 6) and all(advantages)


def test_more_rows_change_no_advantage():
    """A long episode must not count several times."""

    def advantages(second_prompt):
        turns = [Turn("", tokens=Tokens(prompt, [9], [-1.0], [True])) for prompt in ([1], second_prompt)]
        long, short = replace(EMPTY, turns=tuple(turns)), replace(EMPTY, turns=(turns[0],))
        rows, _ = group_rows([Outcome(0, long, [0, 1], 1.0), Outcome(0, short, [0], 0.0)], scale=False)
        return len(rows), [each for row in rows for each in row.advantages if each]

    assert advantages([1, 9, 2]) == (2, [0.5, 0.5, -0.5])
    assert advantages([3, 2]) == (3, [0.5, 0.5, -0.5])


def test_a_merged_sample_counts_as_its_copies():
    merged = [Outcome(0, replace(EMPTY, weight=3), [], 1.0), *group([0.0])]
    assert group_advantages(merged, scale=True)[0] == pytest.approx(group_advantages(group([1, 1, 1, 0]), True)[0][2:])


def tables(game, temperature=1.0, count=3):
    player = LocalModel(tiny.model(initializer_range=0.5), tiny.tokenizer(), Sampling(temperature, 2))
    return [Table(start, [player] * game.seats, seed) for seed, start in enumerate(draw_starts(game, count, 0))]


def test_episode_groups_are_by_task_and_seat():
    episodes, outcomes = episode_groups(Chorus(), tables(Chorus()), size=5)
    assert len(episodes) == 15 and set(Counter(each.group for each in outcomes).values()) == {5}
    for outcome in outcomes:
        assert {outcome.episode.turns[turn].seat for turn in outcome.turns} == {outcome.group[1]}
        assert outcome.reward == outcome.episode.scores["points"]


def test_forks_share_their_past_and_play_to_the_end_of_the_decision():
    episodes, outcomes = message_groups(Chorus(), tables(Chorus(), 0.4), size=8, max_forks=3)
    trunks = {episode.id: episode for episode in episodes if not episode.parent}
    samples = Counter()
    for outcome in outcomes:
        fork, turn = outcome.episode, outcome.episode.fork_turn
        assert outcome.turns == [turn] and fork.turns[:turn] == trunks[fork.parent].turns[:turn]
        assert len(fork.rewards) == turn // 4 + 1 and outcome.reward == fork.rewards[-1]
        samples[outcome.group] += fork.weight
    assert list(samples.values()) == [8] * 9
    assert 9 < len(outcomes) < 72  # some samples were equal, and were played once


def test_without_interim_rewards_a_fork_plays_to_the_end():
    class Short(MapMaze):
        message_limit = 4

    _, outcomes = message_groups(Short(), tables(Short(), count=1), size=2, max_forks=1)
    assert {each.episode.ending for each in outcomes} == {"message limit"}


def test_training_draws_mostly_tasks_that_silence_fails(local):
    def share_lost(hard_share):
        starts = draw_starts(local, 60, 0, hard_share)
        assert {split_of(local.env, start.episode.task_id) for start in starts} == {"train"}
        played = zip(*(play_script(local, starts, script, 0) for script in ("silent", "expert")), strict=True)
        return sum(a.scores[local.metric] < b.scores[local.metric] for a, b in played) / 60

    assert share_lost(0.75) >= 0.75 and share_lost(0) < 0.5


def test_a_lead_in_draws_rare_situations_more_often(local):
    def dead_ends(episodes):
        return sum(local.situation(each.world.state) == "dead end" for each in episodes) / len(episodes)

    solo = local.alone()
    played = play_script(solo, draw_starts(solo, 100, 0), "expert", 0)
    typical = [episode.at(turn) for episode in played for turn in range(len(episode.turns))]
    drawn = [start.episode for start in draw_starts(solo, 100, 0, lead_in="expert", even=True)]
    assert dead_ends(drawn) > 3 * dead_ends(typical) > 0


@pytest.mark.parametrize(("tree", "sizes"), [(True, [4, 2]), (False, [2, 2, 2])])
def test_batches_keep_to_the_token_budget(tree, sizes):
    rows = [Row([0] * 10 + [index] * 5) for index in range(6)]
    assert list(map(len, micro_batches(rows, budget=30, max_rows=8, tree=tree))) == sizes
