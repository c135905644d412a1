import json

import pytest

from collabtrain import UsageError, read_episodes
from collabtrain.episode import episode_lines
from tests.toy import Chorus, play


def changed(folder, change):
    """A file whose second line is changed."""
    line = episode_lines(play(Chorus(), ["expert"] * 4))
    record = json.loads(line)
    change(record)
    (folder / "episodes.jsonl").write_text(line + json.dumps(record))
    return folder / "episodes.jsonl"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda record: record.pop("scores"), "no 'scores' key"),
        (lambda record: record["turns"][1].pop("seat"), "no 'seat' key"),
        (lambda record: record["turns"][1].update(text=3), r"turns\.1\.text: .*string"),
        (lambda record: record["turns"][1].update(seat="first"), r"turns\.1\.seat: .*integer"),
        (lambda record: record["scores"].update(points=float("nan")), r"scores\.points: .*finite"),
        (lambda record: record.update(turns=None), "turns: "),
        (lambda record: record.update(turns=["hello"]), r"turns\.0: "),
    ],
)
def test_a_fault_is_named_with_its_file_line_and_key(tmp_path, change, words):
    with pytest.raises(UsageError, match=rf"episodes\.jsonl, line 2: .*{words}"):
        read_episodes(changed(tmp_path, change))


def test_later_keys_and_whatever_a_game_or_a_player_gave_are_read(tmp_path):
    def change(record):
        record["turns"][0] |= {"text": "half \ud83d", "valid": None, "later": 1}
        record |= {"later": 1, "findings": [{"measure": "row", "seat": 0, "label": 7, "later": 1}]}

    _, episode = read_episodes(changed(tmp_path, change))
    assert (episode.turns[0].text, episode.turns[0].valid, episode.findings[0].label) == ("half \ud83d", None, 7)
