"""TextArena's cooperative games."""

import random
import re
import zlib

import pytest
import torch

from collabtrain import UsageError, evaluate, load_game
from collabtrain.games.tasks import draw_tasks
from collabtrain.rollout import Match, begin, rollout
from tests import tiny
from tests.toy import Says

pytestmark = pytest.mark.slow


def hints(chat):
    """Plays a card that it was told is a 1, and otherwise points out its partner's first 1."""
    text = chat[-1]["content"]
    me = int(re.search(r"You are Player (\d)", text)[1])
    before, _, now = text.rpartition("You are player")
    if told := re.search(rf"Card (\d) from player {me} has rank 1", before.rpartition("You are player")[2]):
        return f"[Play] {told[1]}"
    one = re.search(r"card (\d): a \w+ card with rank 1", now)
    return f"[Reveal] player {1 - me} card {one[1]} rank 1" if one else "[Discard] 0"


def test_hanabi_evaluates_with_its_floor(tmp_path):
    results = evaluate(load_game("textarena:Hanabi-v0", message_limit=8), hints, episodes=8, output_dir=tmp_path)
    assert results["game"] == "textarena:Hanabi-v0" and list(results["unmeasured"]) == ["solo"]
    assert results["scores"]["team"]["mean"] > 1 and results["scores"]["silent"]["mean"] == 0
    assert "[Reveal] player" in (tmp_path / "report.html").read_text()


def test_hanabi_takes_a_training_step(tmp_path):
    def length(episode):  # a random model plays no card
        return zlib.crc32(episode.turns[0].text.encode()) % 5

    trainer = tiny.trainer(
        load_game("textarena:Hanabi-v0", message_limit=2), tmp_path, parts={"reward_funcs": [length]}
    )
    before = tiny.weights(trainer.model)
    trainer.train()
    assert not torch.equal(tiny.weights(trainer.model), before)


def test_the_episodes_of_a_group_share_no_randomness():
    """Hanabi draws each card from the global generator as it is needed."""
    game = load_game("textarena:Hanabi-v0", message_limit=6)
    first, other = begin(game, draw_tasks(game.env, "train", 0, 2))

    def last_prompts(*starts):
        player = Says(lambda request: "[Discard] 0")
        rollout(game, [Match(start, [player] * 2, 0) for start in starts])
        return [request.chat for request in player.requests[-len(starts) :]]

    random.seed(1)
    outside = random.getstate()
    (alone,) = last_prompts(first)
    one, between, two = last_prompts(first, other, first)
    assert one == two == alone != between and random.getstate() == outside


def test_an_unknown_game_and_a_contest_are_refused():
    with pytest.raises(UsageError, match="Did you mean 'Hanabi-v0'"):
        load_game("textarena:hanabi-v0")
    with pytest.raises(UsageError, match="not cooperative"):
        evaluate(load_game("textarena:TicTacToe-v0"), lambda chat: "pass", episodes=1)
