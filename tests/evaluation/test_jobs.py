"""What an evaluation draws, and what it leaves in its folder."""

import json
from dataclasses import dataclass

import pytest

from collabenvs.maze.paper import PaperMaze
from collabtrain import UsageError, evaluate, evaluate_checkpoints, read_episodes, regrade, write_report
from collabtrain.cli import main
from collabtrain.games.tasks import draw_tasks, task_to_json
from collabtrain.players import Failure, Scripted
from tests.toy import Chorus, Says, Tally


def files(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def test_python_writes_the_files_of_the_command_even_for_a_game_without_a_name(tmp_path):
    class Unlisted(Chorus):
        name = "unlisted"

    main(["eval", "scripted:expert", "--game", Chorus.name, "--episodes", "2", "--output_dir", str(tmp_path / "cli")])
    evaluate(Unlisted(), "scripted:expert", episodes=2, output_dir=tmp_path / "python")
    assert files(tmp_path / "python") == files(tmp_path / "cli") >= {"report.html"}
    assert 'id="viewer"' in (tmp_path / "python" / "report.html").read_text()
    write_report([tmp_path / "python"], tmp_path / "later.html")
    assert "The episodes of unlisted are not shown" in (tmp_path / "later.html").read_text()

    evaluate(Unlisted(), "scripted:expert", episodes=2, output_dir=tmp_path / "bare", report=False)
    assert files(tmp_path / "bare") == files(tmp_path / "cli") - {"report.html"}

    (tmp_path / "run" / "checkpoint-1").mkdir(parents=True)
    evaluate_checkpoints(Unlisted(), tmp_path / "run", tmp_path / "curve", lambda path: Scripted("expert"), episodes=2)
    assert files(tmp_path / "curve") == {"job.json", "curve.json", "curve.png", "report.html", "step-1"}


def test_regrading_takes_a_game_without_a_name_and_keeps_what_was_lost(tmp_path):
    class Unlisted(PaperMaze):
        name = "unlisted"

    def expert_team(request):
        return Failure("endpoint", lost=True) if request.game.twin else Scripted("expert").reply([request])[0]

    first, again = tmp_path / "first", tmp_path / "again"
    evaluate(Unlisted(), Says(expert_team), grader="scripted:expert", episodes=2, output_dir=first, report=False)
    with pytest.raises(UsageError, match="game=GAME"):
        regrade(first, "scripted:expert", again)
    with pytest.raises(UsageError, match="was played in"):
        regrade(first, "scripted:expert", again, game=Unlisted(size=5))
    results = regrade(first, "scripted:expert", again, game=Unlisted())
    assert results["scores"]["team"]["mean"] == 1 and results["details"]["solo"]["lost"] == 2
    assert 'id="viewer"' in (again / "report.html").read_text()


def test_an_evaluation_is_repeated_with_fewer_settings_and_loses_nothing(tmp_path):
    player = Says(lambda request: "e")
    options = {"episodes": 2, "output_dir": tmp_path, "report": False}
    more = evaluate(Chorus(), player, settings=["muted", "swapped"], **options)
    asked = len(player.requests)
    assert set(evaluate(Chorus(), player, **options)["scores"]) == {"solo", "team", "silent"}
    assert evaluate(Chorus(), player, settings=["muted", "swapped"], **options)["scores"] == more["scores"]
    assert len(player.requests) == asked


@dataclass(frozen=True)
class Benchmark(Tally):
    count: int

    @property
    def official_tasks(self):
        return draw_tasks(Tally(), "test", 0, self.count)


@dataclass(frozen=True)
class Official(Chorus):
    count: int = 3

    @property
    def env(self):
        return Benchmark(self.count)


@pytest.mark.parametrize(("episodes", "shown"), [(2, [1, 2]), (3, [1, 2, 0])])
def test_a_swapped_seat_sees_the_next_task_or_else_the_first(tmp_path, episodes, shown):
    evaluate(Official(), "scripted:expert", episodes=episodes, settings=["swapped"], output_dir=tmp_path, report=False)
    swapped = [episode for episode in read_episodes(tmp_path / "episodes.jsonl") if episode.setting == "swapped_0"]
    tasks = [task_to_json(task) for task in Official().env.official_tasks]
    assert [tasks.index(json.loads(episode.swapped_task)) for episode in swapped] == shown


def test_a_game_with_exactly_as_many_tasks_as_asked():
    assert evaluate(Official(), "scripted:expert", episodes=3)["details"]["team"]["scored"] == 3
    with pytest.raises(UsageError, match="only 3"):
        evaluate(Official(), "scripted:expert", episodes=4, settings=["swapped"])
    with pytest.raises(UsageError, match="needs 2 tasks"):
        evaluate(Official(count=1), "scripted:expert", episodes=1, settings=["swapped"])
