"""Files as people save them, their splits, and their faults."""

import datetime
import gzip
import json
import os

import datasets
import openpyxl
import pytest

from collabenvs.dataset import stock
from collabtrain import UsageError, load_game
from collabtrain.games.tasks import draw_tasks
from tests.dataset.rows import ROWS, game_on, rows_of, write

LITERAL = [
    {"question": "007", "context": 'He said "no, never".\nThen Zoë left.', "answer": "None"},
    {"question": "1969-07-20", "context": "NA", "answer": "1.50"},
]
HEADER = "question,context,answer\n"


def loaded(path, content, **settings):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_game("dataset", dataset_name=str(path), **settings)


def texts(game):
    return sorted((*row.views, *row.answers) for row in rows_of(game))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
def test_every_cell_is_read_as_it_is_written(name, tmp_path):
    assert texts(game_on(tmp_path / name, LITERAL)) == [tuple(row.values()) for row in LITERAL]


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_the_way_of_saving_changes_nothing(kind, tmp_path):
    clean = game_on(tmp_path / f"clean.{kind}", [*ROWS, *LITERAL])
    text = (tmp_path / f"clean.{kind}").read_text()
    untidy = "\ufeff\n" + text.replace("question", "Question").replace("answer", "ANSWER") + "\n \n"
    if kind == "csv":
        untidy = untidy.replace("\ufeff", "\ufeffMy questions\n") + ",,\n"
    for name, content in (
        (f"untidy.{kind.upper()}", untidy.replace("\n", "\r\n")),
        (f"pasted.{kind}", text.replace("Then Zo", "Then\xa0Zo").replace("\xeb", "e\u0308")),
        (f"joined.{kind}", text + "\ufeff" + text),
        (f"packed.{kind}.gz", gzip.compress(text.encode())),
    ):
        assert loaded(tmp_path / name, content).args["data_hash"] == clean.args["data_hash"], name


def test_another_separator_needs_the_setting(tmp_path):
    name = write(tmp_path / "a.csv", LITERAL, delimiter=";")
    with pytest.raises(UsageError, match='has \';\' between its columns.*"delimiter": ";"'):
        load_game("dataset", dataset_name=name)
    assert texts(load_game("dataset", dataset_name=name, delimiter=";")) == [tuple(row.values()) for row in LITERAL]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,passage,answer\na,b,c\n", "no column 'context'. Its columns are 'question', 'passage', "),
        ("a.csv", "question,context,answer,Answer\na,b,c,d\n", "columns 'answer' and 'Answer'"),
        ("a.csv", HEADER + "a,b,c\n\na,,c\nd,,c\n", "row 4: its 'context' is empty. 2 rows have a fault"),
        ("a.csv", HEADER + "a,b,c\na,one, two,c\n", "row 3: it has more cells than the header"),
        ("a.csv", HEADER + 'a,b,c\na,b,"c\n', "row 3 opens a quote"),
        ("a.csv", (HEADER + "a,b,c\n").encode("utf-16"), "not UTF-8"),
        ("a.csv", HEADER, "no row to play"),
        ("a.csv", "", "is empty"),
        ("a.jsonl", json.dumps(ROWS[0]) + '\n{"question": "a", "con', "line 2: it is not one whole JSON object"),
        ("a.jsonl", json.dumps(ROWS[0] | {"answer": {"text": []}}), "line 1: its 'answer' is empty"),
        ("a.xlsx", "PK", "Check that it is whole"),
        ("a.xls", "PK", "Save it as one of .csv"),
        ("a.csv", HEADER + 'a,b,c\nd,"e,f\ng,h,i\nj,"k, l",m\n', "row 3 opens a quote"),
        ("a.csv", HEADER + 'a,"b,c\nd,say "e" now,f\n', "row 2 opens a quote"),
        ("a.json", json.dumps({"version": 1, "data": ROWS}), '"field": "data"'),
        ("a.json", json.dumps({"rows": ROWS}, indent=1), '"field": "rows"'),
        ("a.json", json.dumps({"data": [{"title": "t", "paragraphs": [{"qas": []}]}]}), "SQuAD's own format"),
        ("a.json", json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}), "an entry for each column"),
        ("a.json", json.dumps(dict(enumerate(ROWS)), indent=1), "for each column or each row"),
    ],
)
def test_a_fault_is_named_with_its_place(name, content, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        loaded(tmp_path / name, content)


def test_rows_are_skipped_only_on_request_and_counted(tmp_path):
    rows = [*ROWS, ROWS[0] | {"answer": ""}, ROWS[0] | {"context": "long " * 50}]
    game = game_on(tmp_path / "a.csv", rows, skip_bad_rows=True, max_bytes=100)
    assert len(rows_of(game)) == len(ROWS) and "Rows skipped: 2." in game.caveat({})


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_an_answer_is_a_text_a_list_or_squads_object(name, tmp_path):
    answers = ["x", ["x", "y"], {"text": ["x", "z"], "answer_start": [0, 4]}]
    rows = [{"question": "q", "context": "c", "answers": answer} for answer in answers]
    assert sorted(row.answers for row in rows_of(game_on(tmp_path / name, rows))) == [("x",), ("x", "y"), ("x", "z")]


@pytest.mark.parametrize(("answer", "first_choice"), [("No", None), ("B", None), ("1", 0), ("2", 1)])
def test_the_right_choice_is_its_text_letter_or_number(answer, first_choice, tmp_path):
    row = ROWS[0] | {"a": "yes", "b": "no", "answer": answer}
    game = game_on(tmp_path / "a.csv", [row], choices=["a", "b"], first_choice=first_choice)
    assert rows_of(game)[0].answers == ("no",)


def test_a_group_stays_in_one_split_when_rows_are_added(tmp_path):
    rows = [row | {"topic": f"t{number // 2}"} for number, row in enumerate(ROWS)]
    some, every = (
        game_on(tmp_path / f"{count}.csv", rows[:count], group="topic", validation_share=0.1) for count in (25, 40)
    )
    groups = [{row.group for row in rows_of(every, split)} for split in stock.SPLITS]
    assert all(groups) and sum(map(len, groups)) == 20
    assert all(set(rows_of(some, split)) <= set(rows_of(every, split)) for split in stock.SPLITS)


def test_a_datasets_own_splits_are_kept_and_a_held_out_row_is_never_trained_on(tmp_path):
    datasets.Dataset.from_list(ROWS[:31]).to_parquet(tmp_path / "train.parquet")
    datasets.Dataset.from_list(ROWS[30:]).to_parquet(tmp_path / "test.parquet")
    game = load_game("dataset", dataset_name=str(tmp_path))
    answers = {split: {row.answers[0] for row in rows_of(game, split)} for split in stock.SPLITS}
    assert answers["test"] == {row["answer"] for row in ROWS[30:]}
    assert answers["validation"] and answers["train"] | answers["validation"] == {row["answer"] for row in ROWS[:30]}


def test_a_second_start_reads_only_the_rows_that_it_plays(tmp_path):
    first = game_on(tmp_path / "a.csv", [ROWS[0] | {"question": f"q{number}"} for number in range(2000)])
    stock._cached_stock.cache_clear()
    cached = sorted(datasets.config.HF_DATASETS_CACHE.rglob("*.arrow"))
    game = load_game("dataset", dataset_name=str(tmp_path / "a.csv"))
    assert len(draw_tasks(game.env, "test", 0, 5)) == 5 and game.args == first.args
    assert sorted(datasets.config.HF_DATASETS_CACHE.rglob("*.arrow")) == cached


@pytest.mark.parametrize(
    "rows",
    [
        [("a", '"b', "c"), ("d", "e", "f"), ("g", "h", "i")],
        [("a", '"b', "c"), ("d", "e", "f"), ("g", 'a 5"', "i")],
        [("a", '"Hamlet" is a play', "c"), ("d", '"e', 'f"')],
    ],
)
def test_a_stray_quote_in_a_tsv_is_text(rows, tmp_path):
    content = HEADER.replace(",", "\t") + "".join("\t".join(row) + "\n" for row in rows)
    assert texts(loaded(tmp_path / "a.tsv", content)) == rows


def test_quotes_that_enclose_a_cell_are_not_text(tmp_path):
    name = write(tmp_path / "a.tsv", LITERAL, delimiter="\t")
    assert texts(load_game("dataset", dataset_name=name)) == [tuple(row.values()) for row in LITERAL]
    game = loaded(tmp_path / "a.csv", HEADER + '"a, b" ,"Hamlet" is a play,c\n')
    assert texts(game) == [("a, b", '"Hamlet" is a play', "c")]


def test_the_rows_of_a_json_object_are_under_its_field(tmp_path):
    game = loaded(tmp_path / "a.json", json.dumps({"all": {"data": LITERAL}}), field="all.data")
    assert texts(game) == [tuple(row.values()) for row in LITERAL]
    with pytest.raises(UsageError, match="no list under 'data'"):
        load_game("dataset", dataset_name=tmp_path / "a.json", field="data")


def test_a_spreadsheet_is_read_as_it_is_shown(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.append(["Notes on these questions"])
    sheet = book.create_sheet("Rows")
    rows = [["007", "NA", 42], ["b", datetime.date(1969, 7, 20), 0.25], ["c", 0.1 + 0.2, 7]]
    for row in [["A title"], [], ["Question", "Context", "Answer"], *rows]:
        sheet.append(row)
    sheet["C5"].number_format, sheet["C6"].number_format = "0%", "000"
    book.save(tmp_path / "a.xlsx")
    game = load_game("dataset", dataset_name=tmp_path / "a.xlsx")
    assert texts(game) == [("007", "NA", "42"), ("b", "1969-07-20", "25%"), ("c", "0.3", "007")]
    assert "the sheet 'Sheet' is not read" in caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json", "a.jsonl.gz", "a.parquet"])
def test_a_file_that_changes_but_keeps_its_size_and_time_is_read_again(name, tmp_path):
    path, sizes = tmp_path / name, set()
    for answer in ("cat", "dog"):
        rows = [ROWS[0] | {"answer": answer}]
        if name.endswith(".gz"):
            path.write_bytes(gzip.compress(json.dumps(rows[0]).encode(), compresslevel=0))
        elif name.endswith(".parquet"):
            datasets.Dataset.from_list(rows).to_parquet(path)
        else:
            write(path, rows)
        os.utime(path, (1e9, 1e9))
        sizes.add(path.stat().st_size)
        assert rows_of(load_game("dataset", dataset_name=path))[0].answers == (answer,)
    assert len(sizes) == 1
