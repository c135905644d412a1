"""Nothing is left out of a score in silence: lost episodes, messages cut off, and tasks that are not held out."""

import json
import shlex
import shutil
from collections import Counter
from dataclasses import dataclass

import pytest
from rich.console import Console, ConsoleDimensions

from collabtrain import UsageError, aggregate, compare, evaluate, publish, read_episodes, write_report
from collabtrain.cli import main
from collabtrain.episode import Turn
from collabtrain.evaluation.playing import ATTEMPTS
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Failure, Scripted
from collabtrain.records.files import read_json
from collabtrain.report.display import show_curve, show_dialogues, show_results
from collabtrain.report.plots import learning_curve
from collabtrain.runs.curve import curve_point
from tests.toy import Chorus, Says

LOST = Failure("endpoint", lost=True)


def read(path):
    return json.loads(path.read_text())


def edit(path, change):
    record = read(path)
    change(record)
    path.write_text(json.dumps(record))


@pytest.fixture
def printed(capsys, monkeypatch):
    """What was printed since the last call, on a terminal too wide to fold a cell."""
    monkeypatch.setattr(Console, "size", ConsoleDimensions(500, 50))
    return lambda: capsys.readouterr().out


def losing(count):
    """An expert whose team never gets an answer on the first `count` test tasks."""
    secrets = [int(task["secrets"][0]) for task in draw_tasks(Chorus().env, "test", 0, count)]
    return Says(lambda request: LOST if request.seat == 0 and request.view in secrets else "e")


def test_an_episode_goes_on_from_the_message_that_was_lost(local):
    asked = Counter()

    def answer(request):
        asked[request.game.twin, request.seed] += 1
        return LOST if asked[request.game.twin, request.seed] < 3 else Scripted("careless").reply([request])[0]

    results = evaluate(local, Says(answer), episodes=10)
    assert results["scores"] == evaluate(local, "scripted:careless", episodes=10)["scores"]
    assert set(asked.values()) == {3} and results["details"]["team"]["unscored"] is None


def test_what_stays_lost_is_shown_with_its_bounds(tmp_path, printed):
    player = losing(2)
    results = evaluate(Chorus(), player, episodes=10, settings=["muted"], output_dir=tmp_path / "lossy")
    assert results["details"]["team"]["unscored"] == {"count": 2, "total": 10, "low": 0.8, "high": 1}
    tries = Counter(request.seed for request in player.requests if player.answer(request) is LOST)
    assert set(tries.values()) == {ATTEMPTS * 4}  # seat 0 plays in the team, and beside each of three muted seats

    show_results(results)
    for text in (printed(), (tmp_path / "lossy" / "report.html").read_text()):
        assert "1.00 [0.63, 1.00] (2 of 10 lost: 0.80 to 1.00)" in text
        assert "Gap (solo - team): 0.00 [-0.37, 0.37] (with the lost: 0.00 to 0.20)" in text

    evaluate(Chorus(), "scripted:silent", episodes=10, output_dir=tmp_path / "whole", report=False)
    main(["compare", str(tmp_path / "lossy"), str(tmp_path / "whole")])
    text = printed()
    assert "2 of 10 lost: 0.80 to 1.00" in text and "with the lost: 0.05 to 0.25" in text

    def as_first_released(record):
        del record["score_range"]
        for details in record["details"].values():
            del details["unscored"], details["cut_rate"]

    edit(tmp_path / "lossy" / "results.json", as_first_released)
    show_results(read_json(tmp_path / "lossy" / "results.json"))
    text = printed()
    assert "2 of 10 lost: 0.80 to 1.00" in text and "bootstrap" in text


def test_every_display_survives_the_loss_of_all_episodes(tmp_path, printed):
    options = {"settings": ["muted", "swapped"], "cross_play": ["scripted:expert"], "relay": "scripted:expert"}
    results = evaluate(
        Chorus(), Says(lambda request: LOST), episodes=2, output_dir=tmp_path, relay_turns=[0], **options
    )
    assert results["scores"]["team"] is results["gap"] is None
    curve = [curve_point(0, results)]
    assert learning_curve(curve, "points", "floor").startswith(b"\x89PNG")
    for display, record in (
        (show_results, results),
        (show_curve, results | {"curve": curve, "warm_start": None, "gap_origin": None}),
    ):
        display(record)
        assert "not measured (2 of 2 lost: 0.00 to 1.00)" in printed()
    show_dialogues(read_episodes(tmp_path / "episodes.jsonl")[:1], "points")
    assert "not scored, ended by endpoint" in printed()
    assert compare(tmp_path, tmp_path)["settings"]["team"]["difference_bounds"] == [-1, 1]


def test_the_rate_of_cut_messages_stands_beside_the_score(tmp_path, printed):
    player = Says(lambda request: Turn("e", cut=request.seat > 0))
    results = evaluate(Chorus(), player, episodes=3, output_dir=tmp_path / "cut")
    assert [results["details"][setting]["cut_rate"] for setting in ("solo", "team")] == [0, 0.75]
    show_results(results)
    assert "token limit" in printed()
    assert "<td>team</td><td>1.00 [0.29, 1.00]</td><td>75%</td>" in (tmp_path / "cut" / "report.html").read_text()

    evaluate(Chorus(), "scripted:expert", episodes=3, output_dir=tmp_path / "whole", report=False)
    assert compare(tmp_path / "whole", tmp_path / "whole")["remarks"] == []
    main(["compare", str(tmp_path / "whole"), str(tmp_path / "cut")])
    text = printed()
    assert "(75% cut off)" in text and "75% of the messages of team were cut off" in text


@dataclass(frozen=True)
class Listed(Chorus):
    def read_tasks(self, text, seed):
        return [task for split, count in json.loads(text).items() for task in draw_tasks(self.env, split, 0, count)]


def test_a_files_training_tasks_are_counted(tmp_path, printed):
    (tmp_path / "tasks.json").write_text('{"train": 3, "test": 2}')
    results = evaluate(Listed(), "scripted:expert", tasks=tmp_path / "tasks.json")
    show_results(results)
    assert results["training_tasks"] == 3 and "3 of the 5 tasks belong to the training split" in printed()
    assert evaluate(Listed(), "scripted:expert", episodes=5)["training_tasks"] == 0


@pytest.fixture(scope="module")
def lossy_run(llama_folder, tmp_path_factory):
    """A run whose fixed seat never answers on the first test task."""
    folder = tmp_path_factory.mktemp("lossy") / "run"
    flags = shlex.split(
        "--preset none --max_steps 1 --tasks_per_step 2 --num_generations 2 --validation_episodes 2 --test_episodes 4 "
        "--max_completion_length 2 --threads 1 --fixed_seats 3=scripted:expert"
    )
    secret = int(draw_tasks(Chorus().env, "test", 0, 1)[0]["secrets"][3])

    def reply(self, requests, reply=Scripted.reply):
        return [
            LOST if self.script == "expert" and request.view == secret else turn
            for request, turn in zip(requests, reply(self, requests), strict=True)
        ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Scripted, "reply", reply)
        main(["train", "tests.toy:Chorus", "--model_name_or_path", llama_folder, "--output_dir", str(folder), *flags])
    return folder


@pytest.fixture
def two_seeds(lossy_run, tmp_path):
    runs = [shutil.copytree(lossy_run, tmp_path / name) for name in ("one", "other")]
    edit(runs[1] / "summary.json", lambda summary: summary.update(seed=7))
    edit(runs[1] / "job.json", lambda job: job["settings"].update(seed=7))
    return runs


def card_of(run, monkeypatch):
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    publish(run, "user/name", base_model="some/base", dry_run=run.with_name("published"))
    return (run.with_name("published") / "README.md").read_text()


def test_a_run_that_loses_a_test_episode_ends_well_and_says_so(two_seeds, monkeypatch, printed):
    run = two_seeds[0]
    lost = read(run / "summary.json")["stages"]["final"]["details"]["team"]["unscored"]
    bounds = f"{lost['low']:.2f} to {lost['high']:.2f}"
    assert lost["high"] - lost["low"] == pytest.approx(0.25)
    for text in ((run / "report.html").read_text(), card_of(run, monkeypatch)):
        assert f"(1 of 4 lost: {bounds})" in text and "cut off: solo, team" in text
    main(["aggregate", *map(str, two_seeds)])
    text = printed()
    assert f"(2 of 8 lost: {bounds}; " in text and "on 3 test tasks" in text


def test_a_runs_origin_its_step_0_and_its_parts_are_told(two_seeds, monkeypatch):
    run = two_seeds[0]
    edit(run / "summary.json", lambda summary: summary.update(adapter_step=0, gap_origin="solo_taught"))
    write_report([run], run / "report.html")
    edit(run / "job.json", lambda job: job.update(parts={"credit": "mine:<b>Rule"}))
    card = card_of(run, monkeypatch)
    for text in ((run / "report.html").read_text(), card):
        assert "shown solo play only" in text and "No step of reinforcement learning beat its start" in text
    assert "training.yaml is incomplete" in card and "credit: mine:&lt;b&gt;Rule" in card
    assert "withholds" not in card


def base_test(summary):
    return summary["stages"]["base"]


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("summary.json", lambda summary: base_test(summary)["players"][0].update(model="b"), "model .* and 'b'"),
        ("summary.json", lambda summary: base_test(summary)["game_args"].update(prompts={"a": "b"}), "prompts"),
        ("summary.json", lambda summary: summary.update(algo="ppo"), "algo"),
        ("job.json", lambda job: job["settings"].update(learning_rate=0.5), "learning_rate .* and 0.5"),
        ("job.json", lambda job: job["adapter"].update(r=3), "adapter.r"),
        ("job.json", lambda job: job.update(parts={"credit": "Mine"}), "parts"),
    ],
)
def test_runs_of_different_recipes_are_not_pooled(two_seeds, file, change, named):
    assert aggregate(two_seeds)["seeds"] == [42, 7]
    edit(two_seeds[1] / file, change)
    with pytest.raises(UsageError, match=f"differ in .*{named}"):
        aggregate(two_seeds)


def test_seeds_that_go_on_from_their_own_runs_are_pooled_if_those_are_alike(two_seeds):
    earlier = [shutil.copytree(run, run.with_name(f"{run.name}-earlier")) for run in two_seeds]
    for run, start in zip(two_seeds, earlier, strict=True):
        edit(run / "job.json", lambda job, start=start: job["settings"].update(init_adapter=str(start)))
    with pytest.raises(UsageError, match="differ in settings.init_adapter"):  # they began with other weights
        aggregate(two_seeds)
    for start in earlier:
        edit(start / "summary.json", lambda run: run["stages"]["final"].update(players=base_test(run)["players"]))
    assert aggregate(two_seeds)["seeds"] == [42, 7]
    edit(earlier[1] / "job.json", lambda job: job["settings"].update(learning_rate=0.5))
    with pytest.raises(UsageError, match="-earlier differ in settings.learning_rate"):
        aggregate(two_seeds)
    shutil.rmtree(earlier[1])
    with pytest.raises(UsageError, match="differ in settings.init_adapter"):
        aggregate(two_seeds)
