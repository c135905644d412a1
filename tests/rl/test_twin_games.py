"""What twin credit reads of the JAX games, and what its quotes and keys would score."""

import pytest

from collabtrain import load_game
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Scripted
from collabtrain.rl.audience import Saying, answer_of, audience_of, private_texts, solo_chat
from collabtrain.rl.readers import key_of
from collabtrain.rl.twin import _as_solo
from collabtrain.rollout import Match, begin, rollout, views
from tests import tiny

GAMES = [("maze", {}), ("drills", {}), ("drills", {"agents": 3})]


@pytest.mark.parametrize(("name", "settings"), GAMES)
def test_quotes_and_keys_play_as_the_solo_expert_does(name, settings):
    game = load_game(name, **settings)
    solo = game.alone()
    tasks = draw_tasks(game.env, "validation", 0, 4)
    experts = rollout(solo, [Match(start, [Scripted("expert")], 0) for start in begin(solo, tasks)])
    for episode, expert in zip(begin(game, tasks), experts, strict=True):
        assert not answer_of(game, episode, key_of(solo, _as_solo(episode), 0))
        while not episode.ending:
            (whole,) = views(solo, [(episode, 0)])
            assert solo_chat(game, episode, private_texts(game, episode)) == solo.prompt(whole, 0, ())
            assert solo_chat(game, episode, [""] * game.seats) != solo.prompt(whole, 0, ())
            key = key_of(solo, _as_solo(episode), 0)
            text = answer_of(game, episode, key) or audience_of(game, episode).own or "Ready"
            (episode,) = rollout(game, [Match(episode, [Saying(text)] * game.seats, 0, len(episode.turns) + 1)])
        assert episode.actions == expert.actions


@pytest.mark.parametrize("name", ["maze", "drills"])
def test_a_step_trains_on_quotes_and_keys(name, tmp_path):
    settings = {"credit": "twin", "twin_steps": 0, "max_completion_length": 48, "lead_in": "expert", "hard_share": 0.0}
    trainer = tiny.trainer(load_game(name), tmp_path, **settings)
    supervised = [row for row in trainer.collect(0) if row.loss == "cross_entropy"]
    said = [[token for token, flag in zip(row.ids, row.trained, strict=True) if flag] for row in supervised]
    texts = "\n".join(tiny.tokenizer().batch_decode(said))
    quote, key = ("left", "Move") if name == "maze" else ("Site:", "Ann:")
    assert quote in texts and key in texts
