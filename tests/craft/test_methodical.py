"""The script that builds aloud, and the answer key that follows it."""

import pytest

from collabenvs.craft import BuildCraft, methodical
from collabenvs.craft.board import NO_CELL
from collabenvs.craft.notation import code_of
from collabenvs.craft.views import Yard
from collabtrain import UsageError
from collabtrain.evaluation.store import is_game_of
from collabtrain.players import Scripted
from tests.toy import Says, play

GAME = BuildCraft(key_script="methodical")


@pytest.mark.parametrize("twin", ["", "solo"])
def test_it_builds_every_structure_and_its_replies_are_the_key(twin):
    game = GAME.alone(twin)
    episodes = play(game, [Scripted("methodical")] * game.seats, 20)
    assert all(episode.scores["slots_right"] == 1 and min(episode.rewards) > 0 for episode in episodes)
    for place, turn in enumerate(episodes[0].turns):
        key = game.answer_key(episodes[0].at(place).world.state, turn.seat, ())
        assert key == (None if turn.seat else turn.text)


def test_it_counts_the_stacks_and_repeats_the_layer_before_the_move():
    small_red, large_blue = code_of("red"), code_of("blue", large=True)
    stacks = [[] if cell in (4, 7) else [small_red] for cell in range(9)]
    yard = Yard(3, stacks, [[NO_CELL] * 3] * 9)
    assert methodical.command(yard, {(1, 1): [large_blue, large_blue, small_red]}) == (
        "(1,0)=1 (0,1)=1 (1,2)=1 (0,0)=1 (2,0)=1 (0,2)=1 (2,2)=1\n"
        "second layer, D1 middle: large blue, large blue, small red\nPLACE:bl:(1,0):1:(0,0):CONFIRM"
    )
    stacks[1] = []
    assert methodical.command(yard, {(2, 0): [small_red] * 3}) == (
        "(1,0)=1 (0,1)=0\nbottom layer, D2 middle: small red, small red, small red\nPLACE:rs:(0,1):0:CONFIRM"
    )


@pytest.mark.parametrize("told", ["Go ahead", "top layer: small red, small red, small red"])
def test_its_builder_asks_when_it_is_not_told_the_layer_that_is_due(told):
    (episode,) = play(GAME, [Scripted("methodical"), *[Says(lambda request: told)] * 3], 1)
    assert {turn.text for turn in episode.turns if turn.seat == 0} == {methodical.STUCK}


@pytest.mark.parametrize("told", ["large red, large red, large red", "small red, large red, small red"])
def test_its_builder_survives_a_wall_that_cannot_be(told):
    director = Says(lambda request: f"Bottom layer: {told}")
    (episode,) = play(GAME, [Scripted("methodical"), *[director] * 3], 1)
    assert episode.ending and all(turn.valid for turn in episode.turns)


def test_another_key_script_is_refused():
    with pytest.raises(UsageError, match="expert or methodical, not 'careless'"):
        BuildCraft(key_script="careless")


def test_a_record_from_before_the_setting_was_played_with_its_default():
    record = ("craft", "build", {"prompts": {}, "turns": 24})
    assert is_game_of(BuildCraft(), *record)
    assert not is_game_of(GAME, *record) and not is_game_of(BuildCraft(turns=5), *record)
