"""Games that fail, scores that cannot be trusted, and prompts that do not fit."""

import importlib
import json
import math
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from collabtrain import UsageError, evaluate, load_game, read_episodes
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Failure
from collabtrain.players.local import LocalModel
from collabtrain.report import notes
from collabtrain.rollout import begin, metric_needs_words
from docs.tutorial.parcel import Parcel
from tests import tiny
from tests.test_python_games import courier
from tests.toy import Says

PARCEL = (Path(__file__).parents[2] / "docs/tutorial/parcel.py").read_text()


def test_an_edited_game_is_refused_its_old_folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def play(source):
        (tmp_path / "edited.py").write_text(source)
        importlib.invalidate_caches()
        sys.modules.pop("edited", None)
        player = Says(courier)
        evaluate(load_game("edited:Parcel"), player, episodes=2, output_dir=tmp_path / "out", report=False)
        return len(player.requests)

    assert play(PARCEL) and not play(PARCEL)
    with pytest.raises(UsageError, match="the source of its game has been edited"):
        play(PARCEL.replace("delivered_to ==", "delivered_to !="))
    job = json.loads((tmp_path / "out/job.json").read_text())
    del job["game_digest"]  # as older releases wrote it
    (tmp_path / "out/job.json").write_text(json.dumps(job))
    assert not play(PARCEL)


@pytest.mark.parametrize("method", ["referee", "step", "score", "extra_scores", "prompt", "view", "facts", "diagnose"])
def test_a_task_that_raises_is_named_and_the_others_are_kept(method, tmp_path):
    start = begin(Parcel(), draw_tasks(Parcel().env, "test", 0, 5))[2]
    broken = [True]
    signs = [start.world.observations[1], str(start.world.state.houses)]

    def faulty(self, *arguments):
        begun = method != "score" or arguments[0].delivered_to
        if broken and begun and any(sign in str(arguments[0]) for sign in signs):
            raise KeyError("lost")
        return getattr(Parcel, method)(self, *arguments)

    game, player = type("Faulty", (Parcel,), {method: faulty})(), Says(courier)
    named = rf"task {start.task_id} .*{start.task['seed']}.*KeyError: 'lost' .*test_faults.py, line \d+, in faulty"
    with pytest.raises(UsageError, match=named):
        evaluate(game, player, episodes=5, output_dir=tmp_path, report=False)
    kept = read_episodes(tmp_path / "episodes.jsonl")
    assert [episode.scores for episode in kept] == [{"score": 1.0}] * 4
    broken.clear()
    player.requests.clear()
    assert evaluate(game, player, episodes=5, output_dir=tmp_path, report=False)["details"]["solo"]["scored"] == 5
    assert sum(bool(request.game.twin) for request in player.requests) == 1


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"score": lambda self, state: 1.5}, "score is 1.5, outside its score_range of 0 to 1"),
        ({"score": lambda self, state: -1, "score_range": (0, 10)}, "-1, outside its score_range of 0 to 10"),
        ({"extra_scores": lambda *_: {"score": 2}}, "outside its score_range"),
        ({"extra_scores": lambda *_: {"style": math.nan}}, "'style' must be a finite number, not nan"),
        ({"extra_scores": lambda *_: {"style": "1"}}, "'style' must be a finite number"),
        ({"score": lambda self, state: math.inf}, "must be a finite number"),
        ({"setup": lambda self, rng: 1 / 0}, r"the task with the seed \d+: ZeroDivisionError"),
    ],
)
def test_a_score_that_cannot_be_is_refused(members, message):
    with pytest.raises(UsageError, match=message):
        evaluate(type("Faulty", (Parcel,), members)(), Says(courier), episodes=2)


def test_the_mazes_range_holds_its_worst_walk():
    assert load_game("maze", "local").score_range == (-2.5, 1.0)
    for level in ("local", "map", "walk", "paper"):
        game = load_game("maze", level)
        for start in begin(game, draw_tasks(game.env, "train", 0, 64)):
            distance, walls = np.asarray(start.world.state.distance), np.asarray(start.world.state.task.walls)
            whole = distance[tuple(start.world.state.position)]
            farthest = min(distance[~walls & (distance < distance.size)].max(), whole + game.env.max_moves)
            assert game.score_range[0] <= (whole - farthest) / whole


def test_a_metric_from_words_is_told_from_one_of_the_rules():
    for members, expected in (({}, False), ({"extra_scores": lambda *_: {"score": 1}}, True)):
        game = type("Worded", (Parcel,), members)()
        assert metric_needs_words(game, begin(game, [game.task_of(0)])[0]) == expected


@pytest.mark.parametrize(("setting", "figure"), [("solo", "gap"), ("team", "lead")])
def test_a_prompt_that_does_not_fit_is_no_failure(setting, figure):
    def reply(request):
        too_long = request.game.twin if setting == "solo" else request.seat == 1
        return Failure("truncated") if too_long else courier(request)

    results = evaluate(Parcel(), Says(reply), episodes=4)
    details = results["details"][setting]
    assert results["scores"][setting] is results["gap"] is results[figure] is None
    assert (details["overflowed"], details["failures"]["wrong"]) == (4, 0)
    lines = notes.evaluation_notes(results)
    assert "Gap (solo - team): not measured" in lines and notes.OVERFLOWED in lines
    assert not any("to an endpoint" in line for line in lines)


def test_an_overflow_that_an_older_release_scored_is_played_again(tmp_path):
    player = Says(lambda request: Failure("truncated") if request.game.twin else courier(request))
    evaluate(Parcel(), player, episodes=2, output_dir=tmp_path, report=False)
    stored = tmp_path / "episodes.jsonl"
    stored.write_text(stored.read_text().replace('"scores":{}', '"scores":{"score":0.0}'))
    assert evaluate(Parcel(), player, episodes=2, output_dir=tmp_path, report=False)["gap"] is None


def test_a_withheld_setting_is_asked_for():
    with pytest.raises(UsageError, match="withheld .* Give it with --dataset_name"):
        load_game("dataset", dataset_name="withheld")


def test_talk_that_fills_the_context_is_scored_as_cut_off():
    player = Says(lambda request: Failure("truncated") if request.turn == 2 else courier(request))
    results = evaluate(Parcel(), player, episodes=4)
    assert results["gap"]["mean"] == 1 and results["details"]["team"]["failures"]["cut_off"] == 4


def test_a_local_model_too_short_for_the_solo_prompt():
    player = LocalModel(tiny.model(), tiny.tokenizer())
    player.context = 20
    results = evaluate(Parcel(), player, episodes=2)
    assert results["gap"] is None and results["details"]["solo"]["overflowed"] == 2


def test_sigterm_ends_an_evaluation_whose_scorer_hangs(tmp_path):
    hanging = "    def score(self, state):\n        open('hung', 'w')\n        sum(range(1 << 62))\n"
    scripts = "    scripts = {'expert': lambda *_: '10'}\n"
    (tmp_path / "hangs.py").write_text(f"{PARCEL}\n\nclass Hangs(Parcel):\n{scripts}{hanging}")
    command = [sys.executable, "-m", "collabtrain", "eval", "scripted:expert", "--game", "hangs:Hangs"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            while process.poll() is None and not (tmp_path / "hung").exists():
                time.sleep(0.1)
            process.terminate()
            assert process.wait(10) == -signal.SIGTERM
        finally:
            process.kill()
