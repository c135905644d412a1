"""A published report shows dialogues only where no user's text can be in them."""

import json
import shutil

import pytest

from collabtrain import evaluate, load_game, load_player, publish, run
from collabtrain.hub import allowed
from collabtrain.records.files import read_json
from tests import tiny

MAZE = {"game": "maze", "level": "local", "game_args": {}}
PLAYED = MAZE | {"split": "test"}
OWN_WORDS = {"prompts": {"team": "Mine."}}


@pytest.mark.parametrize(
    ("trained", "played", "shown"),
    [
        (MAZE, PLAYED, True),
        (MAZE, PLAYED | {"game_args": load_game("maze").explained().args}, True),
        (MAZE | {"mix": ["Ask=2", 'maze/Map{"size": 4}'], "earlier": [{"game": "craft", "level": None}]}, PLAYED, True),
        ({}, PLAYED, False),
        (MAZE | {"game_args": OWN_WORDS}, PLAYED, False),
        (MAZE | {"mix": ["maze" + json.dumps(OWN_WORDS)]}, PLAYED, False),
        (MAZE | {"mix": ['dataset{"dataset_name": "a.csv"}']}, PLAYED, False),
        (MAZE | {"earlier": [MAZE | OWN_WORDS]}, PLAYED, False),
        (MAZE | {"earlier": [{"game": "dataset", "level": "rows"}]}, PLAYED, False),
        (MAZE | {"game": "tests.toy:Chorus"}, PLAYED, False),
        (MAZE, PLAYED | {"game_args": OWN_WORDS}, False),
        (MAZE, PLAYED | {"game": "dataset", "level": "rows"}, False),
        (MAZE, PLAYED | {"split": "file 1234"}, False),
    ],
)
def test_which_records_hold_only_our_text(trained, played, shown):
    assert allowed.has_only_our_text(trained, [PLAYED, played]) == shown


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "private-name"
    run(tiny.trainer(load_game("ask"), folder, max_steps=1, test_episodes=2, validation_episodes=2))
    return folder


@pytest.fixture
def published(monkeypatch, tmp_path):
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def files(source, **options):
        publish(source, "user/x", base_model="some/base", dry_run=tmp_path / "out", **options)
        return {path.name: path.read_bytes().decode("latin-1") for path in (tmp_path / "out").rglob("*.*")}

    return files


def test_the_viewer_has_the_weights_own_dialogues_and_no_other_players(trained, published, llama_folder, tmp_path):
    partner = load_player(lambda chat: "zqsecret")
    player = load_player(str(trained), base_model=llama_folder)
    evaluate(load_game("ask"), player, partner=partner, episodes=1, output_dir=tmp_path / "beside", report=False)
    files = published(trained, results=[tmp_path / "beside"])
    page = files["report.html"]
    assert all(f'"{name}"' in page for name in ("1: final/team", "1: base/solo", "2: solo")) and '"2: team"' not in page
    assert "episodes.jsonl" not in files
    assert not any(word in text for text in files.values() for word in ("zqsecret", "private-name", __name__))


def test_an_earlier_dataset_keeps_the_dialogues_home_and_removed_settings_are_named(trained, published, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    record, job = copy / "adapter" / "collabtrain.json", copy / "job.json"
    record.write_text(json.dumps(read_json(record) | {"earlier": [{"game": "dataset", "level": "rows"}]}))
    job.write_text(json.dumps(read_json(job) | {"removed_settings": ["primer"]}))
    files = published(copy)
    assert "final/team" not in files["report.html"]
    assert "training.yaml is incomplete: the run also set primer" in files["README.md"]
    assert files["training.yaml"].startswith("# Incomplete")


@pytest.mark.parametrize(("begins", "shown"), [("Rows: 23 train.", True), ("Data: private.csv.", False)])
def test_the_card_states_a_datasets_overlap_unless_the_note_names_its_file(trained, published, tmp_path, begins, shown):
    copy = shutil.copytree(trained, tmp_path / "copy")
    summary = read_json(copy / "summary.json")
    for results in summary["stages"].values():
        results |= {"game": "dataset", "level": "rows", "caveat": f"{begins} Overlap: 7 of 7 test rows."}
    (copy / "summary.json").write_text(json.dumps(summary))
    card = published(copy)["README.md"]
    assert ("Overlap: 7 of 7" in card, begins in card) == (shown, shown)
