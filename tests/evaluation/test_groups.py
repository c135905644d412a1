"""Methods over seeds: `--group` in `compare`, `table` and `plot`."""

import csv
import json
import re
import shutil
import zlib
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from scipy import stats

from collabtrain import UsageError, aggregate, compare_groups, evaluate, load_game, plot, read_episodes, table
from collabtrain.cli import main
from collabtrain.episode import episode_lines
from collabtrain.evaluation import intervals
from collabtrain.evaluation.seeds import mean_curve
from collabtrain.evaluation.statistics import show
from collabtrain.records.files import write_json
from collabtrain.runs.curve import curve_point
from tests.training.test_runs import read, refusal

TAUGHT = "The warm start imitated 9 solo episodes."
GROUPS = {"good": "good-*", "poor": "poor-*"}
FLAGS = ["--group", "good=good-*", "--group", "poor=poor-*"]
HOSTILE = "_$\\frac{a$ <b>&|[x]--y"


def write_run(folder, tests, seed, steps=(0, 10), **summary):
    """A run's files, whose two stages and whose curve are real evaluations of scripts."""
    stages = {stage: read(test / "results.json") for stage, test in zip(("base", "final"), tests, strict=True)}
    curve = [curve_point(step, stages["final" if step else "base"]) for step in steps]
    record = {"stages": stages, "curve": curve, "seed": seed, "algo": "grpo", "adapter_step": 10, "gap_closed": None}
    write_json(folder / "summary.json", record | {"warm_start": None, "gap_origin": "pretrained"} | summary)
    episodes = [
        replace(episode, setting=f"{stage}/{episode.setting}")
        for stage, test in zip(stages, tests, strict=True)
        for episode in read_episodes(test / "episodes.jsonl")
    ]
    (folder / "episodes.jsonl").write_text(episode_lines(episodes))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root = tmp_path_factory.mktemp("groups")
    for script in ("expert", "careless", "random"):
        evaluate(load_game("maze"), f"scripted:{script}", episodes=30, output_dir=root / script, report=False)
    evaluate(load_game("maze"), "scripted:expert", episodes=30, seed=1, output_dir=root / "reseeded", report=False)
    evaluate(load_game("ask"), "scripted:expert", episodes=4, output_dir=root / "ask", report=False)
    for seed, script in enumerate(("expert", "expert", "careless")):
        tests = [root / "random", root / script]
        write_run(root / f"good-{seed}", tests, seed, warm_start=TAUGHT, gap_origin="solo_taught")
    for seed in range(2):
        write_run(root / f"poor-{seed}", [root / "random"] * 2, seed)
    for name in ("reseeded", "ask"):
        write_run(root / f"run-{name}", [root / name] * 2, 9)
    return root


@pytest.fixture
def runs(recorded, tmp_path, monkeypatch):
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def team_of(folder):
    return read(folder / "results.json")["scores"]["team"]["mean"]


def test_a_groups_figures_are_its_aggregates_and_the_difference_is_of_their_means(runs, capsys):
    (runs / "good-0.log").write_text("no run")
    (runs / "good-latest").symlink_to("good-2")
    main(["compare", *FLAGS, "--json"])
    compared = json.loads(capsys.readouterr().out)
    assert compared == compare_groups(GROUPS)
    pooled = aggregate(["good-0", "good-1", "good-2"])["figures"]
    figures = compared["groups"]["good"]["figures"]
    assert figures == {name: pooled[f"final/{name}"] for name in ("solo", "team", "silent", "gap", "lead")}
    mean = (2 * team_of(runs / "expert") + team_of(runs / "careless")) / 3
    (pair,) = compared["differences"]
    assert figures["team"]["mean"] == pytest.approx(mean)
    assert pair["figures"]["team"]["mean"] == pytest.approx(mean - team_of(runs / "random"))
    reverse = compare_groups(dict(reversed(GROUPS.items())))["differences"][0]["figures"]
    assert reverse["gap"]["low"] == pytest.approx(-pair["figures"]["gap"]["high"])

    main(["compare", *FLAGS])
    text = capsys.readouterr().out
    assert "good (3 seeds)" in text and show(pair["figures"]["lead"]) in text
    assert f"good: {TAUGHT}" in text and "poor: No supervised training is recorded." in text


def test_one_run_and_evaluations_are_groups_too(runs, capsys):
    main(["compare", "expert", "--group", "scripts=careless", "--group", "scripts=random"])
    text = capsys.readouterr().out
    assert "expert (1 seed)" in text and "scripts (2 seeds)" in text
    assert "expert: With one run" in text and "scripts: With one run" not in text
    alone = compare_groups({"a": "expert", "b": "random"})["groups"]["a"]["figures"]["team"]
    assert show(alone) == show(read(runs / "expert" / "results.json")["scores"]["team"])


def test_a_table_has_groups_beside_players_and_a_column_for_each_game(runs):
    groups = {HOSTILE: ["good-*", "run-ask"]}
    team = compare_groups(GROUPS)["groups"]["good"]["figures"]["team"]
    text = re.sub(" +", " ", table(["random"], groups=groups))
    assert "| | seeds | 3 | 1 |" in text and f"| | team | {show(team)} |" in text and TAUGHT in text
    assert r"| \_\$\\frac{a\$ &lt;b&gt;&amp;\|[x]--y | solo |" in text
    latex = table(groups=groups, format="latex")
    assert r"\_\$\textbackslash{}frac\{a\$ \textless{}b\textgreater{}\&\textbar{}{[}x{]}-{}-y" in latex
    rows = csv.DictReader(table(groups=groups, format="csv").splitlines())
    row = next(row for row in rows if row["measure"] == "team")
    assert (row["player"], row["seeds"], float(row["low"])) == (HOSTILE, "3", team["low"])
    assert TAUGHT in table(["good-0"])


@pytest.mark.parametrize("command", ["compare", "table", "plot"])
@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["a=nothing-*"], "no folder matches 'nothing-*'"),
        (["good-*"], "takes NAME=GLOB"),
        (["=good-*"], "takes NAME=GLOB"),
        (["a=*-0"], "is in both the group 'poor' and the group 'a'"),
        (["a=good-*", "a=running"], "running has no"),
        (["a=running"], "has not finished"),
        (["a=good-*", "a=copy"], "both have the seed 0"),
        (["a=good-*", "a=ppo"], "differ in algo"),
        (["a=run-reseeded"], "differ in seed (0 and 1)"),
    ],
)
def test_bad_groups_are_refused(runs, capsys, command, groups, message):
    write_json(runs / "running" / "job.json", {})
    shutil.copytree("good-0", "copy")
    write_run(runs / "ppo", [runs / "random"] * 2, 7, algo="ppo")
    flags = [word for group in ["poor=poor-*", *groups] for word in ("--group", group)]
    assert message in refusal(capsys, [command, *flags])
    assert not (runs / "curve.pdf").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare --group a=good-* --group b=run-ask", "differ in game"),
        ("plot good-0 run-ask", "differ in game"),
        ("compare --group a=good-*", "two groups or more"),
        ("compare good-0", "give two folders"),
        ("table --group a=good-0 --group a=expert", "only one is a training run"),
        ("table good-0 --group a=good-*", "is in both"),
        ("table", "nothing to show"),
        ("plot", "nothing to show"),
        ("plot expert", "has no summary.json or curve.json"),
        ("plot good-0 --output curve.jpg", "must end in .pdf, .svg or .png"),
        ("plot good-0 --output curve", "must end in .pdf, .svg or .png"),
    ],
)
def test_bad_commands_are_refused(runs, capsys, words, message):
    assert message in refusal(capsys, words.split())


def test_a_figures_names_stay_text_whatever_the_users_settings(runs):
    with matplotlib.rc_context({"text.usetex": True}):
        plot(groups={HOSTILE: "good-*", "poor": "poor-*"}, output="out/curve.SVG")
    texts = [node.text for node in ElementTree.parse("out/curve.SVG").iter("{http://www.w3.org/2000/svg}text")]
    assert {f"{HOSTILE} (3 seeds)", "poor (2 seeds)", "team", "solo", "silent floor"} <= set(texts)
    assert TAUGHT in " ".join(texts) and "poor (2 seeds): No supervised training is recorded." in " ".join(texts)


def test_a_pdf_has_truetype_text_at_a_papers_width(runs):
    main(["plot", *FLAGS])
    pdf = (runs / "curve.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/MediaBox [ 0 0 396 " in pdf
    page = zlib.decompressobj().decompress(pdf.partition(b"stream\n")[2])
    assert b" 8 Tf" in page


@pytest.mark.parametrize("name", ["curve.pdf", "curve.svg", "curve.png"])
def test_only_an_earlier_figure_is_overwritten(runs, name):
    plot(["good-0"], output=name)
    first = (runs / name).read_bytes()
    plot(["poor-0"], output=name)
    assert (runs / name).read_bytes() != first
    paper = b"%PDF-1.5\n" + first  # one that embeds the figure
    (runs / name).write_bytes(paper)
    with pytest.raises(UsageError, match="is not a figure that collabtrain drew"):
        plot(["good-0"], output=name)
    assert (runs / name).read_bytes() == paper


def test_seeds_are_averaged_only_at_the_steps_that_all_have(runs):
    write_run(runs / "poor-2", [runs / "random", runs / "expert"], 2, steps=(0, 10, 20))
    curve = mean_curve([read(runs / f"poor-{seed}" / "summary.json")["curve"] for seed in range(3)], (0, 1))
    assert [point["step"] for point in curve] == [0, 10]
    assert curve[1]["team"]["mean"] == pytest.approx((2 * team_of(runs / "random") + team_of(runs / "expert")) / 3)
    plot(groups={"poor": "poor-*"}, output="curve.svg")
    assert "Only the steps that every seed has" in (runs / "curve.svg").read_text()


def test_checkpoint_curves_are_plotted_with_no_solo_and_with_floors_that_move(runs):
    for name in ("expert", "random"):
        results = read(runs / name / "results.json")
        point = curve_point(0, results) | {"solo": None, "silent": results["scores"]["team"]}
        about = {key: results[key] for key in ("game", "level", "metric", "seed")}
        record = about | {"curve": [point], "floor": "no-talk floor", "warm_start": TAUGHT}
        write_json(runs / f"curve-{name}" / "curve.json", record)
    plot([runs / "curve-expert", runs / "curve-random"], output="curve.svg")
    text = (runs / "curve.svg").read_text()
    assert ">curve-expert<" in text and ">no-talk floor<" in text and TAUGHT in text
    assert ">solo<" not in text and str(runs) not in text
    write_json(runs / "poor-curve" / "curve.json", record | {"floor": "silent floor"})
    with pytest.raises(UsageError, match="others of its group are not"):
        plot(groups={"poor": "poor-*"})


def simulated(rng, runs, difficulty, rate, spread):
    """Successes by replication, run and task. Runs differ evenly, and share half of each task's luck."""
    replications, tasks = difficulty.shape
    rates = rng.uniform(rate - spread, rate + spread, (replications, runs, 1))
    luck = stats.norm.cdf((difficulty[:, None] + rng.normal(size=(replications, runs, tasks))) / np.sqrt(2))
    return (luck < rates).astype(float)


@pytest.mark.parametrize("tasks", [20, 400])
@pytest.mark.parametrize("runs", [(2, 2), (3, 3), (2, 5), (5, 5)])
@pytest.mark.parametrize("methods", [((0.6, 0.3), (0.6, 0.3)), ((0.6, 0.35), (0.3, 0)), ((0.98, 0.02), (0.9, 0.1))])
def test_a_difference_between_groups_is_covered(methods, runs, tasks):
    rng = np.random.default_rng(0)
    difficulty = rng.normal(size=(1000, tasks))
    first, second = (simulated(rng, count, difficulty, *method) for count, method in zip(runs, methods, strict=True))
    low, high = intervals.groups_interval(first, second, (0, 1))
    truth = methods[0][0] - methods[1][0]
    assert np.mean((low <= truth) & (truth <= high)) >= 0.94


def test_a_clear_difference_between_groups_is_found():
    rng = np.random.default_rng(0)
    difficulty = rng.normal(size=(200, 200))
    low, _ = intervals.groups_interval(*(simulated(rng, 3, difficulty, rate, 0.03) for rate in (0.8, 0.5)), (0, 1))
    assert np.mean(low > 0) > 0.9


@pytest.mark.parametrize(("runs", "tasks", "spread"), [(2, 30, 0.3), (3, 400, 0.3), (5, 30, 0)])
def test_a_curves_band_is_covered(runs, tasks, spread):
    rng = np.random.default_rng(0)
    scores = simulated(rng, runs, rng.normal(size=(1000, tasks)), 0.6, spread)
    low, high = intervals.estimates_interval(scores.mean(-1), *intervals.mean_interval(scores, (0, 1)), (0, 1))
    assert np.mean((low <= 0.6) & (high >= 0.6)) >= 0.94
