"""Training on games that lack a solo twin or a floor, or whose metric needs the words."""

import json

import pytest

from collabtrain import UsageError, aggregate
from collabtrain.cli import main
from tests import tiny
from tests.evaluation.test_controls import Note, TeamOnly
from tests.toy import Chorus


class NoControls(Note):
    twins = ()


class Unaccompanied(Chorus):
    twins = ()


class Wordy(TeamOnly):
    metric = "length"

    def extra_scores(self, state, dialogue):
        return {"length": min(1.0, sum(len(message.text) for message in dialogue) / 200)}


def test_a_run_with_no_solo_and_no_floor(llama_folder, tmp_path, capsys):
    run = tmp_path / "run"
    flags = ["--preset", "smoke", "--model_name_or_path", llama_folder, "--threads", "1", "--output_dir", str(run)]
    main(["train", f"{__name__}:NoControls", *flags])
    summary = json.loads((run / "summary.json").read_text())
    assert summary["gap_closed"] is summary["solo_gain"] is None and summary["team_gain"]
    assert all(point["team"] and not (point["solo"] or point["gap"] or point["silent"]) for point in summary["curve"])
    assert set(aggregate([run])["figures"]) == {"base/team", "final/team", "team_gain"}
    flags = ["--repo_id", "me/note", "--base_model", "me/base", "--dry_run", str(tmp_path / "card")]
    main(["publish", str(run), *flags])
    for text in (capsys.readouterr().out, (run / "report.html").read_text(), (tmp_path / "card/README.md").read_text()):
        assert "the game has no solo twin" in text and "No score for silent" in text


@pytest.mark.parametrize("settings", [{"solo_share": 0.5}, {"warm_start_steps": 1, "warm_start_solo_share": 1.0}])
def test_solo_play_is_refused(settings, tmp_path):
    with pytest.raises(UsageError, match="no solo twin"):
        tiny.trainer(Unaccompanied(), tmp_path, **settings)


def test_a_metric_from_words_is_the_reward_or_is_refused(tmp_path):
    with pytest.raises(UsageError, match="extra_scores"):
        tiny.trainer(Wordy(), tmp_path, algo="ppo")
    samples = []

    class Noting:
        def advantages(self, game, groups):
            samples.extend(sample for group in groups for sample in group.samples)
            return [[[1.0] * len(sample.messages) for sample in group.samples] for group in groups]

    tiny.trainer(Wordy(), tmp_path, parts={"credit": Noting()}).collect(0)
    assert [sample.reward for sample in samples] == [sample.episode.scores["length"] for sample in samples]
    assert any(sample.reward for sample in samples)
