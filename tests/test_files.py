"""Ordinary variations of users' files, misspelt keys, and the stated limits."""

import gzip
import json

import pytest

from collabenvs.craft import PaperCraft
from collabtrain import UsageError, evaluate, load_game, read_episodes
from collabtrain.games.tasks import draw_tasks, read_tasks
from collabtrain.records import files
from collabtrain.records.files import read_config, read_prompts
from tests.toy import Tally

STRUCTURES = json.dumps([{"structure": {"(0,0)": ["gs"]}, "spans": {}}], indent=1)


def read_yaml(path):
    settings, faults = read_config(path)
    assert not faults
    return settings


def as_on_windows(text):
    return b"\xef\xbb\xbf" + f"\n{text}\n".replace("\n", "\r\n\r\n").encode()


def test_numbers_with_exponents_are_numbers_at_any_depth(tmp_path):
    (tmp_path / "config.yaml").write_bytes(as_on_windows("beta: 1e-4\ngame_args:\n  wall_density: 3E-1\nname: '1e-4'"))
    assert read_yaml(tmp_path / "config.yaml") == {"beta": 1e-4, "game_args": {"wall_density": 0.3}, "name": "1e-4"}


def test_json_with_tabs_and_escapes_reads_as_json(tmp_path):
    settings = {"prompts": {"team": "Go \N{GRINNING FACE} # now"}, "roles": ["a", "b"]}
    (tmp_path / "config.json").write_text(json.dumps(settings, indent="\t"))
    assert read_yaml(tmp_path / "config.json") == settings


def test_a_no_break_space_after_a_key_is_named(tmp_path):
    (tmp_path / "config.yaml").write_bytes("level:\N{NO-BREAK SPACE}map\nseed: 1".encode())
    with pytest.raises(UsageError, match="no-break space"):
        read_yaml(tmp_path / "config.yaml")


def test_anchors_and_merge_keys_are_no_repeats(tmp_path):
    (tmp_path / "config.yaml").write_text("a: &base {size: 4, spaced: true}\nb: {<<: *base, size: 5}")
    assert read_yaml(tmp_path / "config.yaml")["b"] == {"size": 5, "spaced": True}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "latin-1"])
@pytest.mark.parametrize("text", ["team: Go on", "team: Allez, déjà"])
def test_another_encoding_is_named(tmp_path, encoding, text):
    (tmp_path / "file").write_bytes(f"{text}\n{'é' if encoding == 'latin-1' else ''}".encode(encoding))
    for read in (read_yaml, read_episodes):
        with pytest.raises(UsageError, match=r"line \d: .*UTF-16 or Latin-1. Save the file as UTF-8"):
            read(tmp_path / "file")


@pytest.mark.parametrize(
    "text",
    [
        "team: Avoid each # on the map.",
        "team: # is a wall.",
        "team: Walk.\n  # is a wall.\nsolo: Go.",
        "team:\n  # is a wall.\n  Walk.",
        "team: Avoid each # on\n  the map.",
    ],
)
def test_a_comment_that_would_cut_a_prompt_is_refused(tmp_path, text):
    (tmp_path / "prompts.yaml").write_bytes(as_on_windows(text))
    with pytest.raises(UsageError, match=r"`#`.* in quotes, or indented under `name: \|`"):
        read_prompts(tmp_path / "prompts.yaml")


def test_a_hash_stays_in_quoted_text_and_whole_lines_are_comments(tmp_path):
    text = "# Mine\nteam: 'A # b'  # why\nadvice: |\n  # is a wall\nrule: Play C#\n# More\nsolo: Go"
    (tmp_path / "prompts.yaml").write_text(text)
    prompts = {"team": "A # b", "advice": "# is a wall\n", "rule": "Play C#", "solo": "Go"}
    assert read_prompts(tmp_path / "prompts.yaml") == prompts


def test_task_and_episode_files_read_like_clean_ones_and_misspellings_get_a_suggestion(local, tmp_path):
    path = tmp_path / "file"
    path.write_text(STRUCTURES)
    clean = read_tasks(PaperCraft(), path, 0)[1]
    path.write_bytes(as_on_windows(STRUCTURES.replace("spans", "Spans")))
    assert read_tasks(PaperCraft(), path, 0)[1] == clean
    path.write_text(STRUCTURES.replace("structure", "strcture"))
    with pytest.raises(UsageError, match="Did you mean 'structure' for 'strcture'"):
        read_tasks(PaperCraft(), path, 0)

    evaluate(local, "scripted:expert", episodes=2, output_dir=tmp_path / "eval")
    text = (tmp_path / "eval" / "episodes.jsonl").read_text()
    path.write_bytes(as_on_windows(text.replace("1.0", "10e-1")))
    assert read_episodes(path) == read_episodes(tmp_path / "eval" / "episodes.jsonl")
    path.write_bytes(gzip.compress(text.encode()))
    assert read_episodes(path) == read_episodes(tmp_path / "eval" / "episodes.jsonl")
    for key in ("rewards", "thinking"):
        path.write_text(text.replace(f'"{key}"', f'"{key[:-1]}"'))
        with pytest.raises(UsageError, match=f"Did you mean '{key}'"):
            read_episodes(path)
    with pytest.raises(UsageError, match="Did you mean 'route' for 'rout'"):
        local.score_record({"maze": ["@*"], "rout": []})


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"a: " + b"[" * 100_000, "nesting"),
        (b"a: " + b"[" * 30 + b"]" * 30, "nesting"),
        (b"a: &a [*a]", "nesting"),
        (BOMB.encode(), "values"),
        (BOMB.replace("[x]", "{x: 1}").replace("[", "{<<: [").replace("]", "]}").encode(), "values"),
        (b"#" * (files.MAX_SETTINGS_BYTES + 1), "limit of 1 MB"),
        (gzip.compress(b"#" * (8 << 20)), "limit of 1 MB"),
    ],
    ids=range(7),
)
def test_settings_past_a_limit_are_refused(tmp_path, data, named):
    (tmp_path / "config.yaml").write_bytes(data)
    with pytest.raises(UsageError, match=named):
        read_yaml(tmp_path / "config.yaml")


def test_other_limits(tmp_path):
    with (tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="limit of 2048 MB"):
        read_episodes(tmp_path / "huge.jsonl")
    with pytest.raises(UsageError, match="from 3 to 12"):
        load_game("maze", size=10**6)
    with pytest.raises(UsageError, match="2 to 16 seats"):
        draw_tasks(type("Crowd", (Tally,), {"seats": 10**6})(), "train", 0, 1)


def test_alem_without_its_extra_gives_the_install_command():
    with pytest.raises(UsageError, match=r"pip install 'collabtrain\[alem\]'"):
        load_game("alem")
