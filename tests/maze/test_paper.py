import json

import pytest

from collabenvs.maze import PaperMaze
from collabenvs.maze.coordinates import best_over_schemas, read_grading, route_as_played
from collabenvs.maze.routes import _read_maze
from collabtrain import UsageError, evaluate, read_episodes, regrade
from collabtrain.players import Failure
from collabtrain.rollout import replay
from tests.maze.test_rules import PUBLISHED
from tests.toy import Says, play

GAME = PaperMaze()


@pytest.mark.parametrize(
    "answer",
    [
        {"route": ["(0,1)", "(1, 1)", "1,2"]},
        {"route": [[1, 2], [2, 2], [2, 3]], "base": 1},
        {"route": ["(1,0)", "(1,1)", "(2,1)"], "order": "column"},
        {"route": ["B1", "B2", "C2"], "order": "Column", "base": "1"},
        {"route": ["1B", "2B", "2C"], "base": 1},
        {"route": ["AB", "(B,B)", "b c"]},
        {"route": ["r1c2", "R2C2", "row 2, col 3"], "base": 1},
        {"route": ["Right", "south", "right"], "origin": "bottom-right", "base": 1},
        {"route": [[5, 1], [4, 1], [4, 2]], "origin": "bottom-left"},
        {"route": [[0, 4], [1, 4], [1, 3]], "origin": "Top Right"},
        {"route": [[5, 6], [5, 5], [4, 5]], "origin": "bottom_right", "order": "column", "base": 1},
    ],
)
def test_every_convention_gives_the_same_route(answer):
    grading = read_grading(f"Here it is {{sic}}:\n```json\n{json.dumps(answer)}\n```")
    assert route_as_played(grading, 6, (0, 0)) == [(0, 0), (0, 1), (1, 1), (1, 2)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "They went down.",
        '{"route": "down"}',
        '{"route": ["somewhere"]}',
        '{"route": ["12"]}',
        '{"route": [], "base": 7}',
        '{"route": [[1,',
    ],
)
def test_a_senseless_grading_is_none(text):
    assert read_grading(text) is None


def test_the_authors_score_credits_a_transposed_route():
    task = _read_maze(["@..", "##.", "##*"])
    grading = read_grading('{"route": ["down", "down", "right", "right"]}')
    assert best_over_schemas(task, grading) == {"weighted_outcome": 1, "success": 1}


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published games are not part of this repository")
def test_the_authors_score_matches_theirs():
    for game in map(json.loads, PUBLISHED.read_text().splitlines()):
        grading = read_grading(json.dumps({"route": game["route"]}))
        assert best_over_schemas(_read_maze(game["maze"]), grading) == game["published"]


@pytest.mark.parametrize(("text", "messages"), [("acti!", 6), ("so ACTI.", 6), ("ACTION, cacti!", 50)])
def test_the_stop_word(text, messages):
    grader = Says(lambda request: '{"route": []}')
    (episode,) = play(GAME, [Says(lambda request: text)] * 2 + [grader])
    assert [turn.seat for turn in episode.turns] == [0, 1] * (messages // 2) + [2]
    assert "#" not in str(grader.requests[0].chat)  # it never sees a map that no player sent


def test_solo_has_a_critic_round():
    player = Says(lambda request: "Route: down" if request.turn == 0 else "Route: right")
    (episode,) = play(PaperMaze(wall_density=0).alone("solo_halves"), [player, "expert"])
    assert player.requests[1].chat[-1]["content"] == GAME.say("critic")
    assert episode.actions == (3, 4)


def test_a_player_who_runs_out_of_context_is_graded_on_what_was_agreed():
    game = PaperMaze(wall_density=0)
    player = Says(lambda request: "Move down" if request.turn < 3 else Failure("truncated"))
    (episode,) = play(game, [player, player, "expert"])
    assert episode.actions == (1, 4) and episode.scores["weighted_outcome"] > 0
    assert replay(game, [episode.stored()]) == [episode]


def test_failed_gradings_are_no_zeros_and_can_be_graded_again(tmp_path):
    def moody(request):
        script = GAME.scripts["expert"](request.view, request.seat, request.dialogue, None)
        return "No idea." if request.seed % 2 else script

    first = evaluate(GAME, "scripted:expert", grader=Says(moody), episodes=12, output_dir=tmp_path / "first")
    team = first["details"]["team"]
    assert 0 < team["ungraded"] == 12 - team["scored"] < 12 and first["scores"]["team"]["mean"] == 1
    assert team["other_scores"]["best_schema_weighted_outcome"]["mean"] == 1

    again = regrade(tmp_path / "first", "scripted:expert", tmp_path / "again")
    assert again["details"]["team"]["scored"] == again["details"]["solo"]["scored"] == 12
    assert again["scores"]["team"]["mean"] == 1 and again["scores"]["silent"] == first["scores"]["silent"]
    talk = [
        {each.id: [turn.text for turn in each.turns[:-1]] for each in read_episodes(tmp_path / name / "episodes.jsonl")}
        for name in ("first", "again")
    ]
    assert talk[0] == talk[1]


def test_the_level_needs_a_grader():
    with pytest.raises(UsageError, match="--grader"):
        evaluate(GAME, "scripted:expert", episodes=1)
