"""The main jobs' presets never train on, or even show, a message that a script sent to another seat."""

from dataclasses import replace

import pytest

from collabtrain import CollabTrainer, load_game, load_settings
from collabtrain.players import Scripted
from tests import tiny

MARK = "~!~"


@pytest.fixture
def marked_scripts(monkeypatch):
    bare = Scripted._reply

    def reply(self, request):
        turn = bare(self, request)
        return turn if request.game.twin else replace(turn, text=f"{turn.text} {MARK}")

    monkeypatch.setattr(Scripted, "_reply", reply)


@pytest.mark.parametrize(
    ("name", "preset", "origin"),
    [
        ("ask", "cpu", "solo_taught"),
        ("maze", "cpu", "solo_taught"),
        ("maze", "cpu-long", "solo_taught"),
        ("craft", "cpu", "solo_taught"),
        ("craft", "solo-taught", "solo_taught"),
        ("drills", "cpu", "solo_taught"),
        ("maze", "induced", "demonstrated"),
    ],
)
def test_only_the_induced_preset_shows_scripted_talk(marked_scripts, tmp_path, name, preset, origin):
    small = {"tasks_per_step": 3, "num_generations": 2, "max_completion_length": 3}
    args, job = load_settings(name, preset, output_dir=str(tmp_path), threads=1, **small)
    game = load_game(name, job.level, **job.game_args)
    trainer = CollabTrainer(tiny.adapted("llama"), game, args, processing_class=tiny.tokenizer())
    imitated = tiny.shown(game, args, 40) if args.warm_start_steps else []
    if args.credit == "twin":  # which first needs its twin
        args.twin_steps, args.validation_episodes = 1, 2
        trainer.warm_start()
    reinforced = trainer.collect(0)

    assert trainer.supervision.gap_origin == origin
    assert reinforced and not any(MARK in tiny.tokenizer().decode(row.ids) for row in reinforced)
    assert any(MARK in tiny.tokenizer().decode(row.ids) for row in imitated) == (preset == "induced")


@pytest.mark.parametrize("algo", ["grpo", "ppo"])
@pytest.mark.parametrize("name", ["ask", "maze", "craft", "drills", "tests.toy:Chorus"])
def test_no_default_imitates_a_poor_script(tmp_path, name, algo):
    for preset in ("smoke", "cpu", "gpu", "none"):
        given = {"algo": algo, "model_name_or_path": "any", "warm_start_steps": 5, "threads": 1}
        args, _ = load_settings(name, preset, output_dir=str(tmp_path), **given)
        assert args.warm_start_team_script == "expert"
