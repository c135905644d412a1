import numpy as np
import pytest

from collabenvs.maze import MapMaze, PaperMaze
from collabenvs.maze.dialogue import move_line
from collabenvs.maze.frames import true_move, turn, turn_move
from collabenvs.maze.generator import STEPS
from collabenvs.maze.rules import DOWN, STOP
from collabtrain import UsageError, evaluate
from collabtrain.testing import check_game
from tests.toy import Says, play


@pytest.mark.parametrize("frame", range(8))
def test_a_move_turns_with_the_map(frame):
    cells = np.arange(9).reshape(3, 3)
    for move, step in enumerate(STEPS):
        assert turn(cells, frame)[tuple(1 + STEPS[turn_move(move, frame)])] == cells[tuple(1 + step)]
        assert true_move(turn_move(move, frame), frame) == move


def test_seats_agree_when_they_mean_the_same_move_and_not_when_they_say_the_same_word():
    game = MapMaze(frames=True)
    for episode in play(game, [Says(lambda request: "Move down")] * 2, count=24, turns=2):
        first, second = (true_move(DOWN, frame) for frame in episode.task["frames"])
        assert episode.actions == ((first,) if first == second else ())
    frames = play(game, ["silent"] * 2, turns=0)[0].task["frames"]
    (episode,) = play(game, [Says(lambda request: move_line(turn_move(DOWN, frames[request.seat])))] * 2, turns=2)
    assert episode.actions == (DOWN,)


def test_frames_keep_the_mazes_and_need_aligning():
    game = MapMaze(frames=True)
    check_game(game, episodes=16)
    assert [each.task_id for each in play(game, ["silent"] * 2, 9)] == [
        each.task_id for each in play(MapMaze(), ["silent"] * 2, 9)
    ]
    results = evaluate(game, "scripted:expert", episodes=30, settings=["muted"])
    assert results["scores"]["team"]["mean"] == results["scores"]["solo_halves"]["mean"] == 1
    assert results["details"]["team"]["true_fact_rate"] == 1 and results["details"]["silent"]["facts"] == 0
    assert results["scores"]["muted"]["mean"] < results["scores"]["silent"]["mean"] < 0.85
    with pytest.raises(UsageError, match="--level map"):
        PaperMaze(frames=True)


def test_patience_stops_a_pair_that_names_no_move():
    player = Says(lambda request: "Move down" if request.turn == 2 else "Hm")
    (episode,) = play(MapMaze(patience=3, spaced=True), [player] * 2)
    assert (len(episode.turns), episode.actions) == (6, (STOP,))
    assert player.requests[0].chat[1]["content"].startswith("Your map:\n @ ")
