"""A user's own credit, starts, rewards and sampler, written with public names only."""

import asyncio
import itertools
import json
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from trl.rewards import think_format_reward

from collabtrain import CollabTrainer, ModelSampler, RandomStarts, RefillStarts, Start, UsageError, load_game
from tests import tiny
from tests.models.test_fast_paths import plain_logprobs
from tests.toy import Chorus, play
from tests.training.test_partners import step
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


def test_none_is_left_out_of_a_samples_mean_its_group_and_the_log(tmp_path):
    def for_first_messages(completions):
        return [None if number % 2 else 3.0 for number in range(len(completions))]

    def for_some_samples(episode, **kwargs):
        return [None if each.id.endswith("/0") else 5.0 for each in episode]

    assert [extra for _, extra in paid(tmp_path, [for_first_messages])] == pytest.approx([3] * 32)
    in_trls_style = [lambda completions, episode: for_some_samples(episode)]
    assert [extra for _, extra in paid(tmp_path, in_trls_style)] == pytest.approx([5] * 32)
    by_episode = [lambda episode: for_some_samples([episode])[0]]
    assert [extra for _, extra in paid(tmp_path, by_episode)] == pytest.approx([5] * 32)
    trainer = tiny.trainer(Chorus(), tmp_path, parts={"reward_funcs": in_trls_style})
    trainer.collect(0)
    assert trainer.recorded("rewards/<lambda>/mean") == 5


def test_a_reward_gets_the_datasets_columns_and_trls_loggers(tmp_path):
    def by_city(completions, city, question, log_metric, log_extra, **kwargs):
        assert [f"Who runs {name}?" for name in city] == question and len(city) == len(completions)
        log_metric("cities", len(set(city)))
        log_extra("city", city)
        return [0.0] * len(completions)

    lines = [f"Who runs T{number}?,Ann runs T{number}.,Ann,T{number}" for number in range(60)]
    (tmp_path / "rows.csv").write_text("\n".join(["question,context,answer,city", *lines]))
    game = load_game("dataset", dataset_name=str(tmp_path / "rows.csv"))
    trainer = tiny.trainer(game, tmp_path / "run", parts={"reward_funcs": [by_city]}, log_completions=True)
    trainer.train()
    extras = [json.loads(line) for line in (tmp_path / "run" / "rollouts" / "extra-1.jsonl").read_text().splitlines()]
    assert logged(trainer, "cities") == [len({extra["city"] for extra in extras})] == [2]
    assert len(extras) == 2 * 4 * 3


def test_in_a_mix_the_other_games_give_none_for_a_datasets_columns(tmp_path):
    seen = {}

    def by_answer(completions, answer, episode):
        seen[episode[0].game] = answer[0]
        return [None] * len(completions)

    game = load_game("dataset", dataset_name=str(Path(__file__).parents[2] / "recipes" / "data" / "ferries.csv"))
    tiny.trainer(game, tmp_path, parts={"reward_funcs": [by_answer]}, mix=["ask"]).collect(0)
    assert seen["ask"] is None and seen["dataset"]


def test_an_async_reward_keeps_its_event_loop(tmp_path):
    loops = []

    async def by_message(completions):
        loops.append(asyncio.get_running_loop())
        return [0.0] * len(completions)

    async def by_episode(episode):
        loops.append(asyncio.get_running_loop())
        return 0.0

    tiny.trainer(Chorus(), tmp_path, parts={"reward_funcs": [by_message, by_episode]}, max_steps=2).train()
    assert len(loops) == 2 * 9 and len(set(loops)) == 1 and not loops[0].is_closed()


def test_an_advantage_may_be_for_each_token(tmp_path):
    def first_token(game, groups):
        return [
            [[np.eye(len(turn.tokens.completion))[0] for turn in sample.messages] for sample in group.samples]
            for group in groups
        ]

    for row in tiny.trainer(Chorus(), tmp_path, parts={"credit": part("advantages", first_token)}).collect(0):
        opens_message = [now and not before for before, now in itertools.pairwise([False, *row.trained])]
        assert row.advantages == opens_message and sum(row.trained) > sum(opens_message)


@pytest.mark.parametrize("credit", ["episode", "message", "listener"])
def test_a_value_gets_the_policys_scorer_and_replaces_the_games_reward(tmp_path, credit):
    chat = [{"role": "user", "content": "Sing."}]

    def plausible(game, groups, scorer):
        return [scorer.logprobs([(chat, sample.messages[0].text) for sample in group.samples]) for group in groups]

    trainer = tiny.trainer(Chorus(), tmp_path, parts={"value": part("values", plausible)}, credit=credit)
    prompt = tiny.tokenizer().apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    samples = [sample for group in step(trainer).groups[:2] for sample in group.samples]
    for sample in samples:
        reply = trainer.policy().encoder.reply(sample.messages[0].text)
        expected = plain_logprobs(trainer.model, prompt + reply)[-len(reply) :].sum().item()
        assert sample.reward == pytest.approx(expected, abs=1e-3)
    assert len(samples) == 8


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
        ({"reward_funcs": [lambda completions, solution, **_: []]}, "'solution'. It can take: prompts"),
        ({"value": part("values", lambda game, groups, scorer: [])}, "value Mine must return a list with an entry"),
        ({"value": part("values", lambda game, groups, scorer: [[math.inf] * 4] * 8)}, "finite number .* not inf"),
        (credit([[1.0] * 9] * 2), "or for each of its tokens"),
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


def test_a_run_does_not_go_on_with_an_edited_reward(tmp_path, monkeypatch):
    def trainer(points, steps):
        (tmp_path / "edited_reward.py").write_text(f"def reward(episode):\n    return {points}\n")
        parts = {"reward_funcs": ["edited_reward:reward"]}
        return tiny.trainer(Chorus(), tmp_path / "run", parts=parts, max_steps=steps, save_steps=1)

    monkeypatch.syspath_prepend(tmp_path)
    trainer(1, steps=1).train()
    with pytest.raises(UsageError, match="source of its reward has been edited"):
        trainer(2, steps=2).train("auto")
    assert trainer(1, steps=2).train("auto").global_step == 2


@pytest.mark.parametrize(("interim", "algo"), [(True, "grpo"), (False, "ppo"), (False, "grpo")])
def test_a_metric_from_extra_scores_is_rewarded_or_refused(tmp_path, interim, algo):
    class Wordy(Chorus):
        metric = "short"
        interim_rewards = interim

        def extra_scores(self, state, dialogue):
            return {"short": 1 / (1 + sum(len(message.text) for message in dialogue))}

    if interim or algo == "ppo":
        with pytest.raises(UsageError, match="comes from extra_scores"):
            tiny.trainer(Wordy(), tmp_path, algo=algo)
        return
    samples = [sample for group in step(tiny.trainer(Wordy(), tmp_path)).groups for sample in group.samples]
    assert samples and all(sample.reward == sample.episode.scores["short"] for sample in samples)
