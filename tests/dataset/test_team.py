"""`load_team`, and the cards that show its call."""

import json
import re
import shutil
import tarfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from collabtrain import Failure, Team, Turn, UsageError, evaluate, load_team, publish
from collabtrain.cli import main
from collabtrain.evaluation.team_loading import intake_of
from collabtrain.games.simulators import worlds
from collabtrain.hub import allowed
from collabtrain.players.local import LocalModel
from collabtrain.records.files import read_json
from collabtrain.report.card import team_call, write_card
from tests.dataset.rows import ROWS, ask_and_tell, game_on, write
from tests.release import record
from tests.toy import Says

ROW = {"question": "What is code 99?", "context": "Code 99 is w99."}


@pytest.fixture(scope="module")
def run(llama_folder, tmp_path_factory):
    """With a role and a token limit for each seat."""
    folder = tmp_path_factory.mktemp("team")
    flags = "--preset smoke --max_steps 1 --num_generations 2 --threads 1 --roles asker holder --seat_max_tokens 3 5"
    data = ["--dataset_name", write(folder / "my.csv"), "--model_name_or_path", llama_folder]
    with pytest.MonkeyPatch.context() as patch, (folder / "said").open("w") as said, redirect_stdout(said):
        patch.setattr("datasets.config.HF_DATASETS_CACHE", folder / "cache")
        main(["train", "dataset", *flags.split(), *data, "--output_dir", str(folder / "run")])
    (folder / "my.csv").unlink()
    return folder / "run"


@pytest.fixture(scope="module")
def team(run):
    return load_team(run)


def record_of(**settings):
    return {"game": "dataset", "level": "rows", "game_args": settings}


def team_of(player, **settings):
    intake = intake_of(record_of(**settings))
    return Team(intake, [player] * intake.game.seats)


def edited(run, folder, **keys):
    shutil.copytree(run / "adapter", folder)
    trained = read_json(folder / "collabtrain.json")
    game_args = trained["game_args"] | keys.pop("game_args", {})
    (folder / "collabtrain.json").write_text(json.dumps(trained | keys | {"game_args": game_args}))
    return folder


def snippet(card):
    return re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]


def test_a_team_reads_and_writes_the_tokens_of_an_evaluation(run, team, tmp_path, monkeypatch):
    turns = []

    def spy(self, requests, reply=LocalModel.reply):
        replies = reply(self, requests)
        turns.extend((self.adapter, tuple(turn.tokens.prompt), tuple(turn.tokens.completion)) for turn in replies)
        return replies

    monkeypatch.setattr(LocalModel, "reply", spy)
    evaluate(game_on(tmp_path / "my.csv", ROWS[:4]), str(run), split="all", episodes=4)
    evaluated = set(turns)
    turns.clear()
    results = team(ROWS[:4])
    assert len(turns) == 12 and set(turns) <= evaluated
    assert {(adapter, len(written)) for adapter, _, written in turns} == {("default", 3), ("role_holder", 5)}
    assert [message.seat for message in results[3].messages] == [0, 1, 0]
    assert results[3] == team(question=ROWS[3]["question"], context=ROWS[3]["context"])


def test_later_calls_compile_nothing(team):
    team(ROW)
    compiled = worlds._reset._cache_size(), worlds._step._cache_size()
    assert len(team(ROWS[:7])) == 7 and team([]) == []
    assert (worlds._reset._cache_size(), worlds._step._cache_size()) == compiled


def lists(number):
    return {"facts": [f"Fact {number}.{item}" for item in range(2 + number % 3)], "goal": f"Goal {number}"}


@pytest.mark.parametrize(
    ("settings", "make"),
    [
        ({"messages": 5, "prompts": {"first": "Speak."}}, lambda n: ROWS[n]),
        ({"views": ["a", "b", "c"], "shared": "s"}, lambda n: {"a": n, "b": n + 0.5, "c": True, "s": "x" * (n % 2)}),
        ({"views": "facts", "shared": "goal"}, lists),
        ({"views": "facts", "seats": 2}, lists),
        ({"views": ["question", "answer"], "answer": "context"}, lambda n: ROWS[n]),
        ({"views": ["My-Query", "doc.Body"]}, lambda n: {"my_query": f"q{n}", "Doc": {"body": f"b{n}", "gold": 1}}),
        ({"choices": "options"}, lambda n: ROWS[n] | {"options": [f"w{n}", "v", "Both A and B"]}),
    ],
)
def test_every_layout_gets_the_prompts_of_an_evaluation(settings, make, tmp_path):
    rows = [{"answer": "x"} | make(number) for number in range(6)]
    game = game_on(tmp_path / "my.jsonl", rows, **settings)
    evaluated, used = (Says(lambda request: f"Message {request.turn}") for _ in range(2))
    evaluate(game, evaluated, split="all", episodes=6)
    intake = intake_of(record_of(**json.loads(json.dumps(game.args))) | {"roles": ["shared"] * game.seats})
    results = Team(intake, [used] * game.seats)(rows)
    chats = [request.chat for request in evaluated.requests]
    assert all(request.chat in chats for request in used.requests)
    assert len(used.requests) == sum(len(result.messages) for result in results) >= 18


def test_a_teachers_team_needs_neither_teacher_nor_data(tmp_path):
    rows = [{"question": row["question"], "context": row["context"]} for row in ROWS]
    game = game_on(tmp_path / "my.csv", rows, answer="none", teacher=Says(ask_and_tell))
    recorded = record_of(**game.args)
    (tmp_path / "my.csv").unlink()
    for trained in (recorded, allowed.trained_with(recorded)):
        assert Team(intake_of(trained), [Says(ask_and_tell)] * 2)(ROW).answer == "w99"


def test_answers_come_in_the_order_of_the_rows(monkeypatch):
    monkeypatch.setattr("collabtrain.evaluation.team.BATCH", 2)
    speaker = Says(ask_and_tell)
    unlabelled = team_of(speaker, answer="none", scorer="no_such_module:score", dataset_name="gone.csv")
    rows = [ROWS[3], ROWS[1], ROWS[3] | {"answer": "secret", 5: None}]
    assert [result.answer for result in unlabelled(iter(rows))] == ["w3", "w1", "w3"]
    assert "secret" not in str([request.chat for request in speaker.requests])
    assert unlabelled([{"QUESTION": ROW["question"]}], context=ROW["context"])[0].answer == "w99"


@pytest.mark.parametrize(
    ("reply", "options", "answer", "valid"),
    [
        ("The answer is **w99**.", None, "w99", True),
        ("The answer is __init__.", None, "__init__", True),
        (Turn("The answer is w", cut=True), None, "w", False),
        ("I think the answer is: new york!", ("New York", "Oslo"), "New York", True),
        ("The answer is Lima.", np.array(["New York", "Oslo"]), "Lima", False),
    ],
)
def test_the_answer_is_read_as_the_game_reads_it(reply, options, answer, valid):
    settings, cells = ({}, {}) if options is None else ({"choices": "options"}, {"options": options})
    result = team_of(Says(lambda request: reply), **settings)(question=np.int64(7), context="w99 __init__", **cells)
    assert (result.answer, result.valid) == (answer, valid)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (None, {"question": "a"}, "The row has no column 'context'. This team reads 'question', 'context'."),
        (None, {"question": "a", "contxt": "b"}, "Unknown column 'contxt'. Did you mean 'context'?"),
        ({"question": "a", "contxt": "b"}, {}, "Did you mean 'context' for 'contxt'?"),
        (ROW, {"temperature": 1}, "Unknown column 'temperature'"),
        ([ROW, ROW | {"context": " "}], {}, "Row 2: its 'context' is empty."),
        (ROW | {"context": None}, {}, "its 'context' is empty"),
        (ROW | {"context": b"bytes"}, {}, "holds bytes, and not text"),
        (ROW | {"context": "\udc80"}, {}, "lone surrogate"),
        (ROW | {"Context": "b"}, {}, "has the columns 'context' and 'Context'"),
        ("What is code 1?", {}, "list of dicts, not str."),
        (["What is code 1?"], {}, "not list of str."),
        ([ROW, ROW | {"context": "long " * 5000}], {}, "Row 2 is too long: agent 1 needs"),
    ],
)
def test_a_bad_row_is_refused_before_any_is_played(team, rows, columns, message, monkeypatch):
    monkeypatch.setattr(LocalModel, "reply", lambda *unused: pytest.fail("A row was played."))
    with pytest.raises(UsageError, match=re.escape(message)):
        team(rows, **columns)


@pytest.mark.parametrize(
    ("failure", "message"),
    [(Failure("truncated"), "too long"), (Failure("time-out", lost=True), "no answer: time-out")],
)
def test_a_broken_dialogue_gives_no_answer(failure, message):
    with pytest.raises(UsageError, match=message):
        team_of(Says(lambda request: failure if request.turn == 2 else "The answer is w1."))(ROW)


def test_a_checkpoint_and_a_published_adapter_are_the_same_team(run, team, llama_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    publish(run, "user/name", base_model="some/base", dry_run=tmp_path / "out")
    assert load_team(tmp_path / "out", base_model=llama_folder)(ROW) == team(ROW)
    assert len(load_team(run / "checkpoint-1")(ROW).messages) == 3
    card = (tmp_path / "out" / "README.md").read_text()
    assert "load_team('user/name')\nresult = team(question='...', context='...')" in snippet(card)
    assert "Share of the solo score reached" in card


def test_what_publishing_withholds_is_asked_for(run, llama_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    prompts, out = {"holder": "Zebra."}, tmp_path / "out"
    source = edited(run, tmp_path / "mine", game_args={"prompts": prompts}, fixed_seats=["1=my_agents:desk"])
    publish(source, "user/name", base_model="some/base", dry_run=out)
    texts = (out / "README.md").read_text() + (out / "collabtrain.json").read_text()
    assert "prompts={...}, fixed_seats={1: 'PLAYER'})" in texts and not re.search("Zebra|my_agents", texts)
    with pytest.raises(UsageError, match=r"Give load_team prompts=\.\.\. again"):
        load_team(out)
    with pytest.raises(UsageError, match="fixed_seats={1: 'PLAYER'}"):
        load_team(out, prompts=prompts)
    whole = load_team(out, prompts=prompts, base_model=llama_folder, fixed_seats={1: lambda chat: chat[0]["content"]})
    assert whole(ROW).messages[1].text == "Zebra."


def test_a_fixed_seat_keeps_its_model_and_no_code_is_run_unasked(run, team, llama_folder, tmp_path):
    adapter = edited(run, tmp_path / "run" / "adapter")
    trained, job = read_json(adapter / "collabtrain.json"), read_json(run / "job.json")
    trained.pop("fixed_seats", None)
    (adapter / "collabtrain.json").write_text(json.dumps(trained))

    def fix(entry):
        (tmp_path / "run" / "job.json").write_text(json.dumps(job | {"settings": {"fixed_seats": [entry]}}))
        return load_team(adapter)

    assert fix(f"1={llama_folder}")(ROW) == load_team(run, fixed_seats={1: llama_folder})(ROW) != team(ROW)
    with pytest.raises(UsageError, match="fixed_seats={1: 'my_agents:desk'}"):
        fix("1=my_agents:desk")
    with pytest.raises(UsageError, match="seats 0 to 1"):
        load_team(run, fixed_seats={2: llama_folder})


def test_other_sources_are_refused_with_what_to_use(run, llama_folder, tmp_path):
    maze = edited(run, tmp_path / "maze", game="maze", level="local")
    for source in (maze, llama_folder, tmp_path / "missing"):
        with pytest.raises(UsageError, match=r"collabtrain\.converse"):
            load_team(source)
    with pytest.raises(UsageError, match="Unknown setting 'mesages'"):
        load_team(run, mesages=3)


def test_a_dataset_in_a_mix_is_found(run, tmp_path):
    mix = ['Dataset{"dataset_name": "gone.csv", "views": ["a", "b", "c"]}=0.5']
    mixed = load_team(edited(run, tmp_path / "maze", game="maze", level="local", mix=mix))
    assert [message.seat for message in mixed(a="1", b="2", c="3").messages] == [0, 1, 2, 0]
    assert len(load_team(edited(run, tmp_path / "own", mix=mix))(ROW).messages) == 3


def test_a_released_adapter_is_a_team(tmp_path, monkeypatch):
    with tarfile.open(record.HERE / "7f3bd08" / "files.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    record.move_root(tmp_path, record.ROOT_MARK, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    Path(read_json("rows/adapter/collabtrain.json")["game_args"]["dataset_name"]).unlink()
    assert [message.seat for message in load_team("rows")(ROW).messages] == [0, 1, 0]
    assert read_json("rows/summary.json")["reached"] is None


def test_a_run_shows_the_call_and_its_adapters_have_cards(run):
    shown = f"  team = load_team({str(run)!r})\n  result = team(question='...', context='...')\n"
    assert shown in run.with_name("said").read_text()
    card, summary = (run / "adapter" / "README.md").read_text(), read_json(run / "summary.json")
    team = summary["stages"]["final"]["scores"]["team"]
    assert f"{team['mean']:.2f} [{team['low']:.2f}, " in card and summary["reached_reason"] in card
    variables = {}
    exec(snippet(card), variables)
    assert len(variables["result"].messages) == 3
    cards = [path.read_text() for path in run.rglob("README.md")]
    assert len(cards) >= 3 and all("load_team(" in text and "More Information Needed" not in text for text in cards)


def test_a_card_of_the_users_own_is_kept(tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    write_card(tmp_path, record_of() | {"warm_start": None}, "some/base")
    assert (tmp_path / "README.md").read_text() == "Mine"


@pytest.mark.parametrize("column", ["class", "a.b", "ﬁ", "x\n```\n<img src=x>\x1b[2J'{{ 7 * 7 }}"])
def test_a_columns_name_stays_text(column, tmp_path):
    trained = record_of(views=["question", column], choices="options") | {"warm_start": None}
    write_card(tmp_path, trained, "some/base")
    card = (tmp_path / "README.md").read_text()
    assert card.count("```") == 2 and "\x1b" not in card + team_call(".", trained)
    call = snippet(card).splitlines()[2].removeprefix("result = ")
    assert eval(call, {"team": dict}) == {"question": "...", column: "...", "options": ["...", "..."]}
