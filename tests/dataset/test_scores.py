"""What a final message scores, as the game reads it."""

import itertools
import json
import random
import re
import string
import sys
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest

from collabenvs.dataset import DatasetGame, scoring
from collabenvs.dataset.choices import choice_of
from collabenvs.dataset.columns import Row
from collabenvs.dataset.rules import State, task_of
from collabenvs.dataset.words import words_of
from collabtrain import Message, UsageError, evaluate, load_game
from tests.dataset.rows import ROWS, game_on, write
from tests.toy import Says, play

DATA = Path(__file__).parents[3] / "shared" / "data"
PIECES = [
    *string.punctuation,
    *"–—。，«»“”…½²😀青岛éßİ٣５\n",
    " ",
    " ",
    "a",
    "The",
    "no",
    "Sure!",
    "Thanks",
    "answer is ",
    "Answer:",
]
PIECES += ["<think>", "</answer>", "\\boxed{7}", "**", "```", "1. ", "-5", "1,000", "3.50", "1914", "C++", "word"]


def by_words(key, reply):
    row = Row((), (), (), (key,), "")
    return scoring.BY_WORDS.score(scoring.read_answer(reply, row, "The answer is"), row)


def choice(options, reply):
    row = Row((), (), tuple(options), (), "")
    return choice_of(scoring.read_answer(reply, row, "The answer is"), row)


def equal(reply, answers):
    return reply in answers


def keys_that_fail(game):
    """Each key is given bare, and as training teaches it."""
    game, failed = game.alone(), []
    for key in game.env.stock.keys.tolist():
        state = State(task_of(key), None, None, None)
        for reply in (*game.env.stock.row(key).answers, game.answer_key(state, 0, ())):
            if not game.legible(state, 0, reply, ()) or game.referee(state, [Message(0, reply)])[0].min() < 1:
                failed.append(reply)
    return failed


@pytest.mark.parametrize("settings", [{}, {"choices": "options"}, {"scorer": "tests.dataset.test_scores:equal"}])
def test_any_key_given_as_the_reply_scores_one(settings, tmp_path):
    rng = random.Random(0)
    keys = [key for _ in range(600) if (key := "".join(rng.choices(PIECES, k=rng.randint(1, 5))).strip())]
    rows = [ROWS[0] | {"answer": [key], "options": [key, "neither one", "7"]} for key in keys]
    assert keys_that_fail(game_on(tmp_path / "a.jsonl", rows, **settings)) == []


@pytest.mark.skipif(not DATA.exists(), reason="the benchmarks' own files are not here")
@pytest.mark.parametrize(
    "name", ["xquad_en.jsonl", "hotpot.jsonl", "babi_1.jsonl", "babi_4.jsonl", "babi_15.jsonl", "hiddenbench.json"]
)
def test_every_key_of_the_benchmarks_scores_one(name):
    hidden = {"views": "hidden_information", "choices": "possible_answers", "answer": "correct_answer"}
    settings = {"hotpot.jsonl": {"views": ["first", "second"]}, "hiddenbench.json": hidden}.get(name, {})
    assert keys_that_fail(load_game("dataset", dataset_name=DATA / name, **settings)) == []


def spelt(number, rng):
    text = rng.choice([f"{number:f}", f"{number:,f}", f"{number:.4f}", f"{number:f}".replace("-", "−")])
    return rng.choice(["{}", "${}", "{}%", "**{}**", "({})"]).format(text)


def test_different_numbers_never_match_and_equal_ones_do():
    rng = random.Random(0)
    for _ in range(600):
        digits = rng.randint(1, 10 ** rng.randint(1, 6))
        first, second = (
            rng.choice([1, -1]) * Decimal(digits + rng.randint(0, 1)).scaleb(-rng.randint(0, 3)) for _ in "12"
        )
        frame = rng.choice(["{}", "{} km", "pier {}", "from 0 to {} degrees"])
        key, same, other = (frame.format(text) for text in (f"{first:f}", spelt(first, rng), spelt(second, rng)))
        wrapping = rng.choice(["{}", "The answer is {}.", "Sure! \\boxed{{{}}}"])
        assert by_words(key, wrapping.format(same)) == (1, 1, 1), (key, same)
        if first != second:
            assert by_words(key, wrapping.format(other)) == (0, 0, 0), (key, other)
            assert choice([key, "blue"], wrapping.format(other)) is None, (key, other)


@pytest.mark.parametrize(
    ("key", "reply"),
    [
        *[("5", reply) for reply in ("-5", "–5", "-$5", ".5", "1.5", "5,000", "5 million", "5/8", "5²", "<5", "5^2")],
        *[("12", reply) for reply in ("1/2", "1:2", "1-2", "1*2", "1,2", "1 2", "\\frac{1}{2}", "[1][2]", "1½")],
        *[
            ("C#", "C++"),
            ("5", "minus 5"),
            ("5", "5 000"),
            ("C", "C#"),
            ("A+", "A-"),
            ("$5", "€5"),
            ("5 million", "5 billion"),
            ("1e5", "1e-5"),
        ],
        *[("1914–1918", "1914–1919"), ("2020-01-02", "2020-02-01"), ("pier 10", "pier 16"), ("2", "2 1/2")],
        ("12345678901234567890123456789012", "12345678901234567890123456789013"),
        ("7", "\\boxed{7} is wrong, so \\boxed{12}"),
    ],
)
def test_another_answer_scores_nothing(key, reply):
    assert by_words(key, reply) == (0, 0, 0)
    assert choice([key, "blue"], reply) is None


@pytest.mark.parametrize(
    ("key", "reply"),
    [
        *[("42", reply) for reply in ("42.0", "$42.00", "+42", "４２", "٤٢", "42。", "€42", "42%")],
        *[("1914–1918", reply) for reply in ("1914-1918", "**1914–1918**", "1914 – 1918.", "1914—1918")],
        *[("青岛", "青岛。"), ("青岛", "「青岛」！"), ("दिल्ली", "दिल्ली।"), ("Madrid", "¡Madrid!"), ("قطر", "قطر؟")],
        *[("12", "\\boxed{7} is wrong, so \\boxed{12}"), ("12", "$\\boxed{12}$ <think>\\boxed{7}")],
        *[("12", "\\boxed{7} is wrong. The answer is 12."), ("1/2", "So $\\boxed{\\frac{1}{2}}$, I think.")],
        *[
            ("0.5", ".50"),
            ("-1200", "minus 1 200"),
            ("5,000,000", "5 million"),
            ("C#", "c#."),
            ("Arthur's", "Arthur’s"),
        ],
    ],
)
def test_another_spelling_scores_one(key, reply):
    assert by_words(key, reply) == (1, 1, 1)
    assert choice([key, "blue"], reply) == key


def test_a_key_that_is_a_message_is_read_as_one():
    assert by_words("Six times seven. The answer is 42.", "42") == (1, 1, 1)


def squad_words(text):
    bare = "".join(letter for letter in text.lower() if letter not in string.punctuation)
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


def test_english_words_get_squads_figures():
    rng = random.Random(0)
    words = ["the", "The", "a", "an", "of", "two", "three", "well-known", "U.S.", "king's", "Tower,", "(old)"]
    words += ["and/or", "St.", "war!", "rock'n'roll"]
    for _ in range(500):
        key, reply = (" ".join(["river", *rng.choices(words, k=rng.randint(0, 4))]) for _ in "12")
        wanted, said = squad_words(key), squad_words(reply)
        f1 = 2 * (Counter(wanted) & Counter(said)).total() / (len(wanted) + len(said))
        assert by_words(key, reply)[:2] == pytest.approx((f1, float(wanted == said)))


@pytest.mark.parametrize(
    ("options", "replies"),
    [
        (
            ["yes", "no"],
            dict.fromkeys(["I have no idea.", "No idea", "There is no way to tell.", "No-one told me", "yes or no"]),
        ),
        (
            ["yes", "no"],
            {"No.": "no", "No, it is red.": "no", "No it is red": "no", "I'd say no": "no", "Yes it is": "yes"},
        ),
        (
            "ABCDI",
            dict.fromkeys(
                [
                    "I need a hint.",
                    "I need a (small) hint",
                    "A hint would help.",
                    "I'd like more, e.g. a clue",
                    "A or B",
                ]
            ),
        ),
        (
            "ABCDI",
            {
                "a": "A",
                "(A)": "A",
                "I think it is A.": "A",
                "A is right": "A",
                "I choose A as it fits": "A",
                "I'd pick B as a guess": "B",
            },
        ),
    ],
)
def test_a_small_word_of_a_sentence_is_no_choice(options, replies):
    assert {reply: choice(options, reply) for reply in replies} == replies


def fails_on_one(reply, answers):
    return 1 / (answers != ["w3"])


def test_a_scorer_that_raises_names_the_row(tmp_path):
    game = game_on(tmp_path / "a.csv", scorer="tests.dataset.test_scores:fails_on_one")
    with pytest.raises(Exception, match="a.csv, row 5: the scorer .* raised ZeroDivisionError"):
        evaluate(game, Says(lambda request: "w"), split="all")


def test_an_edited_scorer_is_another_job(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def evaluated(score):
        (tmp_path / "edited.py").write_text(f"def score(reply, answers):\n    return {score}\n")
        monkeypatch.delitem(sys.modules, "edited", raising=False)
        game = game_on(tmp_path / "a.csv", scorer="edited:score")
        return evaluate(game, Says(lambda request: "w"), episodes=2, output_dir=tmp_path / "out")

    assert evaluated(1)["scores"]["solo"]["mean"] == evaluated(1)["scores"]["solo"]["mean"] == 1
    with pytest.raises(UsageError, match="different job"):
        evaluated(0)
    assert json.loads((tmp_path / "out" / "results.json").read_text())["scores"]["solo"]["mean"] == 1


@dataclass(frozen=True)
class Exact(DatasetGame):
    metric = "exact_match"


@dataclass(frozen=True)
class Brief(DatasetGame):
    metric = "brevity"


def half(reply, answers):
    return 0.5


def test_the_reward_is_the_metric(tmp_path):
    name = write(tmp_path / "a.csv", ROWS[:1])
    scored = DatasetGame(name, scorer="tests.dataset.test_scores:half")
    for game, reward in ((DatasetGame(name), 2 / 3), (Exact(name), 0), (scored, 0.5)):
        (episode,) = play(game.alone(), [Says(lambda request: "code w0")], split="all")
        assert episode.scores[game.metric] == sum(episode.rewards) == pytest.approx(reward)
    with pytest.raises(UsageError, match="'brevity' would not be rewarded"):
        Brief(name)


@pytest.mark.parametrize(
    ("key", "reply", "f1"),
    [
        ("Thank You", "The answer is Thank You!", 1),
        ("Hello, Dolly!", "hello, dolly", 1),
        ("Straße", "STRASSE", 1),
        ("25", "25°", 1),
        ("90", r"\boxed{90^\circ}", 1),
        ("1000", r"\boxed{1,\!000}", 1),
        ("-x", "The answer is -x, I think.", 0.5),
        ("-x", "x", 0),
    ],
)
def test_a_key_in_another_spelling(key, reply, f1):
    assert by_words(key, reply)[0] == f1


@pytest.mark.parametrize(
    ("options", "reply", "named"),
    [
        ("ABCD", "N/A", None),
        ("ABCD", "This is a Q&A.", None),
        ("ABCD", "I choose A here.", "A"),
        (["yes", "no", "maybe"], "Maybe you can tell me more?", None),
        (["yes", "no", "maybe"], "Maybe, since the trial was small.", "maybe"),
    ],
)
def test_an_option_that_is_also_an_everyday_word(options, reply, named):
    assert choice(options, reply) == named


FORMULAS = [r"\sqrt{2}", r"-\sqrt{2}", r"\pi", r"-\pi", r"\infty", r"-\infty", "x/2", "x-2", "2/x", "3-x", "3x", "x-3"]
FORMULAS += ["[0,1)", "(0,1]", "(1, 2)", "(2, 1)", "(x+1)/2", "x+1/2"]


def test_formulas_that_differ_in_a_sign_or_its_place_never_match():
    for key, reply in itertools.permutations(FORMULAS, 2):
        assert words_of(key).contradicts(words_of(reply)), (key, reply)
    for key, reply in [("(1,2)", "(1.0, 2)"), ("x^{2}+1", "$x^2 + 1$."), ("(0,1]", r"\left(0, 1\right]")]:
        assert not words_of(key).contradicts(words_of(reply)), (key, reply)
