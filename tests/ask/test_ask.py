import re

import pytest

from collabenvs.ask import LEVELS
from collabenvs.ask.words import LOOKS, PEOPLE, PLACES, THINGS
from collabtrain import Message, evaluate, load_game
from collabtrain.rollout import views
from collabtrain.testing import check_game
from tests.toy import Says, play

KINDS = (THINGS, PLACES, PEOPLE, LOOKS)


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_conforms_and_needs_every_seat(level):
    check_game(level(), episodes=64)
    results = evaluate(level(), "scripted:expert", settings=["muted", "swapped"], episodes=40)
    scores = {setting: score["mean"] for setting, score in results["scores"].items()}
    assert scores["solo"] == scores["team"] == results["details"]["team"]["true_fact_rate"] == 1
    assert scores["silent"] < 0.2 and max(scores["muted"], scores["swapped"]) < (
        0.85 if level.level == "spread" else 0.35
    )


@pytest.mark.parametrize("level", LEVELS)
def test_a_split_uses_only_its_own_words(level):
    game = level().alone()
    known = [word for kind in KINDS for word in kind.words]
    assert len(set(known)) == len(known)
    for split in ("train", "validation", "test"):
        starts = [(episode.at(0), 0) for episode in play(game, ["expert"], 30, split)]
        texts = [message["content"] for view in views(game, starts) for message in game.prompt(view, 0, ())]
        used = set(re.findall(r"\w+", " ".join(texts))) & set(known)
        assert len(used) > 20 and used <= {word for kind in KINDS for word in getattr(kind, split)}


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("{right}", 1),
        ("It's in the **{upper}**, I think: the {right}.", 1),
        ("{right} or {wrong}", 0),
        ("{wrong}", 0),
        ("", 0),
    ],
)
def test_an_answer_names_the_right_place_and_no_other(reply, score):
    game = load_game("ask").alone()
    right = PLACES.words[play(game, ["expert"])[0].actions[0]]
    text = reply.format(right=right, upper=right.upper(), wrong=PLACES.test[0])
    assert play(game, [Says(lambda request: text)])[0].scores == {"correct": score}


def test_the_second_holder_hears_only_the_second_question():
    speaker = Says(lambda request: f"message{request.turn}")
    play(load_game("ask", "hops"), [speaker] * 3)
    heard = [re.findall(r"message(\d)", str(request.chat)) for request in speaker.requests]
    assert heard == [[], ["0"], ["0", "1"], ["2"], ["0", "1", "2", "3"]]


def test_false_statements_are_counted():
    game = load_game("ask")
    (episode,) = play(game, ["expert"] * 2)
    true = episode.turns[1].text
    text = f"{true.lower()} {true.rpartition(' ')[0]} sky. {true[:-1]}?"
    assert game.facts(episode.world.state, Message(1, text)) == [True, False]


def test_no_preset_imitates_a_script():
    for preset in LEVELS[0].presets.values():
        assert (preset["warm_start_steps"], preset.get("lead_in"), preset["credit"]) == (0, None, "twin")
