"""Which rows are held out."""

import json
from types import SimpleNamespace

import datasets
import openpyxl
import pytest

from collabenvs.dataset.splits import SPLITS
from collabtrain import UsageError, load_game
from tests.dataset.rows import FERRIES, ROWS, game_on, rows_of, write


def answers(game, split):
    return {row.answers[0] for row in rows_of(game, split)}


def codes(rows):
    return {row["answer"] for row in rows}


def marked(*names):
    """The first 20 rows get the first name, and five get each of the others."""
    marks = [names[0]] * 20 + [name for name in names[1:] for _ in range(5)]
    return [row | {"split": mark} for row, mark in zip(ROWS, marks, strict=False)]


@pytest.mark.parametrize("name", ["eval", "Evaluation", "holdout", "held-out", "hold_out", "TEST", "test_matched"])
def test_usual_names_are_held_out(name, tmp_path):
    assert answers(game_on(tmp_path / "a.csv", marked("train", name)), "test") == codes(ROWS[20:25])
    (folder := tmp_path / "data").mkdir()
    write(folder / "train.csv", ROWS[:20])
    write(folder / f"{name}.jsonl", ROWS[20:25])
    assert answers(load_game("dataset", dataset_name=folder), "test") == codes(ROWS[20:25])


def test_an_eval_beside_a_test_split_is_for_validation(tmp_path):
    game = game_on(tmp_path / "a.csv", marked("train", "eval", "test"))
    assert [answers(game, split) for split in SPLITS] == [codes(ROWS[:20]), codes(ROWS[20:25]), codes(ROWS[25:30])]


@pytest.mark.parametrize("name", ["secret", "tset", "2", "train+test", "not train", ""])
def test_any_other_name_is_refused(name, tmp_path):
    with pytest.raises(UsageError, match="a.csv, row 22: .*train, validation or test"):
        game_on(tmp_path / "a.csv", marked("train", name))


def test_a_file_of_no_split_is_named_and_can_be_chosen(tmp_path, caplog):
    for name, rows in (("train.csv", ROWS[:20]), ("test.csv", ROWS[20:30]), ("extra.csv", ROWS[30:])):
        write(tmp_path / name, rows)
    (tmp_path / "more.ods").write_text("x")
    with pytest.raises(UsageError, match="extra.csv, row 2: it is not clear which split 'extra' is"):
        load_game("dataset", dataset_name=tmp_path)
    assert "more.ods' is not read" in caplog.text
    game = load_game("dataset", dataset_name=tmp_path, splits={"validation": "extra.csv"})
    assert [answers(game, split) for split in SPLITS] == [codes(ROWS[:20]), codes(ROWS[30:]), codes(ROWS[20:30])]
    with pytest.raises(UsageError, match="no split 'xtra'. It has: 'extra', 'test', 'train'"):
        load_game("dataset", dataset_name=tmp_path, splits={"validation": "xtra"})


def test_files_that_name_no_split_are_all_read(tmp_path):
    write(tmp_path / "monday.csv", ROWS[:20])
    write(tmp_path / "tuesday.jsonl", ROWS[20:])
    assert len(rows_of(load_game("dataset", dataset_name=tmp_path))) == 40


def test_saved_datasets_and_sheets_keep_their_splits(tmp_path):
    parts = {"train": ROWS[:30], "test": ROWS[30:]}
    tables = datasets.DatasetDict({name: datasets.Dataset.from_list(rows) for name, rows in parts.items()})
    tables.save_to_disk(tmp_path / "saved")
    book = openpyxl.Workbook()
    for name, rows in parts.items():
        sheet = book.create_sheet(name.title())
        for cells in (rows[0], *(row.values() for row in rows)):
            sheet.append(list(cells))
    book.save(tmp_path / "a.xlsx")
    for name in ("saved", "a.xlsx"):
        assert answers(load_game("dataset", dataset_name=tmp_path / name), "test") == codes(ROWS[30:])


def test_the_hubs_splits_are_chosen_and_its_revision_is_kept(monkeypatch):
    unlabelled = [row | {"answer": ""} for row in ROWS[35:]]
    parts = {"train_sft": ROWS[:20], "train_gen": ROWS[20:30], "validation_matched": ROWS[30:35], "test": unlabelled}
    tables = {name: datasets.Dataset.from_list(rows) for name, rows in parts.items()}
    asked = []

    def builder(name, config, revision):
        asked.append(revision)
        return SimpleNamespace(hash="c0ffee", download_and_prepare=lambda: None, as_dataset=lambda: tables)

    monkeypatch.setattr(datasets, "load_dataset_builder", builder)
    game = load_game("dataset", dataset_name="some/rows", splits={"train": "train_sft", "test": "validation_matched"})
    assert answers(game, "test") == codes(ROWS[30:35])
    assert answers(game, "train") | answers(game, "validation") == codes(ROWS[:20])
    assert "Revision: c0ffee. Rows skipped: 15." in game.caveat({})
    load_game("dataset", **json.loads(json.dumps(game.args)))
    assert asked == [None, "c0ffee"]


@pytest.mark.parametrize("views", [["question", "context"], ["context", "question"]])
def test_rows_that_share_a_context_stay_in_one_split(views):
    game = load_game("dataset", dataset_name=FERRIES, views=views)
    contexts = [{row.views[views.index("context")] for row in rows_of(game, split)} for split in SPLITS]
    assert sum(map(len, contexts)) == 20 and "Overlap" not in game.caveat({})
    train, validation, test = (len(rows_of(game, split)) for split in SPLITS)
    assert train >= 32 and validation >= 16 and test >= 16


def test_rows_that_share_one_dealt_passage_stay_in_one_split(tmp_path):
    rows = [row | {"context": [f"Topic {n // 4}.", f"Fact {n}.", "Be brief."]} for n, row in enumerate(ROWS)]
    game = game_on(tmp_path / "a.jsonl", rows, views="context", shared="question")
    topics = [{row.views[0] for row in rows_of(game, split)} for split in SPLITS]
    assert all(topics) and sum(map(len, topics)) == 10 and "Overlap" not in game.caveat({})


def test_too_few_contexts_are_split_by_row_and_results_say_so(tmp_path):
    game = game_on(tmp_path / "a.csv", [row | {"context": f"Page {n % 2}."} for n, row in enumerate(ROWS)])
    count = len(rows_of(game, "test"))
    assert count and f"Overlap: {count} of {count} test rows" in game.caveat({})


def test_added_rows_move_no_test_row(tmp_path):
    rows = [{"question": f"q{n}", "context": f"c{n // 3}", "answer": f"a{n}"} for n in range(900)]
    some, every = (game_on(tmp_path / f"{count}.csv", rows[:count]) for count in (300, 900))
    assert answers(some, "test") == answers(every, "test") & codes(rows[:300])


def test_a_run_of_the_first_release_keeps_its_splits():
    stored = {"dataset_name": FERRIES, "group": None, "validation_share": 0.1, "data_hash": "c47d1222b5b924be"}
    game = load_game("dataset", **stored)
    assert [len(rows_of(game, split)) for split in SPLITS] == [54, 4, 22]
    assert game.caveat({}) == (
        "Rows: 54 train, 4 validation, 22 test (hash c47d1222b5b924be). "
        "Overlap: 22 of 22 test rows share a context with a training row."
    )
    with pytest.raises(UsageError, match="its rows or splits differ"):
        load_game("dataset", dataset_name=FERRIES, data_hash=stored["data_hash"])


def test_a_row_that_its_file_or_its_column_holds_out_is_not_trained_on(tmp_path):
    write(tmp_path / "train.csv", marked("train", "test"))
    write(tmp_path / "test.csv", [row | {"split": "train"} for row in ROWS[25:]])
    for splits in (None, {"train": "train"}):
        assert answers(load_game("dataset", dataset_name=tmp_path, splits=splits), "test") == codes(ROWS[20:])
