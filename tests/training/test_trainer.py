import inspect
import re
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pytest
import torch
from transformers import Trainer, TrainerCallback
from trl import GRPOTrainer, SFTConfig, SFTTrainer

from collabtrain import CollabConfig, CollabTrainer, GapCallback, UsageError
from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.sampler import Continuation
from collabtrain.episode import Tokens
from collabtrain.rl import explore
from collabtrain.rl.rows import to_rows
from collabtrain.training.loss import FILLER, Pass, collate
from collabtrain.training.row_trainer import RowTrainer
from collabtrain.training.saving import WholeCheckpoints
from tests import tiny
from tests.models.test_fast_paths import gradient, plain_logprobs
from tests.toy import Chorus

SGD = {"optim": "sgd", "max_grad_norm": 0, "learning_rate": 0.5, "lr_scheduler_type": "constant"}


def logged(trainer, name):
    return [entry[name] for entry in trainer.state.log_history if name in entry]


# A tiny random model has small logits, and can only become sure of a token at a low temperature.
LEARNING = {"max_steps": 30, "learning_rate": 8e-3, "temperature": 0.3, "max_completion_length": 1}
LEARNING |= {"tasks_per_step": 4, "num_generations": 8}


@pytest.mark.parametrize(
    "settings",
    [{"credit": "episode", "num_iterations": 2}, {"credit": "message"}, {"credit": "message", "optim": "muon"}],
)
def test_reward_rises(tmp_path, settings):
    trainer = tiny.trainer(Chorus(), tmp_path, **LEARNING, **settings)
    trainer.train()
    rewards = logged(trainer, "reward")
    assert sum(rewards[-3:]) / 3 > sum(rewards[:2]) / 2 + 0.3
    assert len(logged(trainer, "frac_reward_zero_std")) == len(rewards)


@pytest.mark.parametrize("share_prefixes", [True, False])
@pytest.mark.parametrize("temperature", [0.6, 1.0, 1.5])
def test_sampler_and_trainer_agree(tmp_path, temperature, share_prefixes):
    """Sampler and loss must use one distribution."""
    trainer = tiny.trainer(Chorus(), tmp_path, temperature=temperature, share_prefixes=share_prefixes)
    rows = trainer.collect(0)
    assert len({len(row.ids) for row in rows}) > 1
    batch = collate(rows)
    trainer._loss(trainer.model, Pass(0, "policy_gradient", batch | {"num_items_in_batch": torch.tensor(1.0)}, 1.0))
    torch.testing.assert_close(trainer._scored.detach(), batch["sampling_per_token_logps"], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {"top_k": 5},  # sampler and loss must use one distribution
        {"top_p": 0.9},
        {"gradient_accumulation_steps": 2},
        {"loss_type": "sapo"},
        {"lam": 0.5},
        {"credit": "message", "algo": "ppo"},
        {"roles": ["../up", "down"]},
        {"sync_ref_model": True},
        {"hub_model_id": "user/name"},
        {"num_train_epochs": 1},
        {"temperature": 0},
        {"credit": "both"},
        {"test_episodes": 200_000},
        {"validation_episodes": 200_000},
        {"vllm_importance_sampling_mode": "sequence_mask"},
    ],
)
def test_what_cannot_be_honoured_is_refused(settings):
    with pytest.raises(UsageError, match=f"--{next(iter(settings))}"):
        CollabConfig(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"tokens_per_batch": 1},
        {"per_device_train_batch_size": 3},
        {"share_prefixes": False},
        {"activation_checkpointing": True},
    ],
)
def test_the_update_is_the_policy_gradient_however_it_is_batched(tmp_path, settings):
    """Accumulation must not scale the gradient, against an unpadded update written by hand."""
    trainer = tiny.trainer(Chorus(), tmp_path, credit="message", temperature=0.05, tasks_per_step=6, **SGD, **settings)
    rows, reference = trainer.collect(0), tiny.adapted()
    assert any(row.weight > 1 and any(row.advantages) for row in rows) and not all(any(row.advantages) for row in rows)
    objective = sum(
        row.weight * plain_logprobs(reference, row.ids, 0.05) @ torch.tensor(row.advantages[1:]) for row in rows
    )
    step = 0.5 * gradient(reference, objective / sum(row.weight * sum(row.trained) for row in rows))
    trainer.train()
    torch.testing.assert_close(tiny.weights(trainer.model) - tiny.weights(reference), step, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("loss_type", ["grpo", "dr_grpo", "bnpo"])
def test_other_losses_take_a_message_as_their_sequence(tmp_path, loss_type):
    """Messages of 1 to 4 tokens, in many small batches, against each loss written by hand."""
    settings = {"seat_max_tokens": [1, 2, 3, 4], "tokens_per_batch": 100, "loss_type": loss_type}
    trainer = tiny.trainer(Chorus(), tmp_path, **settings, **SGD)
    reference, sums, lengths = tiny.adapted(), [], []
    for row in trainer.collect(0):
        terms = plain_logprobs(reference, row.ids) * torch.tensor(row.advantages[1:])
        for trained, places in groupby(range(len(terms)), lambda place, row=row: row.trained[place + 1]):
            if trained:
                message = terms[list(places)]
                sums.append(message.sum())
                lengths.append(len(message))
    sums, lengths = torch.stack(sums), torch.tensor(lengths)
    objective = {"grpo": (sums / lengths).mean(), "dr_grpo": sums.mean() / 4, "bnpo": sums.sum() / lengths.sum()}
    step = 0.5 * gradient(reference, objective[loss_type])
    trainer.train()
    assert step.abs().max() > 1e-3
    torch.testing.assert_close(tiny.weights(trainer.model) - tiny.weights(reference), step, atol=1e-5, rtol=1e-3)


def test_a_sequence_ratio_clips_one_message_of_a_row_and_not_the_other(tmp_path):
    trainer = tiny.trainer(Chorus(), tmp_path, importance_sampling_level="sequence", num_iterations=2)
    ids = [5, 6, 7, 8, 9, 10]
    logprobs = plain_logprobs(trainer.model, ids)
    now = logprobs.tolist()
    # The first message's ratio is e, and is clipped. The second's is 1, though that of each of its tokens is not.
    first = Tokens(ids[:1], ids[1:3], [now[0] - 1, now[1] - 1], [True] * 2)
    second = Tokens(ids[:4], ids[4:], [now[3] - 1, now[4] + 1], [True] * 2)
    expected = gradient(trainer.model, -logprobs[3:].sum() / 4)
    trainer.model.zero_grad()
    trainer.update(trainer.model, to_rows([(first, 1.0), (second, 1.0)]))
    found = torch.cat([weight.grad.flatten() for weight in trainer.model.parameters() if weight.requires_grad])
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


def test_filler_rows_change_nothing(tmp_path):
    """Accumulation must not scale the gradient."""
    trainer = tiny.trainer(Chorus(), tmp_path)
    rows, count = trainer.collect(0), {"num_items_in_batch": torch.tensor(9.0)}
    bare, filled = (
        gradient(
            trainer.model,
            trainer._loss(trainer.model, Pass(0, "policy_gradient", collate(rows + [FILLER] * extra) | count, 1)),
        )
        for extra in (0, 5)
    )
    assert bare.any()
    torch.testing.assert_close(bare, filled)


def test_garbage_and_an_all_tied_batch_complete_a_step(local, tmp_path):
    """Dividing by a tie's deviation would give huge advantages."""
    trainer = tiny.trainer(local, tmp_path)
    before = tiny.weights(trainer.model)
    trainer.train()
    assert logged(trainer, "frac_reward_zero_std") == logged(trainer, "invalid_rate") == [1]
    assert torch.equal(tiny.weights(trainer.model), before)


def test_a_step_plays_tasks_times_group_size(tmp_path, monkeypatch):
    """TRL's own loader would repeat each prompt again; test_processes.py has it on two."""
    started, rollout = [], explore.rollout
    monkeypatch.setattr(explore, "rollout", lambda game, matches: started.extend(matches) or rollout(game, matches))
    tiny.trainer(Chorus(), tmp_path, max_steps=2, tasks_per_step=3, num_generations=5).train()
    assert sum(not match.start.turns for match in started) == 2 * 15


def test_the_sampler_follows_the_adapter_and_the_base_is_untouched(tmp_path):
    """A sampler can miss the adapter, and merging can erode the base."""
    trainer = tiny.trainer(Chorus(), tmp_path, max_steps=3, learning_rate=0.1)
    with trainer.model.disable_adapter():
        ModelSampler(trainer.model).sample([before := Continuation([1, 2], 5, 1.0, 0, lambda ids: False)])
    trainer.train()
    for row in trainer.collect(0):
        expected = plain_logprobs(trainer.model, row.ids).detach() * torch.tensor(row.trained[1:])
        torch.testing.assert_close(torch.tensor(row.logprobs[1:]), expected, atol=1e-4, rtol=0)
    with trainer.model.disable_adapter():
        ModelSampler(trainer.model).sample([after := replace(before, ids=[], logprobs=[])])
    assert after.logprobs == before.logprobs
    for (name, now), then in zip(trainer.model.named_parameters(), tiny.adapted().parameters(), strict=True):
        assert torch.equal(now, then) == ("lora" not in name)


def test_the_warm_start_shows_both_kinds_of_play_and_trains_only_messages(local, tmp_path):
    trainer = tiny.trainer(local, tmp_path, lead_in="expert", warm_start_steps=40, warm_start_learning_rate=2e-2)
    encoder = trainer.policy().encoder
    rows = tiny.shown(local, trainer.args, 100)
    assert sum("partner" not in encoder.decode(row.ids) for row in rows) == 30
    said = "".join(
        encoder.decode([token for token, flag in zip(row.ids, row.trained, strict=True) if flag]) for row in rows
    )
    assert all(local.valid(0, message, ()) for message in said.split("<|im_end|>")[:-1]) and " wall. Move" in said

    def loss():
        return -sum(plain_logprobs(trainer.model, row.ids)[torch.tensor(row.trained[1:])].sum() for row in rows[:10])

    before = loss()
    trainer.warm_start()
    assert loss() < 0.8 * before


def test_the_callback_reports_from_any_trainer(local, tmp_path):
    from datasets import Dataset

    class Tracker(TrainerCallback):
        logs = []

        def on_log(self, args, state, control, logs, **unused):
            self.logs.append(dict(logs))

    args = SFTConfig(str(tmp_path), max_steps=2, logging_steps=1, use_cpu=True, bf16=False, save_strategy="no")
    data = Dataset.from_dict({"text": ["Move up"] * 4})
    trainer = SFTTrainer(
        tiny.adapted(), args, train_dataset=data, processing_class=tiny.tokenizer(), callbacks=[Tracker()]
    )
    trainer.add_callback(GapCallback(trainer, local, episodes=4, steps=1))
    trainer.train()
    validations = [logs for logs in Tracker.logs if "eval_team" in logs]
    assert len(validations) == 3 and sum("loss" in logs for logs in Tracker.logs) == 2
    assert validations[0]["eval_silent"] > 0 == validations[0]["eval_solo"] == validations[0]["eval_gap"]
    assert validations[0]["eval_invalid_rate"] == 1


def test_the_callback_takes_its_tasks_from_the_settings_as_the_command_does(tmp_path):
    trainer = tiny.trainer(Chorus(), tmp_path, validation_episodes=7, eval_seed=3)
    by_default, given = GapCallback(trainer, Chorus()), GapCallback(trainer, Chorus(), 5, seed=0)
    assert (by_default.episodes, by_default.seed, given.episodes, given.seed) == (7, 3, 5, 0)


def test_trl_gets_a_copy_of_the_settings(tmp_path):
    trainer = tiny.trainer(Chorus(), tmp_path, beta=0.1, log_completions=True)
    assert (trainer.args.beta, trainer.args.log_completions, trainer.log_completions) == (0.1, True, False)


def test_two_modules_alone_use_the_private_names_of_the_trainers():
    source = "".join(map(inspect.getsource, (Trainer, GRPOTrainer, SFTTrainer)))
    private = set(re.findall(r"(?:def |self\.)(_[a-z]\w*)", source))
    package = Path(inspect.getfile(CollabTrainer)).parents[1]
    users = {
        path.name
        for folder in ("runs", "training", "warm_start", "rl")
        for path in (package / folder).glob("*.py")
        if private & set(re.findall(r"(?:    def |(?:self|trainer|super\(\))\.)(_[a-z]\w*)", path.read_text()))
    }
    assert users == {"row_trainer.py", "saving.py"}


def test_a_loaded_model_needs_an_adapter(local, tmp_path):
    args = CollabConfig(output_dir=str(tmp_path))
    with pytest.raises(UsageError, match="peft_config"):
        CollabTrainer(tiny.model(), local, args, processing_class=tiny.tokenizer())
    assert CollabTrainer(tiny.model(), local, args, tiny.lora(), tiny.tokenizer()).model.peft_config["default"].r == 8


def test_the_private_methods_that_we_override_are_still_called_this_way():
    overridden = [
        name
        for kind in (WholeCheckpoints, RowTrainer, CollabTrainer)
        for name, value in vars(kind).items()
        if re.match("_[a-z]", name) and inspect.isfunction(value) and hasattr(GRPOTrainer, name)
    ]
    assert len(overridden) == 7
    for name in set(overridden):
        ours, theirs = (inspect.signature(getattr(kind, name)).parameters for kind in (CollabTrainer, GRPOTrainer))
        positional = [each for each in ours if ours[each].kind == inspect.Parameter.POSITIONAL_OR_KEYWORD]
        assert positional == list(theirs)[: len(positional)]
    assert "self._get_per_token_logps_and_entropies(" in inspect.getsource(GRPOTrainer._compute_loss)
    assert "self._get_output_dir(" in inspect.getsource(Trainer._save_checkpoint)


@pytest.mark.parametrize("settings", [{}, {"num_iterations": 2, "beta": 0.5, "temperature": 0.5, "loss_type": "grpo"}])
def test_a_supervised_row_takes_plain_cross_entropy(tmp_path, settings):
    """No ratio clips it, and no KL term holds it back."""
    trainer = tiny.trainer(Chorus(), tmp_path, **settings)
    with torch.no_grad():  # away from the policy that the KL is taken against
        for weight in trainer.model.parameters():
            weight.mul_(1.5 if weight.requires_grad else 1)
    ids = [5, 6, 7, 8, 9, 10]
    expected = gradient(trainer.model, -0.7 * plain_logprobs(trainer.model, ids)[2:].sum() / 3)
    trainer.update(trainer.model, to_rows([(Tokens(ids[:3], ids[3:], [-20.0] * 3, [True] * 3), 0.7)], source="key"))
    found = torch.cat([weight.grad.flatten() for weight in trainer.model.parameters() if weight.requires_grad])
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


def test_the_logged_entropy_counts_groups_that_tie(local, tmp_path):
    trainer = tiny.trainer(local, tmp_path, lead_in="expert", num_generations=16)
    by_token = []
    for row in trainer.collect(0):
        with torch.no_grad():
            logits = trainer.model(torch.tensor([row.ids])).logits[0, :-1][torch.tensor(row.trained[1:])]
        by_token += torch.distributions.Categorical(logits=logits).entropy().tolist()
    trainer.train()
    assert logged(trainer, "frac_reward_zero_std") == [1]
    assert logged(trainer, "entropy") == pytest.approx([sum(by_token) / len(by_token)], abs=0.1)
