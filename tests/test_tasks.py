import os
import subprocess
from pathlib import Path

import jax
import pytest

from collabenvs.maze import MapMaze
from collabtrain.games.tasks import SPLITS, draw_tasks, task_from_json, task_id, task_to_json

# A hash of the first 50 test tasks of two levels, views included. It runs under both JAX versions.
FINGERPRINT = """
import hashlib
from collabenvs.maze import LocalMaze, MapMaze
from collabtrain.games.tasks import draw_tasks, task_id, task_to_json
tasks = [(task_id(game.env, task), task_to_json(task)) for game in (LocalMaze(), MapMaze())
         for task in draw_tasks(game.env, "test", 0, 50)]
print(hashlib.sha256(repr(tasks).encode()).hexdigest()[:16])
"""
EXPECTED = "7aa25f5e9cb61779"


@pytest.mark.parametrize("partitionable", [True, False])
def test_a_seed_gives_the_pinned_tasks(partitionable, capsys):
    with jax.threefry_partitionable(partitionable):
        exec(FINGERPRINT, {})
    assert capsys.readouterr().out.strip() == EXPECTED


@pytest.mark.slow
def test_the_oldest_jax_gives_the_same_tasks():
    root = Path(__file__).parents[1]
    code = "import jax; print(jax.__version__)" + FINGERPRINT
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(root), str(root / "envs")])}
    output = subprocess.check_output([root / ".venv-alem/bin/python", "-c", code], env=environment, text=True)
    assert output.split() == ["0.4.38", EXPECTED]


def test_splits_never_share_a_maze_even_where_mazes_repeat():
    env = MapMaze(size=4, wall_density=0.2).env  # few enough mazes that seeds draw the same ones
    drawn = {
        split: [task.walls.tobytes() for seed in range(8) for task in draw_tasks(env, split, seed, 10)]
        for split in SPLITS
    }
    assert len(set(drawn["test"])) < len(drawn["test"])
    assert len(set().union(*drawn.values())) == sum(len(set(mazes)) for mazes in drawn.values())


def test_more_tasks_extend_fewer_and_survive_json(local):
    few, more = (draw_tasks(local.env, "test", 3, count) for count in (5, 20))
    assert list(map(task_to_json, few)) == list(map(task_to_json, more[:5]))
    assert task_id(local.env, task_from_json(local.env, task_to_json(few[0]))) == task_id(local.env, few[0])
