"""Intervals have width and cover the truth, also at the ends of a score's range."""

import itertools
import json
import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from collabtrain import UsageError, evaluate
from collabtrain.evaluation import intervals
from collabtrain.evaluation.statistics import difference, estimate, gap_closed, show
from tests.toy import Chorus, Tally

ROOT = Path(__file__).parents[2]


def tasks(scores):
    return {str(task): float(score) for task, score in enumerate(scores)}


@pytest.mark.parametrize(("successes", "count"), [(20, 20), (0, 20), (1, 1), (0, 1), (19, 20), (171, 200)])
def test_successes_get_the_clopper_pearson_interval(successes, count):
    found = estimate(tasks(np.arange(count) < successes))
    exact = stats.binomtest(successes, count).proportion_ci()
    assert (found["low"], found["high"]) == pytest.approx((exact.low, exact.high))


@pytest.mark.parametrize(("rate", "count"), [(0.95, 20), (0.99, 100), (0.99, 10), (0.5, 10)])
def test_exact_coverage_of_a_success_rate(rate, count):
    found = [estimate(tasks(np.arange(count) < successes)) for successes in range(count + 1)]
    covers = [interval["low"] <= rate <= interval["high"] for interval in found]
    assert stats.binom.pmf(range(count + 1), count, rate) @ covers >= 0.95


@pytest.mark.parametrize("count", [1, 20, 5000])
@pytest.mark.parametrize("score", [0, 0.3, 1, -2, 70])
def test_tasks_that_all_tie_still_get_a_width(score, count):
    same = tasks([score] * count)
    for found in (estimate(same), estimate(same, (0, 1)), difference(same, same)):
        assert found["low"] < found["high"] and found["low"] <= found["mean"] <= found["high"]
        low, high = show(found).split(" [")[1].strip("]").split(", ")
        assert float(low) < float(high)


def test_at_200_tasks_the_width_is_close_to_the_normal_one():
    first, second = np.random.default_rng(0).beta(2, 1, (2, 200))
    for found, values in ((estimate(tasks(first)), first), (difference(tasks(first), tasks(second)), first - second)):
        assert 1 < (found["high"] - found["low"]) / (2 * 1.96 * stats.sem(values)) < 1.2


def test_a_range_scales_every_interval():
    table = np.random.default_rng(0).random((4, 100)) < np.array([[0.9], [0.4], [0.9], [0.8]])
    shares = [tasks(row) for row in table]
    points = [tasks(100 * row - 20) for row in table]
    assert estimate(points[0], (-20, 80))["low"] == pytest.approx(100 * estimate(shares[0])["low"] - 20)
    assert difference(*points[:2], (-20, 80))["high"] == pytest.approx(100 * difference(*shares[:2])["high"])
    assert gap_closed(*points, (-20, 80))[0] == pytest.approx(gap_closed(*shares)[0])


def test_scores_of_an_unknown_range_are_covered():
    samples = np.random.default_rng(0).exponential(30, (500, 10))
    found = [estimate(tasks(sample)) for sample in samples]
    assert np.mean([interval["low"] <= 30 <= interval["high"] for interval in found]) >= 0.95


@pytest.mark.parametrize(("rates", "truth"), [((0.99, 0.5, 0.99, 0.99), 1), ((0.8, 0.4, 0.9, 0.7), 0.5)])
def test_the_closed_share_is_covered(rates, truth):
    scores = (np.random.default_rng(0).random((4, 1000, 50)) < np.reshape(rates, (4, 1, 1))).astype(float)
    given = intervals.has_gap(scores[0], scores[1], (0, 1))
    low, high = intervals.closed_share_interval(*scores[:, given], (0, 1))
    assert given.sum() > 800 and np.mean((low <= truth) & (truth <= high)) >= 0.94
    assert (high - low).min() > 0 and np.median(high - low) < 1.5


def test_runs_that_differ_widen_an_aggregate():
    same = np.tile(np.arange(200) % 2, (3, 1)) * 0.5 + 0.25
    low, high = intervals.runs_interval(same, (0, 1))
    assert (low, high) == pytest.approx(intervals.mean_interval(same[0], (0, 1)))
    low, high = intervals.runs_interval(same + [[-0.1], [0], [0.1]], (0, 1))
    assert high - low > 2 * stats.t.ppf(0.975, 2) * 0.1 / np.sqrt(3)


@dataclass(frozen=True)
class Percent(Tally):
    def scores(self, state):
        return {"points": 50 * state.points}


@dataclass(frozen=True)
class Undeclared(Chorus):
    @property
    def env(self):
        return Percent()


def test_a_games_range_is_used_and_stored():
    class Declared(Undeclared):
        score_range = (0, 100)

    class Backwards(Chorus):
        score_range = (1, 0)

    results = evaluate(Declared(), "scripted:assent", episodes=20)
    assert results["score_range"] == [0, 100] and show(results["scores"]["team"]) == "0.00 [0.00, 16.84]"
    with pytest.raises(UsageError, match="points is 100, outside its score_range of 0 to 1"):
        evaluate(Undeclared(), "scripted:expert", episodes=1)
    with pytest.raises(UsageError, match="score_range .* such as"):
        evaluate(Backwards(), "scripted:expert", episodes=1)


def test_the_published_coverage_is_this_codes(monkeypatch):
    record = json.loads((ROOT / "eval" / "results" / "coverage.json").read_text())
    manual = (ROOT / "docs" / "evaluate.md").read_text()
    for study in ("means", "differences", "closed_shares", "aggregates"):
        lowest = min(case["coverage"] for case in record[study])
        assert lowest >= 0.93 and min(case["least_width"] for case in record[study]) > 0
        assert f"| {len(record[study])} | {lowest:.1%} |" in manual
    monkeypatch.syspath_prepend(ROOT / "eval")
    script = runpy.run_path(str(ROOT / "eval" / "coverage.py"))
    for study in ("means", "differences", "closed_shares", "aggregates"):
        cases = itertools.islice(script[study](np.random.default_rng(record["seed"])), 5)
        assert json.loads(json.dumps(list(cases))) == record[study][:5]
