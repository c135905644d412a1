"""The shapes that public datasets give their passages, options and answers."""

import datasets
import pytest

from collabenvs.dataset.cells import BadRow, view_of
from collabtrain import UsageError, load_game
from tests.dataset.rows import ROWS, game_on, rows_of, told
from tests.toy import Says, play

PASSAGES = ("Oslo: It is cold. It is far.", "Rome: It is warm.")
TITLED = [("Oslo", "It is cold. It is far.", True), ("Rome", "It is warm.", False)]
SENTENCES = [["It is cold.", " It is far."], ["It is warm."]]


@pytest.fixture(params=["a.jsonl", "a.csv", "a.parquet"])
def game_of(request, tmp_path):
    def load(row, **settings):
        if request.param != "a.parquet":
            return game_on(tmp_path / request.param, [row], **settings)
        datasets.Dataset.from_list([row]).to_parquet(tmp_path / request.param)
        return load_game("dataset", dataset_name=tmp_path / request.param, **settings)

    return load


@pytest.mark.parametrize(
    "cell",
    [
        [{"idx": 7, "title": title, "paragraph_text": text, "is_supporting": gold} for title, text, gold in TITLED],
        [{"Title": title, "Text": text, "has_answer": gold} for title, text, gold in TITLED],
        [{"shard_id": 7, "shard": text} for text in PASSAGES],
        {"title": ["Oslo", "Rome"], "sentences": SENTENCES},
        {"is_selected": [1, 0], "passage_text": list(PASSAGES)},
    ],
)
def test_a_seat_reads_only_the_text_and_its_title(cell, game_of):
    row = ROWS[0] | {"context": cell}
    assert rows_of(game_of(row, views="context", shared="question"))[0].views == PASSAGES
    assert rows_of(game_of(row))[0].views[1] == "\n".join(PASSAGES)
    assert rows_of(game_of(row | {"hint": "h"}, views=["question", "hint"], shared="context"))[0].shared == (
        "\n".join(PASSAGES),
    )


def test_hotpots_own_pairs_are_passages(tmp_path):
    row = ROWS[0] | {"context": [["Oslo", SENTENCES[0]], ["Rome", SENTENCES[1]]]}
    assert rows_of(game_on(tmp_path / "a.json", [row], views="context"))[0].views == PASSAGES


def test_objects_with_no_known_text_are_refused_until_it_is_named(game_of):
    row = ROWS[0] | {"context": [{"snippet": text, "gold": True} for text in PASSAGES]}
    with pytest.raises(UsageError, match="but 'snippet', 'gold'.*context.KEY"):
        game_of(row, views="context")
    assert rows_of(game_of(row, views="context.snippet"))[0].views == PASSAGES


@pytest.mark.parametrize(
    ("cells", "answers"),
    [
        ({"answer": "NYC", "answer_aliases": ["New York", "NYC"]}, ("NYC", "New York")),
        ({"answer": "NYC", "answer_aliases": []}, ("NYC",)),
        ({"answer": {"aliases": ["New York"], "value": "NYC"}}, ("NYC", "New York")),
        (
            {
                "answer": [
                    {"role": role, "content": text}
                    for role, text in zip(["assistant", "user"] * 2, "wxyz", strict=True)
                ]
            },
            ("y",),
        ),
        ({"answer": [{"from": "human", "value": "x"}, {"from": "gpt", "value": "y"}]}, ("y",)),
        ({"answer": [{"role": "assistant", "content": [{"type": "text", "text": "y"}]}]}, ("y",)),
    ],
)
def test_aliases_are_kept_and_a_conversation_gives_its_last_reply(cells, answers, game_of):
    assert rows_of(game_of(ROWS[0] | cells))[0].answers == answers


@pytest.mark.parametrize(
    ("choices", "answer", "first_choice", "right"),
    [
        (["2", "4", "1"], 1, None, "1"),
        (["2", "4", "1"], 1, 0, "4"),
        (["2", "4", "1"], 1, 1, "2"),
        ({"text": ["3", "1", "2"], "label": ["1", "2", "3"]}, "1", None, "3"),
        ({"text": ["x", "y"], "label": ["B", "A"]}, "A", None, "y"),
        ([{"label": "A", "text": "B"}, {"label": "B", "text": "O"}], "B", None, "O"),
        ({"A": "x", "B": "y"}, "b", None, "y"),
    ],
)
def test_labels_and_then_texts_decide_the_right_option(choices, answer, first_choice, right, game_of):
    row = {"question": {"stem": "q", "choices": choices}, "context": "c", "answerKey": answer}
    game = game_of(row, views=["question.stem", "context"], choices="question.choices", first_choice=first_choice)
    assert (rows_of(game)[0].views, rows_of(game)[0].answers) == (("q", "c"), (right,))


def test_a_wrong_dotted_name_lists_the_keys(tmp_path):
    with pytest.raises(UsageError, match="its 'question' has no 'steam', but only 'stem'"):
        game_on(tmp_path / "a.jsonl", [ROWS[0] | {"question": {"stem": "q"}}], views=["question.steam", "context"])


@pytest.mark.parametrize(
    ("last", "marks"),
    [
        *[
            (text, "ABC")
            for text in ("Both A and B", "All of the above", "Neither (a) nor (b)", "A & B", "None of these")
        ],
        ("Both 1 and 2", "123"),
    ],
)
def test_options_that_refer_to_others_keep_their_order_and_show_their_labels(last, marks, tmp_path):
    rows = [row | {"options": ["red", "green", last], "answer": "C"} for row in ROWS[:6]]
    game = game_on(tmp_path / "a.jsonl", rows, choices="options").alone()
    for reply, score in ((last, 1), (f"The answer is {marks[2]}.", 1), (f"{marks[2]}. {last}", 1), (marks[0], 0)):
        speaker = Says(lambda request, reply=reply: reply)
        assert {episode.scores["correct"] for episode in play(game, [speaker], 6, "all")} == {score}
        shown = f"{marks[0]}. red\n{marks[1]}. green\n{marks[2]}. {last}"
        assert all(shown in told(request) for request in speaker.requests)


def test_other_options_are_still_shuffled(tmp_path):
    row = ROWS[0] | {"options": ["Vitamin A and C", "above the door", "a cat or a dog"], "answer": "A"}
    assert rows_of(game_on(tmp_path / "a.jsonl", [row], choices="options"))[0].labels == ()


@pytest.mark.parametrize(
    "context",
    [[{"snippet": "It is cold.", "is_supporting": True}], {"snippet": ["It is cold."], "is_supporting": [True]}],
)
def test_passages_with_an_unknown_text_key_show_no_label(context, game_of):
    row = ROWS[0] | {"context": context}
    with pytest.raises(UsageError, match="context.KEY"):
        game_of(row)
    assert rows_of(game_of(row, views=["question", "context.snippet"]))[0].views[1] == "It is cold."


def test_pubmedqas_context_is_its_passages_alone(game_of):
    context = {"contexts": ["It is cold.", "It is far."], "labels": ["A", "B"], "reasoning_required_pred": list("yes")}
    assert rows_of(game_of(ROWS[0] | {"context": context}))[0].views[1] == "It is cold.\nIt is far."


def test_an_answer_that_is_one_chat_message_is_its_content(game_of):
    assert rows_of(game_of(ROWS[0] | {"answer": {"role": "assistant", "content": "Oslo"}}))[0].answers == ("Oslo",)


@pytest.mark.parametrize(("answer", "first"), [("(B)", None), ("B.", None), ("b)", None), (1.0, 0), ("2.0", 1)])
def test_an_answer_names_its_option_however_the_mark_is_written(answer, first, game_of):
    row = ROWS[0] | {"options": ["red", "green", "blue"], "answer": answer}
    assert rows_of(game_of(row, choices="options", first_choice=first))[0].answers == ("green",)


def test_a_view_may_not_hold_the_answer(tmp_path):
    row = {"question": {"stem": "Where?", "answer": "Oslo"}, "context": "It is cold."}
    with pytest.raises(UsageError, match="would read the answer within 'question'"):
        game_on(tmp_path / "a.jsonl", [row], answer="question.answer")
    game = game_on(tmp_path / "a.jsonl", [row], answer="question.answer", views=["question.stem", "context"])
    assert rows_of(game)[0].views == ("Where?", "It is cold.")


@pytest.mark.parametrize(
    "cell",
    [
        {"snippet": ["x", "y"], "relevance": [1, 0]},
        '[{"id": 8, "body": "x", "label": 1}]',
        [{"title": "T", "text": {"body": "x", "gold": True}}],
        [["x", True], ["y", False]],
    ],
)
def test_a_label_in_any_shape_is_refused_and_never_read(cell):
    with pytest.raises(BadRow, match='"text"'):
        view_of(cell, "context")
