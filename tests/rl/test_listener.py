"""Listener credit, against plain Transformers."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import torch

from collabtrain import (
    CollabConfig,
    CollabTrainer,
    ListenerCredit,
    ModelSampler,
    RandomStarts,
    Scorer,
    UsageError,
    load_game,
)
from collabtrain.players import Player, Sampling
from collabtrain.players.local import LocalModel
from collabtrain.rl.partners import Untrained
from collabtrain.rl.rewards import Rewards
from collabtrain.rl.step import Policy, Step
from collabtrain.rollout import dialogue_of, views
from tests import tiny
from tests.toy import Chorus
from tests.training.test_roles import by_seat
from tests.training.test_trainer import SGD, logged

ASK = load_game("ask")
tokenizer = functools.cache(tiny.tokenizer)


class Words:
    """Says real words, since a random model's tokens are not those that their text encodes to."""

    def sample(self, continuations):
        for continuation in continuations:
            text = f"Move {continuation.seed % 1000}<|im_end|>"
            continuation.ids = tokenizer().encode(text, add_special_tokens=False)
            continuation.logprobs = [-1.0] * len(continuation.ids)


class Seated:
    def __init__(self, players):
        self.players = players

    def seat(self, game, policy_players, start, seed):
        return self.players[: game.seats]


def reader(model, share_prefixes=True):
    sampler = ModelSampler(model, share_prefixes)
    sampler.sample = Words().sample
    return LocalModel(model, tokenizer(), Sampling(1.0, 4), sampler=sampler)


def played(game, credit, models, count=2, size=4, lead_in=None, solo_share=0.0):
    """Its `rows` are only the supervised ones."""
    players = [model if isinstance(model, Player) else reader(model) for model in models]
    starts = RandomStarts(lead_in=lead_in)
    step = Step(
        game, starts, credit.explore, credit.value, Rewards([], None), credit, Seated(players), size, solo_share
    )
    play = step.play(Policy(players[0], None, {}), count, 0)
    return replace(play, rows=[row for row in play.rows if row.loss == "cross_entropy"])


def said(row):
    return tokenizer().decode([token for token, flag in zip(row.ids, row.trained, strict=True) if flag])


def plain_value(model, game, episode):
    """One prompt at a time, from the chat template's text."""
    (seat,) = episode.waiting
    dialogue = dialogue_of(game, episode)
    chat = game.prompt(views(game, [(episode, seat)])[0], seat, dialogue)
    prompt = tokenizer().apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    key = tokenizer().encode(
        game.answer_key(episode.world.state, seat, dialogue) + "<|im_end|>", add_special_tokens=False
    )
    logits = model(torch.tensor([prompt + key])).logits[0, len(prompt) - 1 : -1]
    return float(logits.detach().log_softmax(-1)[range(len(key)), key].sum())


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_a_message_is_worth_its_readers_log_probability_of_the_key(share_prefixes):
    settings = ({}, {"initializer_range": 0.3})  # so that it matters who reads
    play = played(ASK, ListenerCredit(), [reader(tiny.model(**setting), share_prefixes) for setting in settings])
    plain = [tiny.model(**setting) for setting in settings]
    assert [group.samples[0].seat for group in play.groups] == [0, 0, 1, 1]
    for group in play.groups:
        for sample in group.samples:
            assert sample.reward == pytest.approx(plain_value(plain[1 - sample.seat], ASK, sample.episode), abs=1e-3)
        values = np.array(group.rewards)
        (advantages,) = ListenerCredit().advantages(ASK, [group])
        assert advantages == pytest.approx((values - values.mean()) / (values.std(ddof=1) + 0.5))


def test_play_goes_on_from_the_best_message():
    play = played(ASK, ListenerCredit(), [tiny.model()] * 2, count=1)
    (finished,) = (episode for episode in play.episodes if not episode.parent)
    for turn, group in enumerate(play.groups):
        assert finished.turns[turn] == max(group.samples, key=lambda sample: sample.reward).messages[0]
    assert finished.ending and len(play.groups) == 2


@pytest.mark.parametrize("level", ["direct", "hops", "spread", "back"])
def test_only_the_final_answer_is_taught_from_the_key(level):
    game = load_game("ask", level)
    play = played(game, ListenerCredit(answer_weight=0.5), [tiny.model()] * game.seats, count=1)
    (finished,) = (episode for episode in play.episodes if not episode.parent)
    key = game.answer_key(finished.world.state, 0, finished.turns[:-1])
    assert len(play.groups) == len(finished.turns) - 1 and play.rows
    for row in play.rows:
        trained = [token for token, flag in zip(row.ids, row.trained, strict=True) if flag]
        assert (row.seat, tokenizer().decode(trained)) == (0, key + "<|im_end|>")
    odds = torch.tensor(play.groups[-1].rewards).softmax(0)
    assert [row.advantages[-1] for row in play.rows] == pytest.approx(
        (0.5 * 4 * odds[4 * odds >= 0.16]).tolist(), abs=1e-4
    )


def test_seats_that_act_at_once_are_each_taught_their_key_and_no_talk():
    game = load_game("drills")
    play = played(game, ListenerCredit(), [tiny.model()] * 2, count=1, lead_in="expert")
    talk = play.groups[-1].samples[0].episode
    keys = {seat: game.answer_key(talk.world.state, seat, dialogue_of(game, talk)) for seat in (0, 1)}
    assert [group.samples[0].seat for group in play.groups] == [0, 1]
    assert {row.seat for row in play.rows} == {0, 1}
    for row in play.rows:
        trained = [token for token, flag in zip(row.ids, row.trained, strict=True) if flag]
        assert tokenizer().decode(trained) == keys[row.seat] + "<|im_end|>"


def test_the_outcome_can_be_mixed_in(monkeypatch):
    def earned(start, game, episode):
        assert episode.ending
        return int(episode.turns[0].text[5:])

    monkeypatch.setattr("collabtrain.rl.types.Start.earned", earned)
    alone, mixed = (played(ASK, ListenerCredit(weight), [tiny.model()] * 2, count=1) for weight in (0.0, 2.0))
    assert len(mixed.groups) == 3  # the final answer is compared too
    for before, after in zip(alone.groups[0].samples, mixed.groups[0].samples, strict=True):
        assert after.reward == pytest.approx(before.reward + 2 * int(after.episode.turns[0].text[5:]))


def test_an_answer_that_is_not_taught_earns_the_outcome(monkeypatch):
    monkeypatch.setattr(
        "collabtrain.rl.types.Start.earned", lambda self, game, episode: int(episode.turns[-1].text[5:])
    )
    taught, paid = (played(ASK, ListenerCredit(answer_weight=weight), [tiny.model()] * 2, count=1) for weight in (1, 0))
    *messages, answers = paid.groups
    assert [group.rewards for group in messages] == [group.rewards for group in taught.groups]
    assert answers.rewards == [int(sample.messages[0].text[5:]) for sample in answers.samples]
    assert not answers.tied and not paid.rows


def test_a_partner_plays_one_sample_as_in_a_test():
    """Its best of several, chosen by the key, would be a better partner than any test has."""
    partner = reader(tiny.model())
    asked, reply = [], partner.reply
    partner.reply = lambda requests: asked.extend(requests) or reply(requests)
    play = played(ASK, ListenerCredit(), [tiny.model(), Untrained(partner)], count=1)
    assert len(asked) == 1 and [group.samples[0].seat for group in play.groups] == [0]
    assert [row.advantages[-1] for row in play.rows] == [4]


def test_the_answer_is_taught_after_many_samples_that_tie(monkeypatch):
    monkeypatch.setattr(Scorer, "token_id_logprobs", lambda self, pairs: [-3.0] * len(pairs))
    play = played(ASK, ListenerCredit(), [tiny.model()] * 2, count=1, size=80)
    assert len(play.rows) > 50 and sum(row.advantages[-1] for row in play.rows) == pytest.approx(80)


def test_a_reader_whose_prompt_overflows_is_counted():
    holder = reader(tiny.model())
    holder.context = 10
    play = played(ASK, ListenerCredit(), [tiny.model(), holder], count=1)
    assert play.measures["listener/overflow_rate"] == [True] * 4 and not play.measures["listener/key_logprob"]


@pytest.mark.parametrize("keyed_talk", [False, True])
def test_a_twin_that_talks_before_it_answers_is_taught_as_solo_play(keyed_talk):
    class Musing(type(ASK)):
        def referee(self, state, messages):
            return super().referee(state, messages[-1:]) if len(messages) > 1 else []

        def speakers(self, state, dialogue):
            return [0]

        def answer_key(self, state, seat, dialogue):
            return "The hall." if dialogue else "Let me see." if keyed_talk else None

    play = played(Musing(), ListenerCredit(), [tiny.model()] * 2, count=1, solo_share=1.0)
    (episode,) = play.episodes
    assert (
        len(episode.turns) == 2 and not play.groups and set(play.measures) == {"solo_reward", "listener/overflow_rate"}
    )
    assert list(map(said, play.rows)) == ["Let me see.<|im_end|>"] * keyed_talk + ["The hall.<|im_end|>"]
    assert {row.advantages[-1] for row in play.rows} == {4}


def test_the_key_becomes_likelier(tmp_path):
    trainer = tiny.trainer(ASK, tmp_path, credit="listener", max_steps=4, learning_rate=2e-2, solo_share=0.5)

    def value():
        return played(ASK, ListenerCredit(), [trainer.model] * 2, count=1).groups[-1].rewards[0]

    before = value()
    trainer.train()
    assert len(logged(trainer, "listener/key_logprob")) == 4
    assert all(0 <= reward <= 1 for reward in logged(trainer, "reward"))
    assert value() > before + 5 and "answer from the game's key" in trainer.taught
    assert trainer.supervision.gap_origin == "pretrained"


@pytest.mark.parametrize(("settings", "moved"), [({}, [True, True]), ({"frozen_seats": [0]}, [False, True])])
def test_roles_and_a_frozen_reader(tmp_path, settings, moved):
    trainer = tiny.trainer(ASK, tmp_path, credit="listener", roles=["asker", "holder"], **settings, **SGD)
    before = by_seat(trainer)
    trainer.train()
    assert (by_seat(trainer) != before).any(1).tolist() == moved


def test_a_local_partner_reads_and_is_not_trained(llama_folder, tmp_path):
    trainer = tiny.trainer(ASK, tmp_path, credit="listener", fixed_seats=[f"1={llama_folder}"])
    assert {row.seat for row in trainer.collect(0)} == {0}


@pytest.mark.parametrize(
    ("game", "settings", "reason"),
    [
        (Chorus(), {}, "needs an answer key"),
        (ASK, {"partners": ["scripted:expert"]}, "scripted:expert gives none"),
        (ASK, {"fixed_seats": ["1=scripted:expert"]}, "scripted:expert gives none"),
    ],
)
def test_what_has_no_key_or_no_probabilities_is_refused(tmp_path, game, settings, reason):
    with pytest.raises(UsageError, match=reason):
        CollabTrainer(tiny.adapted(), game, CollabConfig(str(tmp_path), credit="listener", **settings))
