"""The team's share of the solo score, above the floor."""

import numpy as np
import pytest

from collabtrain import aggregate, evaluate, load_game
from collabtrain.evaluation import intervals
from collabtrain.evaluation.statistics import reached
from tests.evaluation.test_groups import write_run


def spread(mean):
    return {task: mean + task / 1000 for task in range(-50, 51)}


@pytest.mark.parametrize(("team", "share"), [(0.7, 0.75), (0.1, 0), (0.9, 1), (0.94, 1.05), (0.06, -0.05)])
def test_the_share_is_paired_by_task(team, share):
    estimate, reason = reached(spread(0.9) | {"unpaired": 0.0}, spread(team), spread(0.1), (0, 1))
    assert estimate["mean"] == pytest.approx(share) and reason is None
    assert share - 0.1 < estimate["low"] < share < estimate["high"] < share + 0.1


def test_there_is_no_share_without_a_solo_score_above_the_floor():
    noise = {task: task % 2 for task in range(20)}
    assert reached(noise, noise, dict.fromkeys(noise, 0.45)) == (None, "the solo score is not clearly above the floor")
    assert reached({}, noise, noise) == (None, "there is no solo score")
    assert reached(noise, noise, {}) == (None, "there is no score for the floor")
    assert reached(noise, {"other": 1.0}, noise)[0] is None


@pytest.mark.parametrize("rates", [(0.55, 0.45, 0.05), (0.99, 0.99, 0.0), (0.9, 0.3, 0.25)])
def test_the_interval_covers(rates):
    scores = (np.random.default_rng(0).random((3, 500, 60)) < np.reshape(rates, (3, 1, 1))).astype(float)
    given = intervals.has_gap(scores[0], scores[2], (0, 1))
    low, high = intervals.reached_share_interval(*scores[:, given], (0, 1))
    truth = (rates[1] - rates[2]) / (rates[0] - rates[2])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.94 and np.median(high - low) < 1


def test_seeds_pool_their_shares(tmp_path):
    shares = []
    for seed, script in enumerate(("expert", "careless")):
        results = evaluate(load_game("ask"), f"scripted:{script}", episodes=40, output_dir=tmp_path / script)
        solo, team, floor = (results["scores"][setting]["mean"] for setting in ("solo", "team", "silent"))
        shares.append((team - floor) / (solo - floor))
        write_run(tmp_path / f"run-{seed}", [tmp_path / "expert", tmp_path / script], seed)
    pooled = aggregate([tmp_path / "run-0", tmp_path / "run-1"])["figures"]["reached"]
    assert pooled["by_run"] == pytest.approx(shares) and shares[1] < shares[0] == 1
    assert pooled["low"] < pooled["mean"] == pytest.approx(np.mean(shares))
