"""Several games in one run, and a warm start in stages."""

import re
from collections import Counter

import pytest
import torch

from collabenvs.maze import MapMaze, WalkMaze
from collabtrain import CollabConfig, UsageError, read_episodes
from collabtrain.cli import main
from collabtrain.models.chat import ChatEncoder
from collabtrain.rl.mix import read_mix, shares
from tests import tiny
from tests.toy import Chorus
from tests.training.test_runs import chorus, read, weights


def test_shares_follow_the_weights_even_below_one_task():
    draws = [shares(2, [1, 0.25, 2.75], offset / 80) for offset in range(80)]
    assert {sum(each) for each in draws} == {2}
    assert [sum(column) / 80 for column in zip(*draws, strict=True)] == [0.5, 0.125, 1.375]


@pytest.mark.parametrize("algo", ["grpo", "ppo"])
def test_one_adapter_trains_on_a_weighted_mix_with_scores_by_game(llama_folder, tmp_path, algo):
    flags = ["--mix", 'drills{"agents": 3}=2', "maze/local", "--tasks_per_step", "4", "--num_generations", "2"]
    flags += ["--log_completions", "--max_steps", "2", "--save_steps", "2", "--algo", algo]
    main(chorus(llama_folder, tmp_path, *flags))
    games = [episode.game for episode in read_episodes(tmp_path / "rollouts" / "step-1.jsonl")]
    assert [games.count(name) for name in ("tests.toy:Chorus", "drills", "maze")] == [2, 4, 2]
    logged = {key for entry in read(tmp_path / "checkpoint-2" / "trainer_state.json")["log_history"] for key in entry}
    for label in ("tests-toy-Chorus-only", "drills-short", "maze-local"):
        assert {f"{label}/reward", f"eval_{label}/team", f"eval_{label}/silent"} <= logged
    final = read(tmp_path / "summary.json")["mix"]["drills-short"]["stages"]["final"]
    assert (final["metric"], final["game_args"]["agents"]) == ("coordination", 3)
    assert "drills/short: coordination" in (tmp_path / "report.html").read_text()
    assert not torch.equal(weights(tmp_path / "checkpoint-2"), weights(tmp_path / "warm_start" / "adapter"))
    assert len(list(tmp_path.glob("checkpoint-2/critic*"))) == 3 * (algo == "ppo")


def test_another_games_seats_are_trained_too(local, tmp_path):
    """The maze's random play all ties, so any change comes from the four seats of the other game."""
    trainer = tiny.trainer(local, tmp_path, mix=["tests.toy:Chorus"], learning_rate=0.1, tasks_per_step=6)
    before = tiny.weights(trainer.model)
    trainer.train()
    assert not torch.equal(before, tiny.weights(trainer.model))


def test_bad_mixes_are_refused(tmp_path):
    for entry, named in [("maze=0", "weight above 0"), ("maze{size}", "SETTINGS"), ("drils", "Did you mean 'drills'")]:
        with pytest.raises(UsageError, match=named):
            read_mix(Chorus(), [entry])
    for settings, named in [({"roles": list("abab")}, "--roles"), ({"lead_in": "expert"}, "--lead_in none")]:
        with pytest.raises(UsageError, match=named):
            tiny.trainer(Chorus(), tmp_path, mix=["maze/map"], **settings)


def shown(tmp_path, game, count, **settings):
    encoder = ChatEncoder(tiny.tokenizer())
    args = CollabConfig(output_dir=str(tmp_path), warm_start_steps=1, warm_start_team_script="expert", **settings)
    return [encoder.decode(row.ids) for row in tiny.shown(game, args, count)]


def test_the_warm_start_shows_every_game(local, tmp_path):
    rows = shown(tmp_path, local, 12, mix=["drills=3"])
    assert (sum("Goal:" in row for row in rows), sum("Site:" in row for row in rows)) == (3, 9)


@pytest.mark.parametrize("stages", [[], ['{"weight": 2}', '{"game_args": [{"size": 5}, {}]}']])
def test_the_samples_of_a_start_stay_together(local, tmp_path, stages):
    lesson = {"warm_start_solo_script": "exploring", "warm_start_solo_share": 1, "warm_start_curriculum": stages}
    rows = shown(tmp_path, local, 14, lead_in="expert", warm_start_samples=5, **lesson)
    prompts = [row.rpartition("assistant")[0] for row in rows]
    assert len(rows) == 70
    assert prompts == [prompt for prompt in prompts[::5] for _ in range(5)]
    assert len(set(rows)) > len(set(prompts)) > 7


def test_a_curriculum_comes_in_order(tmp_path):
    stages = [
        '{"game_args": {"size": 4}, "solo_share": 1}',
        '{"weight": 2, "solo_share": 0, "seats": [1], "messages": 2}',
    ]
    rows = shown(tmp_path, MapMaze(), 9, warm_start_curriculum=stages, warm_start_hard_share=0)
    assert [len(row.partition("Your map:\n")[2].split()[0]) for row in rows] == [4] * 3 + [6] * 6
    assert all("Route: " in row.rpartition("assistant")[2] for row in rows[:3])
    assert all(row.count("Partner: My map") == row.count("assistant\n") == 1 for row in rows[3:])
    for stage, named in [
        ('{"seat": [0]}', "Did you mean 'seats'"),
        ('{"seats": [1], "messages": 1}', "no valid message"),
        ('{"game_args": []}', "an object, or a list of them"),
        ('{"game_args": [{}, 4]}', "an object, or a list of them"),
        ('{"game_args": [{}, {"sise": 4}]}', "Did you mean 'size'"),
        ('{"twins": "solo"}', "a list from"),
        ('{"twins": ["halves"]}', "solo_halves"),
        ('{"team_episodes": 0}', "at least 1"),
        ('{"solo_messages": 0}', "at least 1"),
    ]:
        with pytest.raises(UsageError, match=named):
            shown(tmp_path, MapMaze(), 4, warm_start_curriculum=[stage])


def test_a_stage_shuffles_its_mazes_and_its_twins(tmp_path):
    stage = '{"game_args": [{"size": 4}, {}], "solo_share": 1, "twins": ["solo", "solo_halves"]}'
    rows = shown(tmp_path, MapMaze(), 12, warm_start_curriculum=[stage])
    kinds = [(len(re.search(r"(?m)^@[.#?]+$", row)[0]), "Two maps" in row) for row in rows]
    assert Counter(kinds) == {(size, halves): 3 for size in (4, 6) for halves in (False, True)}
    assert kinds != sorted(kinds)


def test_a_stage_may_show_only_a_few_team_episodes(tmp_path):
    stage = '{"solo_share": 0.25, "team_episodes": 2}'
    rows = shown(tmp_path, MapMaze(), 16, warm_start_curriculum=[stage], warm_start_hard_share=0)
    team = Counter(row for row in rows if "Partner:" in row)
    assert list(team.values()) == [3] * 4  # two seats of two episodes
    assert len(set(rows) - set(team)) == 4


def test_a_stage_may_show_only_the_first_messages_of_solo_play(tmp_path):
    def asked_on(stage):
        rows = shown(tmp_path, WalkMaze(), 4, warm_start_curriculum=[stage], warm_start_solo_share=1.0)
        return {row.count("Go on.") for row in rows}

    assert asked_on('{"solo_messages": 3}') == {2}
    assert min(asked_on('{"messages": 3}')) >= 8
