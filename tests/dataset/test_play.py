"""Who is told what, and what an answer scores."""

import re
from collections import Counter

import pytest

from collabenvs.dataset import choices, scoring
from collabenvs.dataset.columns import Row
from collabtrain import Message, UsageError, evaluate, load_game
from collabtrain.testing import check_game
from tests.dataset.rows import FERRIES, ROWS, ask_and_tell, game_on, told
from tests.toy import Says, play

PANEL = {"views": "facts", "shared": "story", "choices": "options"}
CASES = [
    {
        "story": f"Case {number}.",
        "facts": [f"fact-{number}-{place}" for place in range(3 + number % 2)],
        "options": ["red", "green", "blue"],
        "answer": "blue",
    }
    for number in range(60)
]


def test_the_game_conforms():
    check_game(load_game("dataset", dataset_name=FERRIES), episodes=8)


def test_only_talk_brings_the_answer(tmp_path):
    game = game_on(tmp_path / "codes.csv")
    results = evaluate(game, Says(ask_and_tell), settings=["muted", "swapped"], split="all")
    scores = {setting: score["mean"] for setting, score in results["scores"].items()}
    assert scores.items() >= {"solo": 1, "team": 1, "silent": 0, "muted": 0, "swapped": 0}.items()
    assert results["episodes"] == len(ROWS)


def test_the_floor_does_not_write_what_nobody_would_read(tmp_path):
    player = Says(ask_and_tell)
    evaluate(game_on(tmp_path / "codes.csv"), player, episodes=4)
    # Seat 0 answers alone, and speaks twice in the team and twice in the floor.
    assert Counter(request.seat for request in player.requests) == {0: 4 * 5, 1: 4}


def test_a_list_is_dealt_among_the_seats_and_the_choices_are_shuffled(tmp_path):
    game = game_on(tmp_path / "cases.jsonl", CASES, **PANEL)
    speaker = Says(lambda request: re.search(r"^- (\w+)", told(request), re.MULTILINE)[1])
    episodes = play(game, [speaker] * 4, 60, "all")
    assert Counter(tuple(turn.seat for turn in episode.turns) for episode in episodes) == {
        (0, 1, 2, 0): 30,
        (0, 1, 2, 3, 0): 30,
    }
    for request in speaker.requests:
        case = re.search(r"Case (\d+)", told(request))[1]
        assert re.findall(r"fact-\S+", told(request)) == [f"fact-{case}-{request.seat}"]
    assert 10 <= sum(episode.scores["correct"] for episode in episodes) <= 30  # the first option is a guess


@pytest.mark.parametrize(("twin", "shown"), [("", [["0", "2"], ["1", "3"], ["0", "2"]]), ("solo", [list("0123")])])
def test_fewer_seats_share_all_the_items(twin, shown, tmp_path):
    game = game_on(tmp_path / "cases.jsonl", CASES[1:2], **PANEL, seats=2).alone(twin)
    speaker = Says(lambda request: "Hm.")
    play(game, [speaker] * game.seats, split="all")
    assert [re.findall(r"fact-1-(\d)", told(request)) for request in speaker.requests] == shown


def test_the_keys_come_from_the_answer_column(tmp_path):
    row = {"question": "Where?", "context": "It rains. J. Li is in Oslo. It is cold.", "answer": "Oslo"}
    game = game_on(tmp_path / "one.csv", [row])
    state = play(game, [Says(lambda request: "Hm.")] * 2, split="all")[0].world.state
    talk = [Message(0, "Where?"), Message(1, "Oslo.")]
    assert [game.answer_key(state, place % 2, talk[:place]) for place in range(3)] == [
        None,
        *["The answer is Oslo."] * 2,
    ]


@pytest.mark.parametrize(
    ("reply", "scores"),
    [
        ("The answer is the Eiffel Tower.", (1, 1, 1)),
        ("**Answer:** eiffel tower!", (1, 1, 1)),
        ("Iron Lady", (1, 1, 1)),
        ("Tower", (2 / 3, 0, 0)),
        ("Paris has an Eiffel Tower and many other fine sights", (4 / 11, 0, 1)),
        ("", (0, 0, 0)),
    ],
)
def test_words_are_scored_as_in_squad(reply, scores):
    row = Row((), (), (), ("The Eiffel Tower", "Iron Lady"), "")
    assert scoring.BY_WORDS.score(scoring.stated_answer(reply, "The answer is"), row) == pytest.approx(scores)


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("I pick mr. x's son.", "Mr. X's son"),
        ("Mr. X did it", "Mr. X"),
        ("the old road", "Route C (Old Road)"),
        ("Mr. X, or Route C", None),
        ("1.5", None),
        ("It is 5.", "5"),
        ("", None),
    ],
)
def test_a_reply_names_one_choice_or_none(reply, choice):
    assert choices.chosen(reply, ["Mr. X", "Mr. X's son", "Route C (Old Road)", "5"]) == choice


def length_ratio(reply, answers):
    return len(reply) / len(answers[0])


def test_a_users_function_gives_the_score(tmp_path):
    game = game_on(tmp_path / "one.csv", ROWS[:1], scorer="tests.dataset.test_play:length_ratio").alone()
    assert play(game, [Says(lambda request: "The answer is w.")], split="all")[0].scores == {"score": 0.5}
    with pytest.raises(UsageError, match="from 0 to 1, not 2.0"):
        play(game, [Says(lambda request: "four")], split="all")
    with pytest.raises(UsageError, match="function of `reply` and `answers`"):
        game_on(tmp_path / "one.csv", scorer="os.path:join")


@pytest.mark.parametrize(("name", "level"), [("a.csv", "3"), ("a.jsonl", 3), ("a.json", 3)])
def test_an_episode_gives_the_users_own_row(name, level, tmp_path):
    game = game_on(tmp_path / name, [row | {"Hard_Level": 3} for row in ROWS[:3]]).alone()
    episodes = play(game, [Says(lambda request: re.search(r"w\d", told(request))[0])], 3, "all")
    for episode in episodes:
        assert game.columns(episode.world.state) == ROWS[int(episode.turns[0].text[1])] | {"Hard_Level": level}
