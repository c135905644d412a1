import re

import numpy as np
import pytest

from collabenvs.maze import MapMaze, WalkMaze
from collabenvs.maze.dialogue import Maps, move_line
from collabenvs.maze.frames import true_move
from collabenvs.maze.rules import DOWN, LEFT, RIGHT, STOP, UP
from collabenvs.maze.searching import searching
from collabtrain import Message, publish, write_report
from collabtrain.cli import main
from collabtrain.testing import check_game
from tests.toy import Says, mean_score, play


def test_it_is_a_sound_game():
    check_game(WalkMaze(anywhere=True, size=4), episodes=8)


def test_a_team_plays_exactly_the_map_level():
    def heard(game):
        player = Says(lambda request: move_line((DOWN, RIGHT)[request.turn // 2 % 2]))
        episodes = play(game, [player] * 2, count=8)
        return [request.chat for request in player.requests], episodes

    (chats, walked), (map_chats, mapped) = heard(WalkMaze()), heard(MapMaze())
    assert chats == map_chats
    assert [(each.task_id, each.actions, each.scores) for each in walked] == [
        (each.task_id, each.actions, each.scores) for each in mapped
    ]


def test_a_solo_twin_moves_once_a_message_and_hears_no_partner():
    player = Says(lambda request: ["Let me think.", "Move down", "Move right", "Hm.", "Hm."][request.turn])
    (episode,) = play(WalkMaze(wall_density=0, patience=2).alone(), [player])
    assert episode.actions == (DOWN, RIGHT, STOP)
    assert [message["content"] for message in player.requests[-1].chat[3::2]] == ["Go on."] * 4


@pytest.mark.parametrize(("twin", "changes"), [("", False), ("solo", False), ("solo_halves", True)])
def test_fog_leaves_the_twin_with_both_halves_only_the_first(twin, changes):
    def opening(game):
        player = Says(lambda request: "Hm.")
        play(game, [player] * game.seats, turns=1)
        return player.requests[0].chat[-1]["content"]

    foggy = opening(WalkMaze(fog=True).alone(twin))
    assert foggy == opening(WalkMaze() if changes else WalkMaze().alone(twin))


def test_a_solo_twin_names_moves_in_its_own_frame():
    for episode in play(WalkMaze(frames=True).alone(), [Says(lambda request: "Move down")], count=8, turns=1):
        assert episode.actions == (true_move(DOWN, episode.task["frames"][0]),)


@pytest.mark.parametrize("twin", ["", "solo", "solo_halves"])
@pytest.mark.parametrize("settings", [{"anywhere": True, "size": 4}, {"frames": True}])
def test_searching_reaches_the_goal_in_every_direction(settings, twin):
    game = WalkMaze(**settings).alone(twin)
    episodes = play(game, ["searching"] * game.seats, count=30)
    assert mean_score(episodes, "success") == 1
    assert all(turn.valid for episode in episodes for turn in episode.turns)
    if "anywhere" in settings:
        assert {action for episode in episodes for action in episode.actions} == {UP, DOWN, LEFT, RIGHT}


def test_searching_backs_out_of_a_dead_end():
    maps = Maps((("@..", ".#.", ".#*"),), alone=True)
    survey = searching(maps, 0, [], None)
    assert [*survey.splitlines(), *searching(maps, 0, [Message(0, survey)], None).splitlines()] == [
        "Map:",
        "A @ a0 .1 .2",
        "B .0 # b1 .2",
        "C .0 # c1 * c2",
        "Search: c2 from a0 down b0 down c0 right c1 no back b0 right b1 no back a0 right a1 down b1 no right a2 "
        "down b2 down c2",
        "Plan: a0 right a1 right a2 down b2 down c2",
        "At a0. Move right",
    ]


def test_a_team_of_searchers_says_only_what_it_sees_and_needs_both_halves():
    game = WalkMaze()
    for episode in play(game, ["searching"] * 2, count=8):
        surveys = [Message(turn.seat, turn.text) for turn in episode.turns[:2]]
        facts = [game.facts(episode.world.state, survey) for survey in surveys]
        assert all(map(all, facts)) and sum(map(len, facts)) == 6 * 6 - 2
        assert min(map(len, facts)) > 0


@pytest.mark.parametrize("twin", ["", "solo", "solo_halves"])
def test_surveys_name_the_walls_the_start_and_the_goal_and_nothing_else(twin):
    game = WalkMaze(anywhere=True, size=5).alone(twin)
    first_rows = set()
    for episode in play(game, ["searching"] * game.seats, count=30):
        surveys = "\n".join(turn.text for turn in episode.turns if turn.text.startswith("Map:"))
        first_rows.add(first_row := surveys.splitlines()[1][0])
        shift = "ABCD".index(first_row)
        named = {
            ("abcdefgh".index(row) - shift, int(column) - shift) for row, column in re.findall(r"# (.)(.)", surveys)
        }
        assert named == set(map(tuple, np.argwhere(episode.task["walls"]).tolist()))
        assert not re.search(r"(?<![#@*]) [a-h]\d", surveys)
    assert first_rows == ({"A", "D"} if twin == "solo" else {"A"})


def test_a_run_whose_script_is_gone_opens_and_is_published(llama_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    flags = "--preset smoke --level walk --warm_start_steps 1 --warm_start_batch_size 2 --max_steps 1 --hard_share 0"
    flags += " --warm_start_solo_script orienting --warm_start_team_script orienting --warm_start_samples 1"
    flags += " --tasks_per_step 1 --num_generations 2 --validation_episodes 1 --test_episodes 1 --threads 1"
    flags += ' --game_args {"size":4,"patience":3} --output_dir run'
    with monkeypatch.context() as patch:
        patch.setitem(WalkMaze.scripts, "orienting", searching)
        main(["train", "maze", *flags.split(), "--model_name_or_path", llama_folder])
    write_report(["run"], "page.html")
    publish("run", "user/name", base_model="some/base", dry_run="out")
    assert "orienting" in (tmp_path / "page.html").read_text()
    assert "orienting" in (tmp_path / "out" / "README.md").read_text()
