"""Whole runs of twin credit: teaching the twin, what reaches held-out tasks, stopping and resuming."""

import re

import pytest
import torch

from collabtrain import CollabTrainer, GapCallback, Turn, TwinCredit, UsageError, load_game, load_settings, run
from collabtrain import rollout as loop
from collabtrain.engine.scorer import Scorer
from collabtrain.games.tasks import split_of_task, task_from_json
from collabtrain.records.files import read_json
from collabtrain.training import twin_sft
from tests import tiny
from tests.dataset.rows import game_on
from tests.rl.test_twin import ROWS, Locker
from tests.training.worker import Interrupted

TWIN = {"credit": "twin", "max_completion_length": 24, "twin_steps": 2, "warm_start_batch_size": 2}
TWIN |= {"validation_episodes": 2, "test_episodes": 2, "learning_rate": 1e-2, "warm_start_learning_rate": 1e-2}


@pytest.fixture
def game(tmp_path):
    return game_on(tmp_path / "rows.csv", ROWS)


def test_no_key_or_quote_reaches_a_validation_or_test_episode(game, tmp_path, monkeypatch):
    turns = []
    record = loop._record

    def recording(game, episode, reply):
        if isinstance(reply, Turn):
            turns.append((split_of_task(game.env, task_from_json(game.env, episode.task)), reply))
        return record(game, episode, reply)

    def unscored(*arguments, solved=twin_sft._solved):
        """The twin's validation loss is that of the keys, which are played only to get their tokens."""
        count = len(turns)
        by_task = solved(*arguments)
        turns[count:] = [(split, turn) for split, turn in turns[count:] if split != "validation"]
        return by_task

    monkeypatch.setattr(loop, "_record", recording)
    monkeypatch.setattr(twin_sft, "_solved", unscored)
    trainer = tiny.trainer(game, tmp_path / "run", **TWIN, solo_share=0.5, final_settings=["muted", "swapped"])
    trainer.add_callback(GapCallback(trainer, game))
    summary = run(trainer)

    assert {turn.source for split, turn in turns if split == "train"} == {"", "quote", "key"}
    held_out = [turn for split, turn in turns if split != "train"]
    assert {split for split, _ in turns} == {"train", "validation", "test"}
    # A random model cannot have written these itself.
    assert not any(turn.source or "answer is" in turn.text or " has " in turn.text for turn in held_out)
    assert not any("answer is Bo" in tiny.tokenizer().decode(turn.tokens.prompt) for turn in held_out if turn.tokens)
    assert "SFT on the keys" in summary["warm_start"] and "quotes" in summary["warm_start"]
    assert summary["gap_origin"] == "solo_taught"


@pytest.mark.parametrize("twin_steps", [0, 2])
def test_the_twin_stays_as_it_was_when_reinforcement_learning_began(twin_steps, game, tmp_path, monkeypatch):
    trainer = tiny.trainer(game, tmp_path / "run", **TWIN | {"twin_steps": twin_steps}, max_steps=2)
    scorers = set()
    score = Scorer.token_id_logprobs

    def scoring(scorer, pairs):
        scorers.add(scorer.sampler.runner.adapter)
        return score(scorer, pairs)

    with trainer.claim_output(None):
        trainer.warm_start()
        start = weights_of(trainer, "default")
        monkeypatch.setattr(Scorer, "token_id_logprobs", scoring)
        trainer.train()
    assert torch.equal(start, tiny.weights(tiny.adapted())) == (twin_steps == 0)
    (twin,) = scorers
    assert torch.equal(weights_of(trainer, twin), start) and not torch.equal(weights_of(trainer, "default"), start)


def weights_of(trainer, adapter):
    named = trainer.model.named_parameters()
    return torch.cat([weight.detach().flatten() for name, weight in named if f".{adapter}." in name])


@pytest.mark.parametrize(
    ("losses", "training_loss", "tokens", "rounds", "best"),
    [
        ([9, 5, 4, 4.5, 3.99, 1], 4, 60_000, 4, 4),
        ([9, 5, 6, 4, 5, 6, 1], 4, 60_000, 5, 3),
        ([0.01, 1], 4, 60_000, 0, 0),
        ([2, 3, 4, 1], 4, 60_000, 2, 0),
        ([9, 5, 5, 6, 5, 5, 0.08, 1], 4, 10_000, 6, 6),  # short rows cross a plateau
        ([9, 5, 4, 4, 1], 1, 10_000, 3, 2),  # unless they are known by heart
    ],
)
def test_teaching_ends_when_validation_stops_improving_with_the_best_round(
    losses, training_loss, tokens, rounds, best, game, tmp_path, monkeypatch
):
    seen = []
    train = twin_sft.TwinSft._train

    def loss(sft, keys):
        seen.append(tiny.weights(sft.roles.model))
        return losses[len(seen) - 1]

    monkeypatch.setattr(twin_sft, "FIRST_ROUND", 1)
    monkeypatch.setattr(twin_sft.TwinSft, "_loss", loss)
    monkeypatch.setattr(twin_sft.TwinSft, "_train", lambda *given: train(*given) and (training_loss, tokens))
    trainer = tiny.trainer(game, tmp_path / "run", **TWIN | {"twin_steps": 100})
    trainer.warm_start()
    assert len(seen) == rounds + 1 and torch.equal(weights_of(trainer, "default"), seen[best])
    assert ("SFT on the keys" in trainer.taught) == (best > 0)


def test_training_and_validation_losses_have_one_unit(game, tmp_path):
    tiny.trainer(game, tmp_path / "run", **TWIN | {"warm_start_learning_rate": 1e-9}).warm_start()
    before, after = read_json(tmp_path / "run" / "twin" / "rounds.json")["rounds"]
    assert after["training_loss"] == pytest.approx(before["validation_loss"], rel=0.2)  # a random model's, on any row
    assert after["tokens"] > 4 * 20


def test_a_run_that_is_stopped_in_teaching_and_again_later_ends_as_an_unbroken_one(game, tmp_path, monkeypatch):
    monkeypatch.setattr(twin_sft, "FIRST_ROUND", 1)
    settings = TWIN | {"twin_steps": 4, "max_steps": 2, "save_steps": 1, "roles": ["asker", "holder"]}
    whole = tiny.trainer(game, tmp_path / "whole", **settings)
    whole.train()

    train = twin_sft.TwinSft._train

    def stopping(sft, steps):
        trained = train(sft, steps)
        if steps.start:
            raise KeyboardInterrupt
        return trained

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(twin_sft.TwinSft, "_train", stopping)
        tiny.trainer(game, tmp_path / "broken", **settings).train()
    with pytest.raises(KeyboardInterrupt):
        tiny.trainer(game, tmp_path / "broken", kind=Interrupted, **settings).train("auto")
    resumed = tiny.trainer(game, tmp_path / "broken", **settings)
    resumed.train("auto")
    assert torch.equal(tiny.weights(resumed.model), tiny.weights(whole.model))


def test_a_twin_that_makes_no_use_of_the_views_says_so_before_the_first_step(game, tmp_path, capsys):
    tiny.trainer(game, tmp_path / "run", **TWIN).warm_start()
    assert "the twin cannot solve dataset from what agent" in " ".join(capsys.readouterr().out.split())


def test_training_stops_when_validation_does_and_is_not_resumed(game, tmp_path):
    for resume in (None, "auto"):
        trainer = tiny.trainer(game, tmp_path / "run", **TWIN, max_steps=9, eval_steps=1, patience=1)
        trainer.add_callback(GapCallback(trainer, game))
        trainer.train(resume)
        assert trainer.state.global_step == 2  # a random model stays at 0, and is waited for twice as long
    longer = tiny.trainer(game, tmp_path / "run", **TWIN, max_steps=10, eval_steps=1, patience=0)
    longer.train("auto")
    assert longer.state.global_step == 10


def test_a_python_game_trains_with_no_key_and_records_its_limits(tmp_path):
    trainer = tiny.trainer(Locker(), tmp_path, **TWIN | {"max_completion_length": None})
    trainer.train()
    said = [tiny.tokenizer().decode(row.ids[row.trained.index(True) :]) for row in trainer.collect(1)]
    assert any(re.fullmatch(r"Door \w has \d+\.<\|im_end\|>", text) for text in said)  # the key that it found
    assert read_json(tmp_path / "checkpoint-1" / "collabtrain.json")["max_new_tokens"] == [80, 80]


@pytest.mark.parametrize(
    ("game", "settings", "credit"),
    [
        ("ask", {}, "twin"),
        ("tests.rl.test_twin:Locker", {}, "twin"),
        ("tests.rl.test_twin:Locker", {"preset": "gpu"}, "twin"),
        ("ask", {"mix": ["ask/hops"]}, "twin"),
        ("ask", {"mix": ["maze"]}, "twin"),
        ("ask", {"mix": ["maze/map"]}, "message"),
        ("ask", {"listener_answer_weight": 0}, "listener"),
        ("ask", {"credit": "episode"}, "episode"),
    ],
)
def test_twin_credit_is_the_default_where_it_fits_and_brings_its_one_recipe(game, settings, credit):
    args, _ = load_settings(game, threads=1, **settings)
    assert (args.credit, args.patience > 0) == (credit, credit == "twin")


def test_a_game_that_the_twin_cannot_read_is_refused_before_a_model_loads(tmp_path):
    args, _ = load_settings("craft", "solo-taught", output_dir=str(tmp_path), threads=1)
    with pytest.raises(UsageError, match="`private_text` and `twin_prompt`"):
        CollabTrainer(tiny.adapted(), load_game("craft", "mini"), args, credit=TwinCredit())
