import pytest

from collabenvs.maze import LocalMaze, MapMaze
from collabenvs.maze.offers import read_move, read_route
from collabenvs.maze.rules import DOWN, LEFT, RIGHT, STOP, UP
from collabtrain.episode import Turn
from tests.toy import Says, play


@pytest.mark.parametrize(
    ("text", "move"),
    [
        ("Move up", UP),
        ("No, down is wall. Move right", RIGHT),
        ("Left looks bad.\r\n**MOVE: Down**\n", DOWN),
        ("Fine\u2014move left!", LEFT),
        ("Do not move left", None),
        ("Move left is a mistake", None),
        ("Move up\nOr perhaps not", None),
        ("remove left", None),
        ("Move upwards", UP),
        ("Move upstairs", None),
        ("", None),
    ],
)
def test_only_a_move_that_is_meant_counts(text, move):
    assert read_move(text) == move


def test_routes():
    assert read_route("Thinking of up.\n**Route:** Down, right down.") == [DOWN, RIGHT, DOWN]
    assert read_route("Route: down, sideways") is None


def dialogue(game, lines):
    return play(game, [Says(lambda request: lines[request.turn])] * 2, turns=len(lines))[0]


def test_a_move_needs_both_seats_in_turn_and_an_echo_is_no_second_move():
    game = MapMaze(wall_density=0)
    lines = ["Move down", "Hello", "Move down", "Move right", "Move right", "Move right", "Move down", "Move down"]
    assert dialogue(game, lines).actions == (RIGHT, DOWN)


def test_a_cut_message_names_no_move():
    episode = dialogue(MapMaze(wall_density=0), [Turn("Move down", cut=True), "Move down"])
    assert episode.actions == () and [turn.valid for turn in episode.turns] == [False, True]


def test_four_messages_without_agreement_end_a_local_episode(local):
    episode = dialogue(local, ["Move up", "Move down", "", "???"])
    assert (episode.actions, episode.rewards, episode.ending) == ((STOP,), (-0.5,), "stopped")


def test_the_map_is_shown_once_and_nothing_else_is_told():
    player = Says(lambda request: "Move right" if request.turn < 4 else "chatter")
    (episode,) = play(MapMaze(wall_density=0), [player] * 2)
    assert (len(episode.turns), episode.ending, episode.actions) == (50, "message limit", (RIGHT, RIGHT))
    first, last = player.requests[0].chat, player.requests[-2].chat
    assert last[:2] == first
    assert {each["content"].removeprefix("Partner: ") for each in last[2:]} == {"Move right", "chatter"}


def test_each_local_move_starts_a_fresh_context():
    player = Says(lambda request: LocalMaze.scripts["expert"](request.view, request.seat, request.dialogue, None))
    (episode,) = play(LocalMaze(wall_density=0), [player] * 2)
    assert len(episode.actions) >= 4
    assert {len(request.chat) for request in player.requests} == {2}


def test_stated_facts_are_checked(local):
    honest = [turn for episode in play(local, ["expert"] * 2, 30) for turn in episode.turns]
    assert sum(turn.facts for turn in honest) == sum(turn.true_facts for turn in honest) > 0
    (turn,) = dialogue(local, ["Up is open, or up is a wall."]).turns
    assert (turn.facts, turn.true_facts) == (2, 1)
