import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from collabtrain import evaluate, load_game, run
from collabtrain.cli import COMMANDS, main
from collabtrain.records.files import read_prompts
from tests import tiny
from tests.test_report import HOSTILE, hostile
from tests.toy import Chorus, Says
from tests.training.test_runs import refusal

ROOT = Path(__file__).parents[1]
LINE = '{"maze": ["@.", "#*"], "route": [[0, 1], [1, 1]]}'


def imported_by(code):
    code += "\nimport sys; print('imported:', *(name for name in ('torch', 'jax') if name in sys.modules))"
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}  # torch would undo it
    return subprocess.check_output([sys.executable, "-c", code], text=True, env=env).rpartition("imported:")[2].split()


def test_help_and_games_import_no_more_than_they_need(tmp_path):
    helps = [["--help"]] + [[command, "--help"] for command in COMMANDS]
    code = f"""
from collabtrain.cli import main
for argv in {helps}:
    try: main(argv)
    except SystemExit as stop: assert not stop.code
"""
    assert imported_by(code) == []
    scripted = ["eval", "scripted:expert", "--game", "maze", "--episodes", "2", "--output_dir", str(tmp_path)]
    assert imported_by(f"from collabtrain.cli import main; main(['games']); main({scripted})") == ["jax"]


def test_games(capsys):
    main(["games"])
    assert "local, map, paper" in capsys.readouterr().out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_score_reads_ordinary_variations(tmp_path, capsys, encoding):
    (tmp_path / "games.jsonl").write_bytes(f"{LINE}\r\n\r\n  {LINE.replace('maze', 'Maze')}".encode(encoding))
    main(["score", "Maze", str(tmp_path / "games.jsonl")])
    assert capsys.readouterr().out == '{"success": true, "weighted_outcome": 1.0}\n' * 2


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (LINE[:-9], "malformed JSON"),
        ("[1]", "JSON object"),
        ("[" * 100_000, "too deeply"),
        ('{"maze": ["@.", "#*"]}', '"route"'),
        ('{"maze": ["@.", "#*"], "route": [[0, 0.5]]}', '"route"'),
        ('{"maze": ["@.", "*"], "route": []}', "equal length"),
        ('{"maze": ["@#", "#*"], "route": []}', "no path"),
        (json.dumps({"maze": ["@*" + "." * 99], "route": []}), "limit of 64"),
    ],
    ids=range(8),
)
def test_score_names_the_bad_line(tmp_path, capsys, line, named):
    (tmp_path / "games.jsonl").write_text(f"{LINE}\n\n{line}\n")
    message = refusal(capsys, ["score", "maze", str(tmp_path / "games.jsonl")])
    assert "games.jsonl, line 3" in message and named in message


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("scripted:expert --game mase", "Did you mean 'maze'"),
        ("scripted:expert", "--game"),
        ("scripted:genius --game maze", "expert, silent"),
        ("scripted:expert --game maze --level hard", "local, map, paper"),
        ("scripted:expert --game maze --settings mute", "Did you mean 'muted'"),
        ("scripted:expert --game maze --episodes 0", "at least 1"),
        ("scripted:expert --game maze --episode 5", "Did you mean '--episodes'"),
        ("scripted:expert --game maze --split all", "--split"),
        ("scripted:expert --game maze --grader scripted:expert", "Leave out --grader"),
        ("docs --game maze", "docs is no run, checkpoint"),
        ("docs --game maze --checkpoints", "no checkpoint-N"),
    ],
)
def test_bad_evaluations_are_refused(tmp_path, capsys, monkeypatch, words, named):
    monkeypatch.chdir(ROOT)
    assert named in refusal(capsys, ["eval", *words.split(), "--output_dir", str(tmp_path)])
    assert not list(tmp_path.iterdir())


def test_a_malformed_episode_is_named(local, tmp_path, capsys):
    evaluate(local, "scripted:expert", episodes=2, output_dir=tmp_path)
    lines = (tmp_path / "episodes.jsonl").read_text().splitlines()
    for bad, named in [
        (lines[1][:50], "malformed"),
        ('{"format": 1}', "no 'actions' key"),
        ('{"format": 9}', "Upgrade"),
        (lines[1].replace('"text":', '"text":null,"note":'), "turns.0.text: Input should be a valid string"),
        (lines[1].replace('"success":', '"success":NaN,"note":'), "scores.success: Input should be a finite number"),
    ]:
        (tmp_path / "episodes.jsonl").write_text("\n".join([lines[0], bad, *lines[2:]]))
        message = refusal(capsys, ["report", str(tmp_path)])
        assert "episodes.jsonl, line 2" in message and named in message


@pytest.mark.parametrize("level", ["map", "paper"])
def test_the_grounding_prompt_reaches_the_team(level):
    prompts = read_prompts(ROOT / "recipes" / "prompts" / "maze_grounding.yaml")
    player, game = Says(lambda request: "ACTI!"), load_game("maze", level, prompts=prompts)
    results = evaluate(game, player, episodes=1, grader="scripted:expert" if game.graded else None)
    assert "build common ground" in player.requests[-1].chat[0]["content"]
    assert results["prompts_hash"] != load_game("maze", level).prompts_hash


def test_play_shows_markup_as_text(monkeypatch, capsys):
    monkeypatch.setattr("collabtrain.cli.options.player_from", lambda *_: hostile())
    monkeypatch.setattr("sys.stdin", io.StringIO("I wonder\\\nMove up\n" * 40))
    main(["play", "maze", "--partner", "any", "--seat", "1", "--seed", "0"])
    output = capsys.readouterr().out
    assert HOSTILE.replace("\x1b", "\\x1b") in output and "\x1b" not in output
    assert "You have seat 1." in output and "Ended by" in output


def test_the_recipe_is_short():
    assert len((ROOT / "recipes" / "grpo_maze.py").read_text().splitlines()) < 60


def test_a_terminal_in_cp1252_shows_what_it_can_and_escapes_the_rest(tmp_path, monkeypatch):
    def printed(function, *arguments):
        terminal = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
        monkeypatch.setattr("sys.stdout", terminal)
        function(*arguments)
        return terminal.buffer.getvalue().decode("cp1252")

    monkeypatch.chdir(tmp_path)
    name, shown = "é青", "é\\u9752"
    player = Says(lambda request: name)
    player.name = name
    monkeypatch.setattr("collabtrain.cli.options.player_from", lambda *_, **__: player)
    monkeypatch.setattr("sys.stdin", io.StringIO("Move up\n" * 40))
    assert shown in printed(main, ["eval", "any", "--game", "maze", "--episodes", "2", "--output_dir", name])
    for words in [
        f"table {name}",
        f"table {name} --format csv",
        f"table {name} --format latex",
        f"compare {name} {name}",
        f"report {name}",
        "play maze --partner any --seat 1",
    ]:
        assert "é" in (text := printed(main, words.split())) and "u9752" in text, words
    # A script of the user's own has no `clear_errors` around it.
    assert f"{shown}-run" in printed(run, tiny.trainer(Chorus(), f"{name}-run", test_episodes=2))
