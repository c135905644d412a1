"""What a run shows while it trains, and what it sends to a tracker."""

import re

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from collabtrain import GapCallback, load_game, read_episodes, run
from tests import tiny
from tests.toy import Chorus


def test_a_tracker_gets_the_test_scores_and_dialogues(tmp_path):
    summary = run(tiny.trainer(Chorus(), tmp_path, report_to="tensorboard", test_episodes=3))
    (file,) = tmp_path.rglob("events.out.tfevents.*")  # so it was not closed and opened again
    events = EventAccumulator(str(file)).Reload()
    for stage, results in summary["stages"].items():
        for setting in ("solo", "team", "silent"):
            (event,) = events.Scalars(f"test/{stage}_{setting}")
            assert event.value == pytest.approx(results["scores"][setting]["mean"])
    (table,) = events.Tensors("test/dialogues/text_summary")
    text = table.tensor_proto.string_val[0].decode()
    team = [episode for episode in read_episodes(tmp_path / "episodes.jsonl") if episode.setting == "final/team"]
    assert len(team) == 3 and all(episode.task_id in text for episode in team) and text.count("agent 3:") == 6
    assert all(line.startswith("    ") for line in text.splitlines() if line.strip())


def test_training_shows_a_dialogue_at_each_validation_and_labels_its_log_probabilities(tmp_path, capsys):
    game = load_game("ask")
    trainer = tiny.trainer(game, tmp_path, credit="listener", max_steps=2, eval_steps=1, validation_episodes=2)
    trainer.args.disable_tqdm = False
    trainer.add_callback(GapCallback(trainer, game))
    trainer.train()
    shown = capsys.readouterr().out
    assert len(re.findall(r"^Task \w+: ", shown, re.MULTILINE)) == 3
    assert len(re.findall(r"reward [01]\.\d\d, log-probability of the key -\d", shown)) == 2
