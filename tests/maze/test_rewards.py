import json
from types import SimpleNamespace

import pytest

from collabenvs.maze.rewards import FIRST_STEP, no_pay_for_turning_back
from collabtrain import CollabTrainer, load_game, load_settings
from tests import tiny
from tests.toy import Chorus, play

OURS = "collabenvs.maze.rewards:no_pay_for_turning_back"


def paid(episodes, step=FIRST_STEP):
    return no_pay_for_turning_back([None] * len(episodes), episodes, SimpleNamespace(global_step=step))


def test_a_move_onto_the_cell_just_left_earns_nothing_late_in_training():
    episodes = play(load_game("maze"), ["expert"] * 2, 40)
    expected = []
    for episode in episodes:
        cells = [tuple(moment.world.state.position) for moment in episode.decisions()]
        returns = zip(cells, cells[2:], episode.rewards[1:], strict=False)
        expected.append(-sum(reward for left, reached, reward in returns if left == reached))
    assert paid(episodes) == expected and min(expected) < 0 == max(expected)
    assert not any(paid(episodes, FIRST_STEP - 1))


def test_other_games_of_a_mix_are_left_alone():
    maps = play(load_game("maze", "map"), ["random"] * 2, 20)
    assert any(episode.actions[:2] in ((0, 1), (1, 0), (2, 3), (3, 2)) for episode in maps)
    assert not any(paid([*maps, *play(Chorus(), ["expert"] * 4)]))


@pytest.mark.parametrize(
    ("given", "rewards"),
    [
        ({}, [OURS]),
        ({"credit": "Message", "level": "local", "lead_in": "self"}, [OURS]),
        ({"reward_funcs": ["mine:brevity"], "reward_weights": [0.1]}, ["mine:brevity"]),
        ({"reward_funcs": []}, []),
        ({"reward_weights": [0.1]}, []),
        ({"credit": "episode"}, []),
        ({"level": "map"}, []),
        ({"algo": "ppo"}, []),
    ],
)
def test_the_presets_reward_gives_way_where_it_does_not_fit(given, rewards):
    assert load_settings("maze", "cpu", threads=1, **given)[1].reward_funcs == rewards


@pytest.mark.parametrize(
    ("recorded", "rewards"), [([], []), (["brevity"], []), (["no_pay_for_turning_back", "brevity"], [OURS])]
)
def test_a_run_resumes_with_the_presets_reward_only_if_it_began_with_it(tmp_path, recorded, rewards):
    settings = {"credit": "message", "num_iterations": 1}
    job = {"format": 1, "level": "local", "model": "base", "settings": settings, "reward_funcs": recorded}
    (tmp_path / "job.json").write_text(json.dumps(job))
    _, job = load_settings("maze", "cpu", threads=1, output_dir=tmp_path, resume_from_checkpoint="auto")
    assert job.reward_funcs == rewards


def test_the_preset_trains_with_its_reward_for_some_of_its_steps(tmp_path):
    small = {"tasks_per_step": 2, "num_generations": 2, "max_completion_length": 2}
    args, job = load_settings("maze", "cpu", output_dir=tmp_path, threads=1, **small)
    assert 0 < FIRST_STEP < args.max_steps
    parts = {"processing_class": tiny.tokenizer(), "reward_funcs": job.reward_funcs}
    trainer = CollabTrainer(tiny.adapted(), load_game("maze"), args, **parts)
    trainer.state.global_step = FIRST_STEP
    trainer.collect(FIRST_STEP)
    assert "rewards/no_pay_for_turning_back/mean" in trainer._metrics["train"]
