"""A game without scripts: its floor, its controls, and training on it."""

import json
from dataclasses import dataclass

import pytest

from collabenvs.ask import LEVELS
from collabenvs.maze import PaperMaze
from collabtrain import CollabConfig, Game, UsageError, aggregate, compare, evaluate, load_settings, regrade
from collabtrain.cli import main
from collabtrain.players import Scripted
from collabtrain.players.withheld import WITHHELD
from collabtrain.report import tables
from collabtrain.rl.mix import read_mix
from collabtrain.testing import check_game
from collabtrain.training.job_checks import check_job
from tests.toy import Chorus, Says

Ask = LEVELS[0]


@dataclass(frozen=True)
class BareAsk(Ask):
    scripts = {}
    assent = Game.assent


@dataclass(frozen=True)
class AskWithExpert(BareAsk):
    scripts = {"expert": Ask.scripts["expert"]}


@dataclass(frozen=True)
class BareChorus(Chorus):
    scripts = {}
    assent = Game.assent


@dataclass(frozen=True)
class ChorusWithExpert(BareChorus):
    scripts = {"expert": Chorus.scripts["expert"]}


def test_the_floor_is_the_team_with_every_message_withheld(tmp_path):
    options = {"episodes": 40, "settings": ["muted"], "output_dir": tmp_path}
    results = evaluate(AskWithExpert(), "scripted:expert", **options)
    scores = {name: score["mean"] for name, score in results["scores"].items()}
    assert scores["solo"] == scores["team"] == 1 and max(scores["silent"], scores["muted_0"], scores["muted_1"]) < 0.5
    assert results["floor"] == "no-talk floor" and results["settings"]["silent"] == results["settings"]["team"]
    assert "silent (no-talk floor)" in [row[0] for row in tables.settings(results).rows]
    page = (tmp_path / "report.html").read_text()
    assert "every message withheld" in page and "silent floor" not in page


def test_a_seat_still_reads_its_own_words_and_those_of_seats_that_are_not_muted():
    player = Says(lambda request: f"from {request.seat}")
    evaluate(BareChorus(), player, episodes=1, settings=["muted"])
    heard = [[message.text for message in asked.dialogue] for asked in player.requests if asked.seat == 1]
    assert ["from 0", "from 1", "from 2", "from 3"] in heard
    assert [WITHHELD, "from 1", WITHHELD, WITHHELD] in heard
    assert ["from 0", "from 1", WITHHELD, "from 3"] in heard
    assert all(texts[1] == "from 1" for texts in heard if texts)


def test_a_comparison_names_both_floors(tmp_path, monkeypatch):
    evaluate(Chorus(), "scripted:expert", episodes=3, output_dir=tmp_path / "script", report=False)
    monkeypatch.setattr(Chorus, "scripts", ChorusWithExpert.scripts)
    evaluate(Chorus(), "scripted:expert", episodes=3, output_dir=tmp_path / "none", report=False)
    table = tables.comparison(compare(tmp_path / "script", tmp_path / "none"))
    assert table.rows[-1][0] == "silent (silent floor and no-talk floor)"


def test_the_grader_reads_a_withheld_floor_too(tmp_path, monkeypatch):
    monkeypatch.setattr(PaperMaze, "scripts", {"expert": PaperMaze.scripts["expert"]})
    expert = Scripted("expert")
    grader = Says(lambda request: expert.reply([request])[0])
    evaluate(PaperMaze(), expert, grader=expert, episodes=1, output_dir=tmp_path, report=False)
    assert regrade(tmp_path, grader)["details"]["silent"]["players"][-1] == "says"
    assert all(message.text != WITHHELD for request in grader.requests for message in request.dialogue)


def test_check_game_takes_the_scripts_that_there_are():
    check_game(BareAsk(), episodes=8)
    check_game(AskWithExpert(), episodes=8)
    with pytest.raises(AssertionError, match="messages withheld scores as much as expert"):
        check_game(ChorusWithExpert(), episodes=8)


def test_a_script_that_is_missing_cannot_play():
    with pytest.raises(UsageError, match="has no scripts, so scripted:expert cannot play"):
        evaluate(BareAsk(), "scripted:expert")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"warm_start_steps": 5}, "solo play needs the script 'expert'.*has no scripts. Set --warm_start_steps to 0"),
        ({"hard_share": 0.5}, "--hard_share needs the script 'expert'"),
        ({"lead_in": "expert"}, "--lead_in needs the script 'expert'"),
    ],
)
def test_what_needs_a_script_says_so_before_a_model_is_loaded(tmp_path, settings, problem):
    with pytest.raises(UsageError, match=problem):
        check_job(read_mix(BareChorus(), []), CollabConfig(str(tmp_path), **settings))


def test_the_defaults_give_way(tmp_path):
    check_job(read_mix(BareChorus(), []), CollabConfig(str(tmp_path)))
    bare, _ = load_settings(f"{__name__}:BareChorus", "cpu", threads=1)
    assert (bare.warm_start_steps, bare.hard_share) == (0, 0)
    expert, _ = load_settings(f"{__name__}:ChorusWithExpert", "cpu", threads=1)
    assert expert.warm_start_steps > 0 and expert.warm_start_team_script == "expert"
    check_job(read_mix(ChorusWithExpert(), []), expert)


def test_a_run_measures_the_floor_at_every_stage(llama_folder, tmp_path, capsys):
    flags = ["--preset", "smoke", "--model_name_or_path", llama_folder, "--threads", "1", "--output_dir", str(tmp_path)]
    main(["train", f"{__name__}:BareChorus", *flags])
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["gap_origin"] == "pretrained" and all(point["silent"] for point in summary["curve"])
    assert [results["settings"]["silent"][0] for results in summary["stages"].values()] == ["base", "final"]
    assert "no-talk floor" in capsys.readouterr().out
    assert "final/silent (no-talk floor)" in [row[0] for row in tables.seeds(aggregate([tmp_path])).rows]
