"""Rows with no labels, whose answers come from a teacher."""

import json
import re
import shutil
import weakref

import pytest

from collabenvs.dataset import asking
from collabenvs.dataset.asking import Reply
from collabenvs.dataset.columns import Row
from collabenvs.dataset.labelling import answer_in
from collabtrain import (
    UsageError,
    evaluate,
    load_game,
    load_player,
    load_settings,
    load_team,
    read_episodes,
    write_report,
)
from collabtrain.cli import main
from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.sampler import fill
from collabtrain.games.tasks import draw_tasks
from collabtrain.hub import allowed
from collabtrain.models.loading import load_tokenizer
from collabtrain.records import answers
from collabtrain.records.migrate import migrate
from collabtrain.rollout import begin
from tests.dataset.rows import ROWS, ask_and_tell, game_on, rows_of, told, write
from tests.players.test_endpoint import completion, error, serving
from tests.toy import Says
from tests.training.test_runs import read, refusal

BARE = [{"question": row["question"], "context": row["context"]} for row in ROWS]
TINY = ["--preset", "smoke", "--max_completion_length", "3", "--num_generations", "2", "--threads", "1"]
SPLITS = ("train", "validation", "test")


def code_in(chat):
    return "The answer is " + re.search(r"is (w\d+)\.", str(chat))[1] + "."


def reader():
    return Says(lambda request: code_in(request.chat))


def keys_of(game):
    tasks = game.env.listed_tasks("all", 0, 1000)
    return sorted(game.alone().answer_key(start.world.state, 0, ()) for start in begin(game, tasks))


@pytest.fixture
def server():
    with serving() as server:
        server.trouble = lambda request: (200, completion(code_in(request["messages"]))) if asks(request) else None
        yield server


def asks(request):
    return "What is code" in str(request["messages"])


def test_the_key_is_the_teachers_answer_and_the_score_is_agreement(tmp_path):
    teacher = reader()
    rows = [row | {"Answer": "secret" if number % 2 else ""} for number, row in enumerate(BARE)]
    game = game_on(tmp_path / "my.csv", rows, answer="None", teacher=teacher)
    assert not teacher.requests
    assert keys_of(game) == sorted(f"The answer is {row['answer']}." for row in ROWS)
    assert len(teacher.requests) == 40 and not any("secret" in told(request) for request in teacher.requests)
    assert list(game.columns(begin(game, draw_tasks(game.env, "train", 0, 1))[0].world.state)) == list(BARE[0])

    results = evaluate(game, Says(ask_and_tell), output_dir=tmp_path / "out")
    assert (results["metric"], results["scores"]["team"]["mean"]) == ("agreement", 1)
    assert set(results["details"]["team"]["other_scores"]) == {"exact_agreement", "contains_teacher_answer"}
    assert "model-labelled, by a player in Python (says)" in results["caveat"]
    public = allowed.results(results)
    assert "by a player in Python, so" in public["caveat"] and "says" not in str(public["game_args"])


@pytest.mark.parametrize(
    ("text", "answer", "fault"),
    [
        ("The answer is Bob. He steers the ship.", "Bob", ""),
        ("Let me see. It is there.\nThe answer is **Dr. J. Li**.\n\nAnything else?", "Dr. J. Li", ""),
        ("3.5 km", "3.5 km", ""),
        ("The answer is no.", "no", ""),
        ("The answer is I Am Legend.", "I Am Legend", ""),
        ("  ", "", "empty"),
        ("The answer is ", "", "empty"),
        ("I’m sorry, but I can’t help with that.", "", "refused"),
        ("The answer is not mentioned in the context.", "", "refused"),
        ("I don't know.", "", "refused"),
        ("Ships are fine things. Bob has one. So has Ann.", "", "rambling"),
        ("The answer is " + "very " * 30, "", "rambling"),
    ],
)
def test_an_answer_is_read_from_a_reply(text, answer, fault):
    assert answer_in(Reply(text), Row(("q", "c"), (), (), (), ""), "The answer is") == (answer, fault)


def test_choices_and_lists_are_labelled_and_rows_with_no_usable_reply_are_counted(tmp_path):
    rows = [{"facts": [f"case {n}.", "b", "c"], "options": ["Red road", "I don't know"]} for n in range(30)]
    replies = ["The answer is the red road.", "I don't know", "Green."]
    teacher = Says(lambda request: replies[int(re.search(r"case (\d+)", told(request))[1]) % 3])
    game = game_on(tmp_path / "my.jsonl", rows, views="facts", choices="options", answer="none", teacher=teacher)
    assert keys_of(game) == ["The answer is I don't know."] * 10 + ["The answer is Red road."] * 10
    assert game.metric == "agreement" and "Left out for their replies: 10 naming no one choice." in game.caveat({})
    assert {request.view.choices[0] for request in teacher.requests} == set(rows[0]["options"])
    with pytest.raises(UsageError, match=r"no usable answer.*40 refused"):
        keys_of(game_on(tmp_path / "my.csv", answer="none", teacher=lambda chat: "I cannot help."))


def test_a_large_file_is_labelled_up_to_the_limits_and_no_row_twice(tmp_path):
    teacher = reader()
    limits = {"train": 5, "validation": 2, "test": 1}
    game = game_on(tmp_path / "my.csv", BARE, answer="none", teacher=teacher, teacher_rows=limits)
    assert {split: len(game.env.listed_tasks(split, 0, 99)) for split in SPLITS} == limits
    assert len(teacher.requests) == 8
    assert len(keys_of(game_on(tmp_path / "other.jsonl", BARE[::-1], answer="none", teacher=teacher))) == 40
    assert len(teacher.requests) == 40
    keys_of(game_on(tmp_path / "my.csv", BARE, answer="none", teacher=teacher, prompts={"solo": "Read."}))
    assert len(teacher.requests) == 80


def test_labelling_goes_on_after_an_outage(server, tmp_path):
    working = server.trouble
    server.trouble = lambda request: error(500, "down") if len(server.requests) > 21 else working(request)
    settings = {"answer": "none", "teacher": load_player(server.name, retries=0)}
    with pytest.raises(UsageError, match="were lost. The others are kept"):
        keys_of(game_on(tmp_path / "my.csv", BARE, **settings))
    answered = sum(map(asks, server.requests[:21]))
    server.requests.clear()
    server.trouble = working
    assert len(keys_of(game_on(tmp_path / "my.csv", BARE, **settings))) == 40
    assert len(server.requests) == 40 - answered < 40


@pytest.mark.parametrize("group", ["auto", None, "topic"])
def test_splits_do_not_depend_on_the_answers(group, tmp_path):
    def questions(game):
        return [{row.views for row in rows_of(game, split)} for split in SPLITS]

    rows = [row | {"topic": str(number // 3)} for number, row in enumerate(ROWS)]
    unlabelled = game_on(tmp_path / "a.csv", rows, group=group, answer="none", teacher=reader())
    assert questions(unlabelled) == questions(game_on(tmp_path / "b.csv", rows, group=group))

    untidy = [*(row | {"answer": "other"} for row in rows[:9]), *rows[:25], *(r | {"answer": ""} for r in rows[25:])]
    labelled = game_on(tmp_path / "c.csv", untidy, group=group, skip_bad_rows=True, splits_ignore_answers=True)
    unlabelled = game_on(tmp_path / "c.csv", untidy, group=group, answer="none", teacher=reader())
    assert sum(map(len, questions(labelled))) == 25
    assert all(map(set.issubset, questions(labelled), questions(unlabelled)))


def test_a_column_called_none_is_not_guessed_at(tmp_path):
    rows = [row | {"None": "x"} for row in BARE]
    with pytest.raises(UsageError, match="has a column called none"):
        game_on(tmp_path / "my.csv", rows, answer="none", teacher=reader())
    old = migrate("collabtrain.json", {"game_args": {"dataset_name": str(tmp_path / "my.csv"), "answer": "none"}})
    assert keys_of(load_game("dataset", **old["game_args"])) == ["The answer is x."] * 40


def test_a_local_teacher_gives_a_quoted_phrase_and_is_freed(llama_folder, tmp_path, monkeypatch):
    models, prompts = [], []

    def dictate(sampler, continuations):
        tokenizer = load_tokenizer(llama_folder)
        models.append(weakref.ref(sampler.model))
        real(sampler, continuations)
        for each in continuations:
            prompts.append(tokenizer.decode(each.prompt))
            each.ids.clear()
            text = "on " * 99 if "code 7?" in prompts[-1] else 'Oslo", and so on'
            ids = tokenizer.encode(text, add_special_tokens=False)[: each.budget]
            fill(each, ids, [0.0] * len(ids))

    real = ModelSampler.sample
    monkeypatch.setattr(ModelSampler, "sample", dictate)
    data = write(tmp_path / "my.csv", BARE)
    _, job = load_settings("dataset", "smoke", dataset_name=data, answer="none", model_name_or_path=llama_folder)
    assert len(prompts) == 40 and all(prompt.endswith('The answer is "') for prompt in prompts)
    assert not any(model() for model in models)
    game = load_game("dataset", **job.game_args)
    assert keys_of(game) == ["The answer is Oslo."] * 39 and "1 cut off" in game.caveat({})
    assert game.args["labelled_by"].startswith("a local model (llama")


def test_a_run_keeps_its_answers_and_is_scored_on_true_ones(server, llama_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    write(tmp_path / "my.csv", [bare | {"truth": row["answer"]} for bare, row in zip(BARE, ROWS, strict=True)])
    train = ["train", "dataset", "--dataset_name", "my.csv", "--answer", "none", "--model_name_or_path", llama_folder]
    train += [*TINY, "--output_dir", "run"]
    main([*train, "--teacher", server.name, "--max_steps", "1"])
    assert "model-labelled, by openai:model," in capsys.readouterr().out
    assert sum(map(asks, server.requests)) == 40
    server.requests.clear()

    def evaluated(folder, *flags, player="run"):
        main(["eval", player, "--episodes", "4", "--threads", "1", "--output_dir", folder, *flags])
        results = read(tmp_path / folder / "results.json")
        game = load_game("dataset", **results["game_args"])
        rows = [each.task["row"] for each in read_episodes(tmp_path / folder / "episodes.jsonl")]
        return results, [game.env.stock.row(high << 32 | low).views for high, low in rows]

    shutil.rmtree(answers.store())
    resume = [*train, "--max_steps", "2", "--resume_from_checkpoint"]
    assert "labelled by openai:model, not" in refusal(capsys, [*resume, "--teacher", llama_folder])
    main([*resume, "--teacher", server.name])
    shutil.rmtree(answers.store())
    write_report(["run"], "page.html")
    assert "cannot be loaded" not in (tmp_path / "page.html").read_text()
    shutil.rmtree(answers.store())
    agreed, rows = evaluated("agreed")
    assert agreed["game_args"] == read(tmp_path / "run" / "job.json")["game_args"]
    true, true_rows = evaluated("true", "--answer", "truth")
    assert (agreed["metric"], true["metric"], true["training_tasks"]) == ("agreement", "f1", 0)
    assert true_rows == rows and "model-labelled" not in true["caveat"]

    main(["publish", "run", "--repo_id", "user/name", "--base_model", "some/base", "--dry_run", "out"])
    assert "model-labelled, by openai:model," in (tmp_path / "out" / "README.md").read_text().replace("\\", "")
    assert not any(b"127.0.0.1" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))
    assert not list((tmp_path / "out").rglob(answers.FILE))

    # An adapter's own file cannot name a teacher.
    shutil.copytree("run/adapter", "downloaded")
    record = read(tmp_path / "downloaded" / "collabtrain.json")
    record["game_args"] |= {"teacher": server.name, "teacher_answers": None}
    (tmp_path / "downloaded" / "collabtrain.json").write_text(json.dumps(record))
    assert "Name a teacher with --teacher" in refusal(capsys, ["eval", "downloaded", "--threads", "1"])
    assert len(load_team("downloaded")(**BARE[0]).messages) == 3
    assert not server.requests
    shutil.rmtree(answers.store())
    results, _ = evaluated("named", "--teacher", server.name, player="downloaded")
    assert f" {sum(map(asks, server.requests))} test " in results["caveat"]


def test_a_teacher_is_named_without_its_address(tmp_path):
    assert asking.name_of("openai:/models/big@https://me:secret@host/v1") == "openai:big"
    assert asking.name_of(str(tmp_path)) == f"a local model ({tmp_path.name})"
    assert asking.name_of("org/model") == "org/model"
