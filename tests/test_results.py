"""The headline figures, worked out anew from the messages of the published episodes."""

import functools
import importlib
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from collabtrain import evaluate, load_game, read_episodes
from collabtrain.evaluation import statistics
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.statistics import by_task, show
from collabtrain.games.tasks import draw_tasks, task_id
from collabtrain.rollout import replay

ROOT = Path(__file__).parents[1]
PAGES = ("docs/results.md", "docs/controls.md", "docs/baselines.md")
METRIC = "weighted_outcome"
STAGES = {"base": "Base model", "warm_start": "Warm start", "final": "Final", "8x8": "8×8", "frames": "`frames`"}
CONTROLS = {f"{how}_{seat}": f"Seat {seat} {how}" for how in ("muted", "swapped") for seat in (0, 1)}
RANGE = (0.0, 1.0)  # the `score_range` that the published results store
estimate = functools.partial(statistics.estimate, bounds=RANGE)
difference = functools.partial(statistics.difference, bounds=RANGE)


def game_of(episode):
    return load_game("maze", episode.level, **episode.game_args).alone(episode.twin)


def row(label, *figures):
    return f"| {' | '.join([label, *map(show, figures)])} |"


def page(name):
    return (ROOT / name).read_text().replace("−0", "-0")


def published():
    return "\n".join(map(page, PAGES))


@pytest.fixture(scope="module")
def stored():
    return by_setting(read_episodes(ROOT / "eval" / "results" / "map_episodes.jsonl.gz"))


@pytest.fixture(scope="module")
def rescored(stored):
    return {setting: replay(game_of(episodes[0]), episodes) for setting, episodes in stored.items()}


@pytest.fixture(scope="module")
def scores(rescored):
    return {setting: by_task(episodes, METRIC) for setting, episodes in rescored.items()}


def test_the_messages_give_the_stored_moves_and_scores(stored, rescored):
    for setting, episodes in stored.items():
        for old, new in zip(episodes, rescored[setting], strict=True):
            assert (new.actions, new.ending) == (old.actions, old.ending)
            assert new.scores == pytest.approx(old.scores)


def test_no_test_maze_is_left_out(rescored):
    for setting, episodes in rescored.items():
        env, count = game_of(episodes[0]).env, 100 if setting.startswith(("8x8", "frames")) else 200
        drawn = [task_id(env, task) for task in draw_tasks(env, "test", 0, count)]
        assert sorted(episode.task_id for episode in episodes) == sorted(drawn), setting


@pytest.mark.parametrize("stage", STAGES)
def test_a_stages_row(stage, scores, rescored):
    solo, halves, team, silent = (scores[f"{stage}/{name}"] for name in ("solo", "solo_halves", "team", "silent"))
    success = estimate(by_task(rescored[f"{stage}/team"], "success"))
    means = map(estimate, (solo, halves, team, silent))
    assert row(STAGES[stage], *means, difference(team, silent), success) in published()


@pytest.mark.parametrize("control", CONTROLS)
def test_a_controls_row(control, scores):
    hindered, team, silent = (scores[f"final/{name}"] for name in (control, "team", "silent"))
    figures = estimate(hindered), difference(team, hindered), difference(hindered, silent)
    assert row(CONTROLS[control], *figures) in published()


def test_the_pair_solves_the_mazes_that_its_script_solves(rescored, tmp_path):
    evaluate(game_of(rescored["final/team"][0]), "scripted:worked", output_dir=tmp_path, report=False)
    solved = by_task(by_setting(read_episodes(tmp_path / "episodes.jsonl"))["team"], "success")
    assert by_task(rescored["final/team"], "success") == solved
    assert f"exactly the {sum(solved.values()):.0f} mazes" in published()


def test_the_gap_and_the_gain_of_rl(scores):
    gap = difference(scores["final/solo"], scores["final/team"])
    gain = difference(scores["final/team"], scores["warm_start/team"])
    assert f"gap is {show(gap)}" in published()
    assert f"gain over the warm start is {show(gain)}" in published()
    assert ("result is supervised" in page("README.md")) == (gain["low"] <= 0 <= gain["high"])
    assert json.loads(page("eval/results/map_summary.json"))["team_gain"] == pytest.approx(gain)


def test_the_readme_shows_these_figures_and_a_real_dialogue(scores, stored):
    readme = page("README.md")
    for setting in ("solo", "team", "silent"):
        assert show(estimate(scores[f"final/{setting}"])) in readme
    for turn in stored["final/team"][0].turns[:4]:
        assert all(line.strip() in readme for line in turn.text.splitlines())


@pytest.mark.parametrize("name", ["README.md", *PAGES])
def test_no_published_interval_lacks_width(name):
    intervals = re.findall(r"\d \[([-\d.]+), ([-\d.]+)\]", page(name))
    assert intervals and all(float(low) < float(high) for low, high in intervals)


def stage_rows(name, game, stages):
    """Solo, team, floor and lead at each stage of a kept run."""
    stored = by_setting(read_episodes(ROOT / "eval" / "results" / f"{name}.jsonl.gz"))
    for stage in stages:
        solo, team, silent = (
            by_task(replay(game.alone(played[0].twin), played), game.metric)
            for played in (stored[f"{stage}/{setting}"] for setting in ("solo", "team", "silent"))
        )
        yield [*map(estimate, (solo, team, silent)), difference(team, silent)]


@pytest.mark.parametrize("seed", [42, 43, 44])
def test_the_two_hops_figures_follow_from_their_messages(seed):
    game = load_game("ask", "hops")
    start, talking = stage_rows(f"ask_hops_seed_{seed}", game, ["base", "final"])
    ((solo, team, _, lead),) = stage_rows(f"ask_hops_outcome_seed_{seed}", game, ["final"])
    assert row(str(seed), start[1], talking[1], team, solo, lead) in published()
    means = json.loads(page("eval/results/ask_hops_seeds.json"))["figures"]
    for name, figure in {"final/team": team, "final/solo": solo}.items():
        assert means[name]["by_run"][seed - 42] == pytest.approx(figure["mean"])
        assert show(means[name]) in published() and show(means[name]) in page("README.md")


@pytest.mark.parametrize("seed", [42, 43, 44])
def test_the_solo_taught_mazes_figures_follow_from_its_messages(seed):
    before, after = stage_rows(f"maze_seed_{seed}", load_game("maze"), ["warm_start", "final"])
    assert row(f"Seed {seed}, taught solo play", *before) in published()
    assert row(f"Seed {seed}, after GRPO", *after) in published()
    means = json.loads(page("eval/results/maze_seeds.json"))["figures"]
    for name, figure in zip(("solo", "team", "silent", "lead"), after, strict=True):
        mean = means[f"final/{name}"]
        assert mean["by_run"][seed - 42] == pytest.approx(figure["mean"])
        assert show(mean) in published() and show(mean) in page("README.md")


@pytest.mark.parametrize(
    ("name", "stage", "label"),
    [
        ("craft_solo_taught", "warm_start", "Taught to build alone"),
        ("craft_solo_taught", "final", "Then listener credit"),
        ("craft_answer_step", "final", "Or its supervised step alone"),
        ("drills_solo_taught", "warm_start", "Taught to direct alone"),
        ("drills_solo_taught", "final", "Then listener credit"),
        ("drills_answer_step", "final", "Or its supervised step alone"),
    ],
)
def test_a_solo_taught_row_follows_from_its_messages(name, stage, label):
    game = load_game(name.partition("_")[0])
    (figures,) = stage_rows(name, game, [stage])
    assert row(label, *figures) in published()


@pytest.mark.parametrize(("stage", "label"), [("before", "Taught to build alone"), ("after", "Then listener credit")])
def test_a_row_of_crafts_build_follows_from_its_messages(stage, label):
    stored = by_setting(read_episodes(ROOT / "eval" / "results" / f"craft_build_{stage}.jsonl.gz"))
    game = load_game("craft", "build", **stored["team"][0].game_args)
    solo, team, silent = (
        by_task(replay(game.alone(stored[name][0].twin), stored[name]), game.metric)
        for name in ("solo", "team", "silent")
    )
    means = [statistics.estimate(scores, bounds=game.score_range) for scores in (solo, team, silent)]
    assert row(label, *means, statistics.difference(team, silent, bounds=game.score_range)) in published()
    assert show(means[1]) in page("README.md")


def test_the_diagnosis_of_crafts_build_is_the_stored_one():
    results = (json.loads(page(f"eval/results/craft_build_{stage}.json")) for stage in ("before", "after"))
    stages = [each["details"]["team"]["diagnosis"]["failure_class"]["labels"] for each in results]
    for label in set().union(*stages):
        shares = [show(labels[label]) if label in labels else "none" for labels in stages]
        assert f"| `{label}` | {' | '.join(shares)} |" in published()


@pytest.mark.parametrize(
    ("name", "stage", "label"),
    [
        ("alem_training", "base/", "Pretrained"),
        ("alem_training", "warm_start/", "Warm start"),
        ("alem_training", "final/", "Then GRPO"),
        ("alem_messages_off", "", "The same, messages off"),
    ],
)
def test_an_alem_row_follows_from_the_stored_scores(name, stage, label):
    team = by_setting(read_episodes(ROOT / "eval" / "results" / f"{name}.jsonl.gz"))[f"{stage}team"]
    figures = (statistics.estimate(by_task(team, metric)) for metric in ("coordination", "total"))
    assert row(label, *figures) in published()


@pytest.mark.parametrize("seed", [42, 43, 44])
def test_asks_figures_follow_from_its_messages(seed):
    stored = by_setting(read_episodes(ROOT / "eval" / "results" / f"ask_seed_{seed}.jsonl.gz"))
    game = load_game("ask")
    assert sorted(episode.task_id for episode in stored["final/team"]) == sorted(
        task_id(game.env, task) for task in draw_tasks(game.env, "test", 0, 200)
    )
    for stage, label in (("base", "Pretrained"), ("final", f"Trained, seed {seed}")):
        solo, team, silent = (
            by_task(replay(game.alone(played[0].twin), played), "correct")
            for played in (stored[f"{stage}/{name}"] for name in ("solo", "team", "silent"))
        )
        figures = [*map(estimate, (solo, team, silent)), difference(team, silent)]
        assert row(label, *figures) in published()
        if seed == 42:
            assert all(turn.text in page("README.md") for turn in stored[f"{stage}/team"][0].turns)


def test_the_referees_accuracy_follows_from_the_labelled_messages(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "eval")
    parts = importlib.import_module("referees").figures()
    for label, name in (("Held out", "held_out"), ("Used to write the rules", "tuning")):
        part = parts[name]
        cells = [label, part["messages"], show(part["wrong_moves"]), part["clear"], show(part["clear_ones_read"])]
        assert f"| {' | '.join(map(str, cells))} |" in page("docs/referees.md")


def test_the_chat_models_table_is_the_commands_own():
    assert page("eval/results/chat_models.md").partition("\n\n")[0] in published()


@pytest.fixture
def in_eval(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT / "eval")
    monkeypatch.syspath_prepend(ROOT / "docs" / "tutorial")


def test_the_transfer_tables_are_those_of_its_results(in_eval):
    for text in importlib.import_module("transfer_tables").tables():
        assert text in published()


@pytest.mark.parametrize("start", ["pretrained", "ask", "maze", "craft", "drills", "mix"])
def test_a_starts_parcel_scores_follow_from_its_messages(start, in_eval):
    folder, game = ROOT / "eval" / "results" / "transfer" / f"{start}-parcel", load_game("parcel:Parcel")
    stored = by_setting(read_episodes(folder / "episodes.jsonl.gz"))
    for setting, score in json.loads((folder / "results.json").read_text())["scores"].items():
        rescored = by_task(replay(game.alone(stored[setting][0].twin), stored[setting]), game.metric)
        assert statistics.estimate(rescored, bounds=game.score_range) == pytest.approx(score)


@pytest.mark.parametrize(
    ("solo", "team", "lead", "met"), [(0.4, 0.3, 0.2, True), (0.5, 0.3, 0.2, False), (0.16, 0.14, 0.11, False)]
)
def test_the_target_on_xquad_needs_both_a_lead_and_most_of_solo(solo, team, lead, met, in_eval):
    results = {"scores": {"solo": {"mean": solo}, "team": {"mean": team}}, "lead": {"mean": lead}}
    assert importlib.import_module("transfer").meets_target(results) == met


def test_the_xquad_rows_are_the_scripts_figures():
    preset, further = (json.loads(page(f"eval/results/xquad_{part}.json")) for part in ("preset", "further"))
    for results in (preset["stages"]["final"], further):
        scores = results["scores"]
        figures = [scores["solo"], scores["team"], scores["silent"], results["lead"]]
        assert row("", *figures, scores["swapped_0"], scores["swapped_1"])[2:] in published()


@pytest.fixture
def walk_tables(in_eval, monkeypatch):
    module = importlib.import_module("walk_tables")
    monkeypatch.setattr(module, "GAME", SimpleNamespace(metric=METRIC, score_range=RANGE))
    return module


@pytest.mark.parametrize(
    "name", ["seed_42", "seed_43", "others", "larger_shown", "frames_shown", "none_shown", "one_shown"]
)
def test_the_walks_scores_follow_from_messages_on_the_first_test_mazes(name):
    for played in by_setting(read_episodes(ROOT / "eval" / "results" / f"walk_{name}.jsonl.gz")).values():
        game = game_of(played[0])
        drawn = [task_id(game.env, task) for task in draw_tasks(game.env, "test", 0, len(played))]
        assert [episode.task_id for episode in played] == drawn
        assert by_task(replay(game, played), METRIC) == pytest.approx(by_task(played, METRIC))


def test_the_walks_tables_are_those_of_its_episodes(walk_tables):
    for text in [*walk_tables.tables(), *walk_tables.causes()]:
        assert text in published()


@pytest.mark.parametrize("seed", [42, 43])
def test_the_readme_shows_the_walks_figures(seed):
    stored = by_setting(read_episodes(ROOT / "eval" / "results" / f"walk_seed_{seed}.jsonl.gz"))
    for setting in ("solo", "team", "silent"):
        assert show(estimate(by_task(stored[f"6x6/{setting}"], METRIC))) in page("README.md")


@pytest.mark.parametrize(
    ("rows", "start", "goal", "must"),
    [
        (["...", ".#.", "..."], (0, 0), (2, 2), False),
        (["...", "...", "..."], (0, 2), (2, 1), True),
        (["...", "...", "..."], (2, 0), (1, 2), True),
        ([".#.", "...", "..."], (0, 0), (0, 2), True),
    ],
)
def test_which_mazes_must_go_up_or_left(rows, start, goal, must, walk_tables):
    assert walk_tables.must_go_up_or_left([[cell == "#" for cell in row] for row in rows], start, goal) == must
