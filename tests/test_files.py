"""Ordinary variations of users' files, misspelt keys, and the stated limits."""

import gzip
import json

import pytest

from collabenvs.craft import PaperCraft
from collabtrain import UsageError, evaluate, files, load_game, read_episodes
from collabtrain.files import read_yaml
from collabtrain.tasks import draw_tasks, read_tasks
from tests.toy import Tally

STRUCTURES = json.dumps([{"structure": {"(0,0)": ["gs"]}, "spans": {}}], indent=1)


def as_on_windows(text):
    return b"\xef\xbb\xbf" + f"\n{text}\n".replace("\n", "\r\n\r\n").encode()


def test_numbers_with_exponents_are_numbers_at_any_depth(tmp_path):
    (tmp_path / "config.yaml").write_bytes(as_on_windows("beta: 1e-4\ngame_args:\n  wall_density: 3E-1\nname: '1e-4'"))
    assert read_yaml(tmp_path / "config.yaml") == {"beta": 1e-4, "game_args": {"wall_density": 0.3}, "name": "1e-4"}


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
        (b"#" * (files.MAX_SETTINGS_BYTES + 1), "limit of 1 MB"),
        (gzip.compress(b"#" * (8 << 20)), "limit of 1 MB"),
    ],
    ids=range(6),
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
