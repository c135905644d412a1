import pytest

from collabenvs.maze import MapMaze, WalkMaze
from collabenvs.maze.dialogue import move_line
from collabenvs.maze.frames import true_move
from collabenvs.maze.rules import DOWN, RIGHT, STOP
from collabenvs.maze.sweep import sweeping
from collabtrain import publish, write_report
from collabtrain.cli import main
from collabtrain.records.files import read_json
from collabtrain.testing import check_game
from tests.toy import Says, play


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


def test_the_key_plans_aloud_and_then_names_its_cell():
    grid = ("@..", ".#.", ".#*")
    assert sweeping(grid, (0, 0), first=True).splitlines() == [
        "Reach:",
        " a b c",
        " d # f",
        " g # i",
        "Back: i f c b a",
        "Plan: a right b right c down f down i",
        "At a",
        "Move right",
    ]
    assert sweeping(grid, (0, 2), first=False) == "At c\nMove down"


def test_the_key_goes_on_where_down_and_right_do_not_lead():
    grid = ("@..", "##.", "*..")
    assert "Plan: a right b right c down f down i\n" in sweeping(grid, (0, 0), first=True)
    assert sweeping(grid, (2, 2), first=False) == "Move left"


def test_a_run_whose_script_and_reward_are_gone_goes_on_and_is_published(llama_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    flags = "--preset smoke --level walk --warm_start_steps 1 --warm_start_batch_size 2 --max_steps 1 --hard_share 0"
    flags += " --warm_start_solo_script worked --warm_start_team_script worked --warm_start_samples 1"
    flags += " --tasks_per_step 1 --num_generations 2 --validation_episodes 1 --test_episodes 1 --threads 1"
    flags += ' --game_args {"size":4,"patience":3} --output_dir run --max_completion_length 8'
    flags += f" --reward_funcs {__name__}:no_pay_for_turning_back --reward_weights 2"
    with monkeypatch.context() as patch:
        patch.setitem(WalkMaze.scripts, "worked", WalkMaze.scripts["expert"])
        main(["train", "maze", *flags.split(), "--model_name_or_path", llama_folder])
    job = tmp_path / "run" / "job.json"
    assert read_json(job)["reward_funcs"] == ["no_pay_for_turning_back"]  # a user's own copy is kept
    job.write_text(job.read_text().replace(__name__, "collabenvs.maze.rewards"))
    write_report(["run"], "page.html")
    publish("run", "user/name", base_model="some/base", dry_run="out")
    assert "worked" in (tmp_path / "page.html").read_text()
    assert "worked" in (tmp_path / "out" / "README.md").read_text()

    main(["train", "maze", "--output_dir", "run", "--resume_from_checkpoint", "auto", "--max_steps", "2"])
    assert (tmp_path / "run" / "checkpoint-2").exists()
    assert "no_pay_for_turning_back, which is gone" in capsys.readouterr().out


def no_pay_for_turning_back(completions, **unused):
    return [0.0] * len(completions)
