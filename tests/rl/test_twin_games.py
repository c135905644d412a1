"""What twin credit reads of the JAX games, and what its quotes and keys would score."""

import pytest

from collabtrain import GroupCredit, TwinCredit, load_game, load_settings
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Scripted
from collabtrain.rl.audience import Saying, answer_of, audience_of, private_texts, solo_chat
from collabtrain.rl.readers import key_of
from collabtrain.rl.twin import _as_solo
from collabtrain.rollout import Match, begin, rollout, views
from collabtrain.training import twin_sft
from collabtrain.training.twin_check import warn_of_unused_views
from tests import tiny

BUILD = {"level": "build", "key_script": "methodical"}
WALK = {"level": "walk", "spaced": True}
BY_TWIN = {"credit": "twin", "twin_steps": 0, "max_completion_length": 200, "hard_share": 0.0}


def quoting(game, episode):
    """Played to its end by whole views and keys. On the way, the twin's prompt must be that of solo play."""
    solo = game.alone()
    while not episode.ending:
        (whole,) = views(solo, [(episode, 0)])
        assert solo_chat(game, episode, private_texts(game, episode)) == solo.prompt(whole, 0, ())
        assert solo_chat(game, episode, [""] * game.seats) != solo.prompt(whole, 0, ())
        text = answer_of(game, episode, key_of(solo, _as_solo(episode), 0)) or audience_of(game, episode).own
        (episode,) = rollout(game, [Match(episode, [Saying(text)] * game.seats, 0, len(episode.turns) + 1)])
    assert all(turn.valid for turn in episode.turns)
    return episode


def supervised(trainer):
    rows = [row for row in trainer.collect(0) if row.loss == "cross_entropy"]
    said = [[token for token, flag in zip(row.ids, row.trained, strict=True) if flag] for row in rows]
    return tiny.tokenizer().batch_decode(said, skip_special_tokens=True)


@pytest.mark.parametrize(
    ("name", "settings", "script"),
    [
        ("maze", {}, "expert"),
        ("drills", {}, "expert"),
        ("drills", {"agents": 3}, "expert"),
        ("craft", BUILD, "methodical"),
    ],
)
def test_quotes_and_keys_play_as_the_solo_script_does(name, settings, script):
    game = load_game(name, **settings)
    solo = game.alone()
    tasks = draw_tasks(game.env, "validation", 0, 3)
    alone = rollout(solo, [Match(start, [Scripted(script)], 0) for start in begin(solo, tasks)])
    for start, expected in zip(begin(game, tasks), alone, strict=True):
        assert not answer_of(game, start, key_of(solo, _as_solo(start), 0))
        assert quoting(game, start).actions == expected.actions


@pytest.mark.parametrize("settings", [WALK, {"level": "walk", "anywhere": True, "size": 4}])
def test_on_whole_maps_one_seat_sends_its_half_once_and_then_only_agrees(settings):
    game = load_game("maze", **settings)
    for start in begin(game, draw_tasks(game.env, "validation", 0, 8)):
        episode = quoting(game, start)
        half, *agreed = [turn.text for turn in episode.turns if turn.seat == 0]
        assert episode.scores["success"] and half == private_texts(game, start)[0]
        assert agreed == [turn.text.splitlines()[-1] for turn in episode.turns if turn.seat == 1]


@pytest.mark.parametrize(
    ("name", "settings", "quote", "key"),
    [("maze", {}, "left", "Move"), ("drills", {}, "Site:", "Ann:"), ("craft", BUILD, "\ntop layer", "PLACE")],
)
def test_a_step_trains_on_quotes_and_keys(name, settings, quote, key, tmp_path):
    texts = "|".join(supervised(tiny.trainer(load_game(name, **settings), tmp_path, lead_in="expert", **BY_TWIN)))
    assert quote in texts and key in texts


def test_a_quoted_map_keeps_its_rows(tmp_path):
    halves = [text for text in supervised(tiny.trainer(load_game("maze", **WALK), tmp_path, **BY_TWIN)) if "?" in text]
    assert [[len(row.split()) for row in half.splitlines()] for half in halves] == [[6] * 6] * 2


def brevity(completions, **unused):
    return [0.0] * len(completions)


@pytest.mark.parametrize(
    ("parts", "samples"),
    [
        ({}, False),
        ({"credit": TwinCredit(quote_weight=2.0)}, False),
        ({"credit": TwinCredit(message_weight=1.0)}, True),
        ({"credit": TwinCredit(quote_weight=0.0)}, True),
        ({"credit": GroupCredit()}, True),
        ({"reward_funcs": [brevity]}, True),
    ],
)
def test_a_view_that_fits_is_sampled_only_for_something_that_compares_samples(parts, samples, tmp_path):
    settings = BY_TWIN | {"lead_in": "expert", "max_completion_length": 48, "num_generations": 2}
    trainer = tiny.trainer(load_game("maze"), tmp_path, parts=parts, **settings)
    trainer.collect(0)
    assert (trainer.recorded("completions/mean_length") is not None) == samples


@pytest.mark.parametrize(("name", "settings", "rows"), [("craft", BUILD, twin_sft.ROWS), ("maze", WALK, 1)])
def test_the_twin_is_taught_a_few_conversations_of_each_task(name, settings, rows, tmp_path):
    game = load_game(name, **settings)
    trainer = tiny.trainer(game, tmp_path, **BY_TWIN)
    twin = trainer._policies.twin(trainer.roles.adapters)
    by_task = list(map(twin_sft._rows, twin_sft._solved(game, draw_tasks(game.env, "train", 0, 3), twin)))
    assert [len(task) for task in by_task] == [rows] * 3
    assert rows > 1 or all(len(row.ends) >= 9 for (row,) in by_task)  # every move of the route


@pytest.mark.parametrize("reads_later", [True, False])
def test_a_view_that_matters_only_after_the_first_decision_brings_no_warning(reads_later, tmp_path, capsys):
    game = load_game("craft", **BUILD)
    trainer = tiny.trainer(game, tmp_path, **BY_TWIN)
    twin = trainer._policies.twin(trainer.roles.adapters)
    tasks = draw_tasks(game.env, "validation", 0, 3)
    solved, starts = twin_sft._solved(game, tasks, twin), begin(game, tasks)
    later = [moment for episode in solved for moment in episode.decisions() if moment.rewards and reads_later]
    known = [solo_chat(game, moment, private_texts(game, moment)) for moment in later]
    twin.logprobs = lambda pairs: [0.0 if chat in known else -5.0 for chat, _ in pairs]
    warn_of_unused_views(game, list(zip(starts, twin.keys(game, starts), strict=True)), solved, twin)
    assert ("from what agent 1 and 2 and 3 knows" in " ".join(capsys.readouterr().out.split())) != reads_later


@pytest.mark.parametrize(
    ("game", "preset"), [("maze", "cpu"), ("maze", "cpu-long"), ("drills", "cpu"), ("craft", "cpu")]
)
def test_the_benchmarks_have_the_recipe_of_any_other_game(game, preset):
    recipe = "credit optim learning_rate temperature tasks_per_step num_generations solo_share hard_share patience"
    recipe += " max_steps warm_start_steps warm_start_learning_rate warm_start_batch_size max_completion_length"
    (args, job), (usual, _) = load_settings(game, preset, threads=1), load_settings("ask", "cpu", threads=1)
    assert [getattr(args, name) for name in recipe.split()] == [getattr(usual, name) for name in recipe.split()]
    assert not job.reward_funcs


@pytest.mark.parametrize(
    "given",
    [
        {"warm_start_team_script": "careless"},
        {"warm_start_episodes": "episodes.jsonl"},
        {"warm_start_steps": 50},
        {"window": 2},
        {"level": "map"},
        {"mix": ["craft/mini"]},
    ],
)
def test_twin_credit_gives_way_to_flags_for_scripts_and_to_levels_that_it_cannot_read(given):
    args, _ = load_settings("maze", "cpu", threads=1, **given)
    assert args.credit == "message" and args.warm_start_steps
