import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from collabenvs.maze import LocalMaze, MapMaze
from collabenvs.maze.local_scripts import Sight
from collabenvs.maze.rules import BACK, DOWN, LEFT, OPEN, RIGHT, STOP, UP, WALL, Task
from collabtrain import UsageError, load_game
from collabtrain.cli import main
from collabtrain.games.tasks import draw_tasks
from collabtrain.testing import check_game
from tests.toy import mean_score, play

PUBLISHED = Path(__file__).parents[3] / "shared" / "data" / "maze_games.jsonl"


@pytest.mark.parametrize("level", ["local", "map", "paper"])
def test_every_level_conforms(level):
    check_game(load_game("maze", level))


def test_mazes_follow_the_papers_procedure():
    env = MapMaze().env
    tasks = draw_tasks(env, "train", 0, 2000)
    lengths = [world.state.distance[0, 0] for world in env.simulator.reset(tasks)]
    assert np.mean(lengths) == pytest.approx(9.7, abs=0.2)
    assert {tuple(task.goal) for task in tasks} == {(4, 5), (5, 4), (5, 5)}
    assert {tuple(task.start) for task in tasks} == {(0, 0)}
    assert {task.walls.sum() for task in tasks} == {10}
    assert {((task.owner == 0).sum(), (task.owner == 1).sum()) for task in tasks} == {(17, 17)}


def test_distances_agree_with_scipy():
    env = LocalMaze(size=8, wall_density=0.4, min_path=5, max_path=9).env
    cells = np.argwhere(np.ones((8, 8)))
    adjacent = np.abs(cells[:, None] - cells[None]).sum(-1) == 1
    for world in env.simulator.reset(draw_tasks(env, "train", 0, 20)):
        task, free = world.state.task, ~world.state.task.walls.ravel()
        expected = shortest_path(adjacent & free & free[:, None], indices=task.goal[0] * 8 + task.goal[1])
        assert np.array_equal(np.minimum(expected, 10_000), world.state.distance.ravel())
        assert 5 <= world.state.distance[tuple(task.start)] <= 9


@pytest.mark.parametrize(
    ("actions", "rewards", "ending", "outcome"),
    [
        ([DOWN, RIGHT, RIGHT], [1, 1, 1], "goal", 1),
        ([DOWN, UP, STOP], [1, 0, -0.5], "stopped", 0),
        ([DOWN, LEFT, RIGHT], [1, -1, 0], "wall", 1 / 3),
        ([RIGHT], [-1], "wall", 0),
        ([DOWN, UP] * 3, [1, 0] * 3, "move limit", 0),
    ],
)
def test_stepping(actions, rewards, ending, outcome):
    env = LocalMaze(size=3).env
    walls = np.array([[0, 1, 0], [0, 0, 0], [0, 0, 0]], bool)
    (world,) = env.simulator.reset([Task(walls, np.array([0, 0]), np.array([1, 2]), np.zeros((3, 3), int))])
    for action, expected in zip(actions, rewards, strict=True):
        ((world, reward),) = env.simulator.step([world], [action])
        assert reward == expected
    assert (world.ending, world.scores["weighted_outcome"]) == (ending, pytest.approx(outcome))


def test_exploring_tries_every_way_but_a_wall():
    rng = random.Random(0)
    sight = Sight(towards=(UP, LEFT), cells=(WALL, BACK, OPEN, OPEN))
    said = Counter(LocalMaze.scripts["exploring"](sight, 0, (), rng) for _ in range(5000))
    assert said == pytest.approx({"Move left": 4000, "Move right": 800, "Move down": 200}, rel=0.2)


def test_the_scripts_span_the_map_level():
    game = MapMaze()
    assert mean_score(play(game, ["expert"] * 2, 100)) == 1
    assert mean_score(play(game.alone("solo_halves"), ["expert"], 100)) == 1
    assert 0.55 < mean_score(play(game, ["silent"] * 2, 300)) < 0.72


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"size": 2}, "size"),
        ({"size": 10**9}, "size"),
        ({"size": "6"}, "size"),
        ({"wall_density": 1.5}, "wall_density"),
        ({"min_path": 11}, "min_path"),
        ({"min_path": 5, "max_path": 4}, "max_path"),
        ({"sise": 6}, "Did you mean 'size'"),
        ({"prompts": {"team": "$nothing"}}, r"\$nothing"),
        ({"prompts": {"teem": ""}}, "Did you mean 'team'"),
    ],
)
def test_impossible_settings_are_refused(settings, named):
    with pytest.raises(UsageError, match=named):
        load_game("maze", "map", **settings)


def test_too_few_distinct_mazes_are_refused():
    with pytest.raises(UsageError, match="could be generated"):
        draw_tasks(MapMaze(size=3, wall_density=0).env, "test", 0, 5)


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published games are not part of this repository")
def test_published_games_score_as_played(capsys):
    main(["score", "maze", str(PUBLISHED)])
    expected = [json.loads(line)["expected"] for line in PUBLISHED.read_text().splitlines()]
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == expected


@pytest.mark.parametrize(
    ("route", "success", "outcome"),
    [
        ([], False, 0),
        ([[1, 1], [1, 1], [1, 2]], True, 1),
        ([[0, 1], [1, 1], [1, 2], [0, 2]], False, 1),  # on into a wall
        ([[1, 1], [1, 2], [1, 1]], False, 0.5),
        ([[1, 2]], False, 0),  # a jump
        ([[0, 0], [-1, 0]], False, -0.5),
    ],
)
def test_recorded_routes(route, success, outcome):
    scores = MapMaze.score_record({"maze": [".@#", "..*"], "route": route})
    assert scores == {"success": success, "weighted_outcome": outcome}
