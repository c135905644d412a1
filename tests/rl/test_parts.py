"""A user's own credit, starts, rewards and sampler, written with public names only."""

import asyncio
import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from trl.rewards import think_format_reward

from collabtrain import CollabTrainer, ModelSampler, RandomStarts, RefillStarts, Start, UsageError, load_game
from tests import tiny
from tests.toy import Chorus, play
from tests.training.test_runs import fail_once
from tests.training.test_trainer import LEARNING, SGD, logged


class Contrary:
    """Pays each message for lacking what the game rewards."""

    def advantages(self, game, groups):
        return [
            [[-1.0 if "e" in message.text else 0.2 for message in sample.messages] for sample in group.samples]
            for group in groups
        ]


class EvenSecrets:
    """Keeps to some tasks, and counts the groups that it hears of."""

    heard = 0

    def draw(self, game, count, seed, policy):
        drawn = RandomStarts().draw(game, 20 * count, seed + self.heard)
        return [start for start in drawn if start.episode.task["secrets"][0] % 2 == 0][:count]

    def hear(self, game, groups):
        assert all(group.start.episode.task["secrets"][0] % 2 == 0 for group in groups)
        self.heard += len(groups)

    def state_dict(self):
        return {"heard": self.heard}

    def load_state_dict(self, state):
        self.heard = state["heard"]


def test_a_credit_rule_and_a_start_sampler_from_outside_train_a_model(tmp_path):
    parts = {"credit": Contrary(), "starts": EvenSecrets()}
    trainer = tiny.trainer(Chorus(), tmp_path, parts=parts, **LEARNING | {"max_steps": 12})
    trainer.train()
    rewards = logged(trainer, "reward")
    assert sum(rewards[-3:]) < sum(rewards[:3]) / 2 and parts["starts"].heard == 12 * 4 * 4


@pytest.mark.parametrize("new_starts", [EvenSecrets, lambda: RefillStarts(RandomStarts(lead_in="self"), 1)])
def test_what_a_part_has_learnt_is_resumed(tmp_path, monkeypatch, new_starts):
    def trainer(folder, **parts):
        return tiny.trainer(Chorus(), tmp_path / folder, parts=parts, max_steps=3, save_steps=1, **SGD)

    whole = trainer("whole", starts=(unbroken := new_starts()))
    whole.train()
    fail_once(monkeypatch, CollabTrainer, "update", 3, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        trainer("broken", starts=new_starts()).train()
    with pytest.raises(UsageError, match="different job: its parts"):
        trainer("broken").train("auto")
    resumed = trainer("broken", starts=(starts := new_starts()))
    resumed.train("auto")
    assert starts.state_dict() == unbroken.state_dict()
    assert torch.equal(tiny.weights(resumed.model), tiny.weights(whole.model))


class Padded:
    calls = 0

    def sync(self, model):
        self.inner = ModelSampler(model, share_prefixes=False)

    def sample(self, continuations):
        self.calls += 1
        self.inner.sample(continuations)


def test_a_sampler_from_outside_follows_the_weights(tmp_path):
    sampler = Padded()
    ours, theirs = (
        tiny.trainer(Chorus(), tmp_path / str(number), parts={"sampler": part}, max_steps=2, **SGD)
        for number, part in enumerate([None, sampler])
    )
    ours.train()
    theirs.train()
    assert sampler.calls == 4
    torch.testing.assert_close(tiny.weights(theirs.model), tiny.weights(ours.model))


def paid(tmp_path, function, **settings):
    """For each sample: its messages, and what it got beside the game's reward."""
    seen = []

    class Spy:
        def advantages(self, game, groups):
            seen.extend(sample for group in groups for sample in group.samples)
            return [np.zeros(len(group.samples)) for group in groups]

    tiny.trainer(Chorus(), tmp_path, parts={"credit": Spy(), "reward_funcs": function}, **settings).collect(0)
    return [(sample.messages, sample.reward - sample.episode.scores["points"]) for sample in seen]


def by_length(completions, **kwargs):
    return [len(completion[0]["content"]) for completion in completions]


def with_prompts(prompts, completions):
    assert all(prompt[0]["content"] == "Sing." for prompt in prompts) and len(set(map(str, prompts))) > 8
    return torch.tensor(by_length(completions))


async def later(**kwargs):
    await asyncio.sleep(0)
    return by_length(**kwargs)


@pytest.mark.parametrize("function", [by_length, [with_prompts], [later]])
def test_a_reward_in_trls_style_pays_the_mean_over_a_samples_messages(tmp_path, function):
    samples = paid(tmp_path, function)
    means = [np.mean([len(message.text) for message in messages]) for messages, _ in samples]
    assert [extra for _, extra in samples] == pytest.approx(means) and len(set(means)) > 1


def test_trls_own_rewards_and_none_are_taken(tmp_path):
    samples = paid(tmp_path, [think_format_reward, lambda completions, seat, **_: [n or None for n in seat]])
    assert {(messages[0].seat, extra) for messages, extra in samples} == {(0, 0), (1, 1), (2, 2), (3, 3)}


def test_a_reward_may_pay_each_seat(tmp_path):
    samples = paid(tmp_path, [lambda episode: [0, 0, 5, 0]])
    assert {(messages[0].seat, extra) for messages, extra in samples} == {(0, 0), (1, 0), (2, 5), (3, 0)}


def part(method, function):
    return type("Mine", (), {method: staticmethod(function)})()


def credit(value):
    return {"credit": part("advantages", lambda game, groups: [[value] * len(group.samples) for group in groups])}


def starts(function):
    return {"starts": part("draw", lambda game, count, seed, policy: function(RandomStarts().draw(game, count, seed)))}


def sampler(ids, logprobs):
    def sample(continuations):
        for continuation in continuations:
            continuation.ids, continuation.logprobs = ids, logprobs

    return {"sampler": part("sample", sample)}


class Unsaveable(EvenSecrets):
    def state_dict(self):
        return {"rule": lambda: 0}


def held_out(drawn):
    return [Start(episode.at(0)) for episode in play(Chorus(), ["expert"] * 4, len(drawn), "test")]


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        (credit(math.nan), "credit Mine must return a finite number for a sample, .* not nan"),
        (credit([1.0]), r"one for each of its 2 messages, not \[1.0\]"),
        (credit([1.0, math.inf]), "finite number"),
        (credit("1"), "finite number"),
        ({"credit": part("advantages", lambda game, groups: None)}, "each of the 8 groups, not None"),
        ({"credit": part("advantages", lambda game, groups: np.ones(len(groups)))}, "a group's 4 samples, not 1.0"),
        ({"credit": Contrary}, r"not a class. Pass Contrary\(\)"),
        ({"credit": "message"}, "a method `advantages`"),
        (starts(lambda drawn: drawn[:1]), "starts Mine must return 2 starts, not 1"),
        (starts(lambda drawn: [start.episode for start in drawn]), "2 Start objects"),
        (starts(held_out), "training tasks, but .* is a test task"),
        (starts(lambda drawn: RandomStarts().draw(load_game("maze"), 2, 0)), "the game that `draw` is given"),
        (starts(lambda drawn: [replace(start, decisions=0) for start in drawn]), "something left to play"),
        ({"starts": RefillStarts(part("draw", lambda *given: None), 1)}, "starts Mine must return a list of 6"),
        ({"starts": Unsaveable()}, "state_dict of Unsaveable must return only tensors"),
        (sampler([], []), "sampler Mine must fill each continuation with 1 to 4 `ids`, not 0"),
        (sampler([3], [math.nan]), r"a finite number for each of its 1 ids, not \[nan\]"),
        (sampler([10**6], [-1.0]), "ints below"),
        ({"reward_funcs": [lambda episode: [1, 2]]}, "4 finite numbers, one for each seat"),
        ({"reward_funcs": [lambda completions, **_: 1.0]}, "one a completion, not 1.0"),
        ({"reward_funcs": [lambda completions, **_: [math.nan] * len(completions)]}, "not nan"),
        ({"reward_funcs": [lambda completions, solution, **_: []]}, "'solution'. A game has no dataset columns"),
    ],
)
def test_a_wrong_result_is_named_in_the_first_step(tmp_path, parts, named):
    with pytest.raises(UsageError, match=named):
        tiny.trainer(Chorus(), tmp_path, parts=parts).collect(0)


def test_tied_starts_are_replaced_within_the_budget(local, tmp_path):
    def played(game, folder, **settings):
        trainer = tiny.trainer(game, tmp_path / folder, parts={"credit": spy}, tasks_per_step=4, **settings)
        trainer.collect(0)
        by_start = {}
        for group in spy.groups:
            by_start[id(group.start)] = by_start.get(id(group.start), False) or not group.tied
        return Counter(by_start.values())

    class Spy:
        def advantages(self, game, groups):
            self.groups = groups
            return [[0.0] * len(group.samples) for group in groups]

    spy = Spy()
    assert played(local, "hopeless", refill_rounds=2) == {False: 3 * 4}
    mixed = played(Chorus(), "mixed", refill_rounds=30, num_generations=2, max_completion_length=1)
    assert mixed[True] == 4 and mixed[False] > 0


def test_refill_favours_the_kinds_of_state_that_taught(local):
    def detours(source):
        return sum(start.situation(local) == "detour" for start in source.draw(local, 40, 0, None))

    refill = RefillStarts(RandomStarts(lead_in="expert"), 1)
    before = detours(refill)
    refill.load_state_dict({"maze/local//ahead": [1, 50], "maze/local//detour": [45, 50]})
    assert detours(refill) > 1.5 * before > 0


def test_the_policy_plays_its_own_lead_in(tmp_path):
    trainer = tiny.trainer(Chorus(), tmp_path)
    drawn = RandomStarts(lead_in="self").draw(Chorus(), 8, 0, trainer.policy())
    assert {len(start.episode.turns) for start in drawn} == {0, 4}
    assert all(turn.tokens for start in drawn for turn in start.episode.turns)
