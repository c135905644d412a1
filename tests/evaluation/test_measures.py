"""With scripts, the measures must give the answers that we know."""

import json
from dataclasses import replace

import numpy as np
import pytest

from collabtrain import UsageError, compare, evaluate, load_game, read_episodes
from collabtrain.evaluation import intervals
from collabtrain.evaluation.statistics import by_task, gap_closed
from collabtrain.games.registry import game_of
from collabtrain.players import Scripted
from collabtrain.rollout import replay
from tests.toy import Chorus, Says, play

CONTROLS = ["muted", "swapped"]


def means(results):
    return {name: estimate["mean"] for name, estimate in results["scores"].items()}


@pytest.mark.parametrize("level", ["local", "map"])
def test_the_expert_loses_its_lead_when_either_seat_is_muted_or_swapped(level):
    results = evaluate(load_game("maze", level), "scripted:expert", settings=CONTROLS, episodes=150)
    scores = means(results)
    assert results["lead"]["low"] > 0.1 and results["details"]["team"]["true_fact_rate"] == 1
    for name in ("muted_0", "muted_1", "swapped_0", "swapped_1", *CONTROLS):
        assert scores[name] < scores["silent"] + 0.06 and results["losses"][name]["low"] > 0.05
    assert results["details"]["swapped_1"]["true_fact_rate"] < 0.9


@pytest.mark.parametrize("level", ["local", "map"])
def test_the_silent_script_loses_nothing(level):
    results = evaluate(load_game("maze", level), "scripted:silent", settings=CONTROLS, episodes=150)
    for name in ("muted_1", "swapped_1", "swapped"):
        loss = results["losses"][name]
        assert -0.1 < loss["low"] < loss["mean"] == 0 < loss["high"] < 0.1
    assert results["losses"]["muted"]["mean"] <= 0
    assert results["losses"]["muted_0"]["low"] < 0 < results["losses"]["muted_0"]["high"]  # the other half decides


def test_a_primers_effect_follows_k():
    turns = [0, 4, 8, 16]
    results = evaluate(
        load_game("maze", "map"), "scripted:random", relay="scripted:expert", relay_turns=turns, episodes=60
    )
    primer, recovery = ([means(results)[f"{kind}_{count}"] for count in turns] for kind in ("primer", "recovery"))
    assert primer[0] == means(results)["team"] and all(np.diff(primer) > 0.03)
    assert recovery == sorted(recovery, reverse=True) and recovery[0] > recovery[-1] + 0.3


def test_partners_sit_in_both_orders_and_the_matrix_agrees(local):
    results = evaluate(local, "scripted:expert", partner="scripted:random", cross_play=["scripted:random"], episodes=40)
    scores = means(results)
    assert scores["team"] == scores["cross_0_1"] > scores["team_reversed"] == scores["cross_1_0"] > scores["cross_1_1"]
    assert scores["cross_0_0"] == means(evaluate(local, "scripted:expert", episodes=40))["team"]


def test_every_measure_works_for_a_game_of_four_seats():
    scores = means(evaluate(Chorus(), "scripted:expert", settings=CONTROLS, partner="scripted:silent", episodes=3))
    assert [scores[f"muted_{seat}"] for seat in range(4)] == [0.5, 0.5, 0.5, 0.75]
    assert (scores["solo"], scores["team"], scores["team_reversed"], scores["swapped"]) == (1, 0.75, 1, 0.75)


def test_intervals_cover_the_truth_of_real_mazes(local):
    """Evaluations drawn from a population whose figures are known, and some of whose scores are negative."""
    solo, team = (by_task(play(game, ["careless"] * game.seats, 600), local.metric) for game in (local.alone(), local))
    pairs = np.array([[solo[task], team[task]] for task in solo])
    assert local.score_range[0] < pairs.min() < 0
    rng = np.random.default_rng(0)
    for tasks in (10, 200):
        drawn = rng.choice(pairs, (2000, tasks))
        low, high = intervals.difference_interval(drawn[..., 0], drawn[..., 1], local.score_range)
        assert np.mean((low <= np.subtract(*pairs.mean(0))) & (np.subtract(*pairs.mean(0)) <= high)) >= 0.94
        low, high = intervals.mean_interval(drawn[..., 1], local.score_range)
        assert np.mean((low <= pairs[:, 1].mean()) & (pairs[:, 1].mean() <= high)) >= 0.94


@pytest.mark.parametrize(
    ("solo_after", "team_after", "closed"),
    [(0.8, 0.7, 0.75), (0.4, 0.4, 0), (0.9, 0.5, 0), (0.9, 0.9, 1)],
    ids=["collaboration", "lost solo skill", "general skill", "both"],
)
def test_gap_closed(solo_after, team_after, closed):
    estimate, reason = gap_closed(
        *({task: mean + task / 500 for task in range(-50, 51)} for mean in (0.8, 0.4, solo_after, team_after))
    )
    assert estimate["mean"] == pytest.approx(closed) and reason is None


def test_no_gap_to_close():
    noise = {task: task % 2 for task in range(20)}
    estimate, reason = gap_closed(noise, dict.fromkeys(noise, 0.45), noise, noise)
    assert estimate is None and "not clearly above zero" in reason


def test_samples_of_a_task_are_averaged_first(local):
    once, thrice = (evaluate(local, "scripted:silent", episodes=20, samples_per_task=count) for count in (1, 3))
    assert (
        thrice["scores"]["team"] == pytest.approx(once["scores"]["team"]) and thrice["details"]["team"]["scored"] == 60
    )


def test_a_killed_evaluation_goes_on_without_repeats(local, tmp_path):
    def careless(limit):
        def answer(request):
            if len(player.requests) > limit:
                raise KeyboardInterrupt
            return Scripted("careless").reply([request])[0]

        player = Says(answer)
        return player

    options = {"episodes": 12, "batch_size": 4, "settings": ["swapped"]}
    clean = evaluate(local, whole := careless(10**6), **options)
    with pytest.raises(KeyboardInterrupt):
        evaluate(local, careless(150), output_dir=tmp_path, **options)
    path = tmp_path / "episodes.jsonl"
    path.write_text(path.read_text()[:-30])
    resumed = evaluate(local, rest := careless(10**6), output_dir=tmp_path, **options)

    assert resumed["scores"] == clean["scores"] and resumed["details"] == clean["details"]
    assert len(rest.requests) < len(whole.requests) - 60
    episodes = read_episodes(path)
    assert len({episode.id for episode in episodes}) == len(episodes) == 12 * 5
    assert all(replay(game_of(episode), [episode]) == [episode] for episode in episodes[::7])
    with pytest.raises(UsageError, match="seed is 0, not 1"):
        evaluate(local, rest, output_dir=tmp_path, seed=1, **options)


def test_two_players_are_compared_by_task(local, tmp_path):
    for name in ("expert", "silent"):
        results = evaluate(local, f"scripted:{name}", episodes=30, output_dir=tmp_path / name)
    lead = json.loads((tmp_path / "expert" / "results.json").read_text())["lead"]
    assert compare(tmp_path / "expert", tmp_path / "silent")["settings"]["team"]["difference"] == lead
    assert json.loads(json.dumps(results)) == results  # plain data
    evaluate(replace(local, size=5), "scripted:silent", episodes=3, output_dir=tmp_path / "smaller")
    with pytest.raises(UsageError, match="do not pair"):
        compare(tmp_path / "expert", tmp_path / "smaller")
