"""Which step a run ends with."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from transformers import TrainerState

from collabtrain.evaluation.statistics import estimate
from collabtrain.rl.mix import MixEntry
from collabtrain.runs.callback import best_validated, passed_over
from collabtrain.training.stopping import has_stalled

MIX = [MixEntry("", None, 1.0)]


@pytest.mark.parametrize(
    ("teams", "solos", "best", "noted"),
    [
        ([0.1, 0.1 + 0.2, 0.3], [0.7, 0.7, 0.7], "checkpoint-2", False),  # equal but for rounding
        ([0.1, 0.9, 0.8], [0.7, 0.6, 0.9], "checkpoint-1", False),  # within its interval
        ([0.1, 0.8, 0.9], [0.7, 0.7, 0.3], "checkpoint-1", True),
        ([0.1, 0.8, 0.9], [0.7, 0.2, 0.3], "start", True),
    ],
)
def test_the_later_of_the_best_steps_that_kept_solo_skill_wins(tmp_path, teams, solos, best, noted):
    log = [
        {
            "step": step,
            "eval_team": team,
            "eval_solo": solo,
            "eval_solo_low": solo - 0.15,
            "eval_solo_high": solo + 0.15,
        }
        for step, (team, solo) in enumerate(zip(teams, solos, strict=True))
    ]
    for name in ("start", "checkpoint-1", "checkpoint-2"):
        (tmp_path / name).mkdir()
    state = TrainerState(log_history=log)
    assert Path(best_validated(str(tmp_path), state, MIX)[1]).name == best
    assert ("--solo_share" in (passed_over(state, MIX) or "")) == noted


@pytest.mark.parametrize(("misses", "best"), [(1, "checkpoint-1"), (8, "checkpoint-1"), (16, "start")])
def test_a_few_misses_after_a_perfect_solo_score_do_not_cost_the_trained_team(tmp_path, misses, best):
    log = []
    for step, (team, missed) in enumerate([(0.0, 0), (1.0, misses)]):
        solo = estimate({str(task): float(task >= missed) for task in range(48)})
        ends = {"eval_solo_low": solo["low"], "eval_solo_high": solo["high"]}
        log.append({"step": step, "eval_team": team, "eval_solo": solo["mean"], **ends})
    for name in ("start", "checkpoint-1"):
        (tmp_path / name).mkdir()
    assert Path(best_validated(str(tmp_path), TrainerState(log_history=log), MIX)[1]).name == best


def test_a_game_scored_in_percent_does_not_outvote_the_others_in_a_mix(tmp_path):
    mix = [MixEntry(label, SimpleNamespace(score_range=(0, top)), 1.0) for label, top in (("a", 1), ("b", 100))]
    log = [{"step": 1, "eval_a/team": 0.9, "eval_b/team": 10}, {"step": 2, "eval_a/team": 0.1, "eval_b/team": 12}]
    for name in ("checkpoint-1", "checkpoint-2"):
        (tmp_path / name).mkdir()
    assert best_validated(str(tmp_path), TrainerState(log_history=log), mix) == (0.5, str(tmp_path / "checkpoint-1"))


@pytest.mark.parametrize(("lost", "best"), [(1, "checkpoint-1"), (45, "checkpoint-2")])
def test_a_step_does_not_win_on_the_few_episodes_that_were_not_lost(tmp_path, lost, best):
    log = [{"step": 1, "eval_team": 1.0, "eval_team_unscored_low": 1 - lost / 48}, {"step": 2, "eval_team": 0.9}]
    for name in ("checkpoint-1", "checkpoint-2"):
        (tmp_path / name).mkdir()
    assert Path(best_validated(str(tmp_path), TrainerState(log_history=log), MIX)[1]).name == best


@pytest.mark.parametrize(
    ("teams", "solos", "stalled"),
    [
        ([0, 1, 1], [1, 1, 1], True),
        ([0, 1, 1], [1, 0.5, 0.5], False),  # to stop would be to end with step 0
        ([10, 40, 39], [1, 1, 1], False),  # in percent, with no range declared
    ],
)
def test_a_run_stops_at_the_top_only_if_it_can_end_there(teams, solos, stalled):
    log = [
        {"step": step, "eval_team": team, "eval_solo": solo, "eval_solo_low": solo - 0.1, "eval_solo_high": solo + 0.1}
        for step, (team, solo) in enumerate(zip(teams, solos, strict=True))
    ]
    mix = [MixEntry("", SimpleNamespace(score_range=(0, 1)), 1.0)]
    assert has_stalled(TrainerState(log_history=log), mix, 2) == stalled


@pytest.mark.parametrize(("last", "stalled"), [(0.84, False), (0.81, True)])
def test_a_range_that_reaches_far_below_zero_does_not_hide_a_gain(last, stalled):
    log = [{"step": step, "eval_team": team} for step, team in enumerate([0.3, 0.8, 0.8, last])]
    mix = [MixEntry("", SimpleNamespace(score_range=(-2.5, 1)), 1.0)]
    assert has_stalled(TrainerState(log_history=log), mix, 2) == stalled


@pytest.mark.parametrize(
    ("solo", "waits", "stalled"), [(0.74, 2, True), (0.9, 2, False), (0.9, 3, False), (0.9, 4, True)]
)
def test_a_team_far_below_its_solo_score_is_waited_for_twice_as_long(solo, waits, stalled):
    alone = {"eval_solo": solo, "eval_solo_low": solo - 0.1, "eval_solo_high": solo + 0.1}
    log = [{"step": step, "eval_team": team, **alone} for step, team in enumerate([0.1, 0.7] + [0.7] * waits)]
    mix = [MixEntry("", SimpleNamespace(score_range=(0, 1)), 1.0)]
    assert has_stalled(TrainerState(log_history=log), mix, 2) == stalled
