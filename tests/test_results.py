"""The published figures follow from their stored episodes, and stand in the docs."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

from collabenvs.maze.dialogue import to_grid
from collabenvs.maze.sweep import _reached
from collabtrain import load_game, read_episodes
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.statistics import by_task, estimate, show
from collabtrain.games.tasks import draw_tasks, task_id
from collabtrain.records.files import read_json
from collabtrain.rl.audience import private_texts
from collabtrain.rollout import replay

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "eval" / "results"


@pytest.fixture(autouse=True)
def in_eval(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "eval")


@pytest.mark.parametrize("name", ["maze-42", "maze-43", "maze-44", "map"])
def test_a_headline_figure_follows_from_the_messages_on_every_test_task(name):
    results = read_json(RESULTS / f"{name}.json")["stages"]["final"]
    game = load_game(results["game"], results["level"], **results["game_args"])
    drawn = sorted(task_id(game.env, task) for task in draw_tasks(game.env, "test", 0, 200))
    stored = by_setting(read_episodes(RESULTS / f"{name}.jsonl.gz"))
    for setting in ("solo", "team", "silent"):
        played = stored[f"final/{setting}"]
        scores = by_task(replay(game.alone(played[0].twin), played), game.metric)
        assert sorted(scores) == drawn
        assert estimate(scores, game.score_range) == pytest.approx(results["scores"][setting])


def test_the_count_of_failures_on_mazes_that_the_key_does_not_plan_follows_from_the_episodes():
    failed, unplanned = [], []
    for episode in by_setting(read_episodes(RESULTS / "map.jsonl.gz"))["final/team"]:
        walls, start, goal = (np.array(episode.task[key], int) for key in ("walls", "start", "goal"))
        failed.append(not episode.scores["success"])
        unplanned.append(tuple(goal) not in _reached(to_grid(walls, start, goal)))
    both = np.logical_and(failed, unplanned).sum()
    page = (ROOT / "docs" / "results.md").read_text()
    assert f"Of its {sum(failed)} failures, {both} are among the {sum(unplanned)} mazes" in page


def test_every_studys_tables_stand_in_the_results():
    run = importlib.import_module("run")
    page = (ROOT / "docs" / "results.md").read_text()
    for study in run.read_studies().values():
        for table in run.tables(study):
            assert table in page


def test_the_readmes_figures_are_those_of_the_results():
    page = (ROOT / "docs" / "results.md").read_text()
    rows = re.findall(r"(?:\| [\d.]+ \[.*?\] ){3}", (ROOT / "README.md").read_text())
    assert len(rows) == 10 and all(row in page for row in rows)


def test_crafts_directors_quote_their_walls_and_the_count_of_finished_structures_follows_from_the_episodes():
    results = read_json(RESULTS / "craft.json")["stages"]["final"]
    game = load_game(results["game"], results["level"], **results["game_args"])
    played = replay(game, by_setting(read_episodes(RESULTS / "craft.jsonl.gz"))["final/team"])
    for episode in played:
        walls = private_texts(game, episode)
        assert all(turn.text.strip() == walls[turn.seat].strip() for turn in episode.turns if turn.seat)
    finished = sum(episode.scores[game.metric] == 1 for episode in played)
    assert f"The team finishes {finished} structures" in (ROOT / "docs" / "results.md").read_text()


def test_the_referees_accuracy_follows_from_the_labelled_messages():
    held_out = importlib.import_module("referees").figures()["held_out"]
    page = (ROOT / "docs" / "evaluate.md").read_text()
    assert show(held_out["wrong_moves"]) in page and show(held_out["clear_ones_read"]) in page


def test_the_shares_of_windows_with_a_joint_task_stand_in_the_results():
    page = (ROOT / "docs" / "results.md").read_text()
    shares = read_json(RESULTS / "alem-windows.json")
    assert show(shares["seen"]) in page and show(shares["split"]) in page


def test_the_speed_ups_and_ratios_stand_in_the_page_on_scale():
    stored = read_json(RESULTS / "speed.json")
    page = (ROOT / "docs" / "scale.md").read_text()
    cells = []
    for measure, form in (("speedup", ".1f"), ("pass_over_linears", ".2f")):
        for case, median in stored[measure].items():
            least, most = stored[f"{measure}_range"][case]
            cells.append(f"{median:{form}}× ({least:{form}} to {most:{form}})")
    assert len(cells) == 8 and all(cell in page for cell in cells)
