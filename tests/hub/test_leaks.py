"""No text of a user's rows, and no name of their file, is in what `publish` writes without `--dataset`."""

import json
import random
import re
import shlex
import shutil
import string
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from collabtrain import PythonGame, load_game, publish, read_episodes, run
from collabtrain.cli import main
from collabtrain.episode import Finding, Turn
from collabtrain.hub.usage import first_prompt
from collabtrain.players.local import LocalModel
from collabtrain.records.files import read_json
from collabtrain.report.card import known_intake
from tests import tiny
from tests.dataset.rows import told, write

SECRET = re.compile(r"zq[a-z]{8}", re.IGNORECASE)


def secret(rng):
    return "zq" + "".join(rng.choices(string.ascii_lowercase, k=8))


def secret_file(folder, rng, suffix):
    """Every cell, the file and its folder have a word that no template or tokenizer does."""
    rows = []
    for _ in range(40):
        options = [secret(rng) for _ in range(3)]
        row = {"id": secret(rng), "question": f"{secret(rng)}?", "context": f"{secret(rng)} é {options[0]}"}
        rows.append(row | {"answer": options[0]} | dict(zip("abc", options, strict=True)))
    path = Path(folder, secret(rng), secret(rng) + suffix)
    path.parent.mkdir()
    return write(path, rows), rows


@dataclass(frozen=True)
class Lookup(PythonGame):
    """A user's game, which puts its rows wherever a game can put text."""

    name = "lookup"
    path: str = ""
    examples: tuple = ()
    ids: tuple = ()
    style: str = "plain"
    rounds: int = 1

    def setup(self, rng):
        return {"row": json.loads(rng.choice(Path(self.path).read_text().splitlines())), "said": None}

    def observe(self, state, seat):
        return state["row"]["context" if seat else "question"]

    def legible(self, state, seat, text, dialogue):
        return not seat

    def referee(self, state, messages):
        return [messages[-1].text] if len(messages) == self.seats else []

    def step(self, state, action):
        state["said"] = action

    def ended(self, state):
        return state["said"] is not None

    def score(self, state):
        return state["row"]["answer"] in (state["said"] or "")

    def extra_scores(self, state, dialogue):
        return {f"right_on_{state['row']['id']}": 1.0}

    def diagnose(self, before, after, earlier, turns):
        return [Finding(f"about {before['row']['id']}", 0, label=before["row"]["answer"])]

    def caveat(self, job):
        return f"Read from {self.path}."


def own_rows(path, rows):
    return load_game("dataset", dataset_name=path), {}


def options_and_an_example(path, rows):
    prompts = {"solo": f"Answer as here: {rows[0]['question']} {rows[0]['answer']}"}
    return load_game("dataset", dataset_name=path, choices=["a", "b", "c"], group="id", prompts=prompts), {}


def rows_in_a_mix(path, rows):
    mix = [f"{name}{json.dumps({key: path})}=0.5" for name, key in [("Dataset", "dataset_name"), (LOOKUP, "path")]]
    return load_game("ask"), {"mix": mix}


def a_python_game(path, rows):
    return Lookup(path=path, examples=(rows[0]["context"],), ids=(90210417, 90210418), rounds=2), {}


LOOKUP = f"{__name__}:Lookup"


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)


def trained_on(game, monkeypatch, **settings):
    """A real run, in whose tests the model quotes all that it is told."""
    reply = LocalModel.reply

    def quoting(self, requests):
        quotes = [" ".join(SECRET.findall(told(request))[-2:]) + " and so on" for request in requests]
        turns = zip(reply(self, requests), quotes, strict=True)
        return [
            replace(turn, text=quote, thinking=quote, cut=False) if isinstance(turn, Turn) else turn
            for turn, quote in turns
        ]

    monkeypatch.setattr(LocalModel, "reply", quoting)
    run(tiny.trainer(game, "run", test_episodes=3, validation_episodes=2, **settings))
    return Path("run")


def published(folder, name="out", **options):
    publish(folder, "user/x", dry_run=name, **options)
    return {path.relative_to(name).as_posix(): path.read_bytes().decode("latin-1") for path in Path(name).rglob("*.*")}


def leaks(files):
    texts = {name: re.sub(r'base64,[^"]*', "", text) for name, text in files.items()}  # plots spell anything
    return {name: found for name, text in texts.items() if (found := SECRET.findall(name + text)[:3])}


@pytest.mark.parametrize(
    ("seed", "case"), list(enumerate([own_rows, options_and_an_example, rows_in_a_mix, a_python_game]))
)
def test_nothing_of_the_rows_is_published(seed, case, tmp_path, monkeypatch):
    rng = random.Random(seed)
    path, rows = secret_file(tmp_path if seed % 2 else ".", rng, ".jsonl" if seed else ".csv")
    game, settings = case(path, rows)
    folder = trained_on(game, monkeypatch, **settings)
    stored = [episode for file in folder.glob("tests/final*/episodes.jsonl") for episode in read_episodes(file)]
    assert any(SECRET.search(turn.text) for episode in stored for turn in episode.turns)

    # Other releases store other keys, and any of them may hold a row.
    summary, trained = read_json(folder / "summary.json"), read_json(folder / "adapter" / "collabtrain.json")
    final = summary["stages"]["final"]
    for record in (summary, trained, final, final["details"]["team"], final["players"][0]):
        record |= {"error": f"Failed on {secret(rng)}", "by_row": {secret(rng): 1.0}, "notes": [[secret(rng)]]}
    final["players"][0]["extra_body"] = {"guided_choice": [rows[0]["answer"]]}
    trained["earlier"] = [{"game": "dataset", "level": "rows", "prompts": {"solo": rows[0]["question"]}}]
    (folder / "summary.json").write_text(json.dumps(summary))
    (folder / "adapter" / "collabtrain.json").write_text(json.dumps(trained))

    files = published(folder, base_model="some/base")
    assert leaks(files) == {} and not any("90210417" in text for text in files.values())
    shown = json.loads(files["results/1/summary.json"])
    assert shown["stages"]["final"]["scores"] == final["scores"] and shown["mix"].keys() == summary["mix"].keys()

    shutil.rmtree(Path(path).parent)
    assert published(folder, "moved", base_model="some/base") == files

    config = YAML(typ="safe").load(files["training.yaml"])
    if case is a_python_game:
        withheld = dict.fromkeys(["path", "examples", "ids"], "withheld")
        assert config["game_args"] == withheld | {"prompts": {}, "rounds": 2}
    elif case is rows_in_a_mix:
        assert config["mix"] == ['Dataset{"dataset_name": "withheld"}=0.5', LOOKUP + '{"path": "withheld"}=0.5']
    else:
        assert config["game_args"]["views"] == ["question", "context"]
        assert "training.yaml --dataset_name FILE" in files["README.md"]


def test_the_cards_command_plays_the_same_tasks_once_it_is_given_the_data(llama_folder, monkeypatch):
    path, _ = secret_file(".", random.Random(0), ".csv")
    folder = trained_on(load_game("dataset", dataset_name=path, views=["a", "context"]), monkeypatch)
    card = published(folder, base_model="some/base")["README.md"]
    words = shlex.split(re.search(r"^collabtrain (eval .*)", card, re.MULTILINE)[1])
    main([*({"user/x": "out", "FILE": path}.get(word, word) for word in words), "--base_model", llama_folder])
    tested, checked = read_json(folder / "summary.json")["stages"]["final"], read_json(Path("check/results.json"))
    assert (checked["game_args"], checked["scores"]) == (tested["game_args"], tested["scores"])


def test_episodes_go_up_when_asked_for_but_not_the_name_of_their_file(monkeypatch):
    path, rows = secret_file(".", random.Random(0), ".csv")
    files = published(trained_on(load_game("dataset", dataset_name=path), monkeypatch), dataset=True)
    assert list(leaks(files)) == ["episodes.jsonl"]
    assert not any(name in files["episodes.jsonl"] for name in SECRET.findall(path))


@pytest.mark.parametrize(
    ("settings", "view"),
    [({}, "Question: <question>"), ({"views": ["b", "c", "id"], "shared": "a", "messages": 4}, "A: <a>\nB: <b>")],
)
def test_a_card_has_the_first_prompt_of_training_around_a_blank_view(settings, view):
    game = load_game("dataset", dataset_name=secret_file(".", random.Random(0), ".csv")[0], **settings)
    rules, told = first_prompt(known_intake({"game": "dataset", "level": "rows", "game_args": game.args}), None)
    assert rules["content"] == game.say("peer" if settings else "asker", theirs="context")
    assert told["content"] == f"{view}\n{game.say('first')}"
