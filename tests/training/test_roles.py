"""An adapter for each role, frozen seats, the KL term and starting points."""

from itertools import groupby

import pytest
import torch
from peft import PeftModel, get_peft_model_state_dict

from collabtrain import CollabConfig, CollabTrainer, UsageError, evaluate, load_player
from collabtrain.models.adapters import active_adapter
from collabtrain.models.chat import ChatEncoder
from collabtrain.rl.demonstrations import best_episodes
from collabtrain.training.components import sft_data_for
from tests import tiny
from tests.models.test_fast_paths import plain_logprobs
from tests.toy import Chorus, play
from tests.training.test_trainer import SGD, logged

ROLES = ["a", "b", "b", "c"]


def weights(model, adapter="default"):
    own = get_peft_model_state_dict(model, adapter_name=adapter, save_embedding_layers=False)
    return torch.cat([each.flatten() for _, each in sorted(own.items())])


def by_seat(trainer):
    return torch.stack([weights(trainer.model, adapter) for adapter in trainer.roles.adapters])


@pytest.mark.parametrize("beta", [0.0, 0.1])
@pytest.mark.parametrize("frozen", [[], [0], [2]])
def test_every_role_moves_and_a_frozen_seat_does_not(tmp_path, frozen, beta):
    """PEFT alone trains only the active adapter."""
    trainer = tiny.trainer(Chorus(), tmp_path, roles=ROLES, frozen_seats=frozen, beta=beta, max_steps=2, **SGD)
    before = by_seat(trainer)
    trainer.train()
    after = by_seat(trainer)
    assert (after != before).any(1).tolist() == [seat not in frozen for seat in range(4)]
    assert torch.equal(after[1], after[2]) == (2 not in frozen) and not torch.equal(after[1], after[3])


@pytest.mark.parametrize("frozen", [[], [2]])
@pytest.mark.parametrize("taught", [["a"], ["b"], ["a", "c"]])
def test_a_warm_start_changes_only_the_roles_that_it_names(tmp_path, taught, frozen):
    """The second trainer finds the warm start on disk, as a resumed run does."""
    settings = {"roles": ROLES, "frozen_seats": frozen, "warm_start_steps": 2, "warm_start_roles": taught}
    first, resumed = (tiny.trainer(Chorus(), tmp_path, beta=0.1, **settings) for _ in range(2))
    before = by_seat(first)
    first.warm_start()
    resumed.warm_start()
    after = by_seat(first)
    assert (after != before).any(1).tolist() == [role in taught for role in ROLES]
    assert torch.equal(by_seat(resumed), after)
    assert torch.equal(torch.stack([weights(first.model, name) for name in first.roles.copies("start")]), after)


def test_recomputing_activations_gives_each_role_the_same_gradient(tmp_path):
    """Recomputation must run the adapter of the forward pass. The roles differ by the second step."""
    results = []
    for recompute in (False, True):
        settings = {"roles": ROLES, "activation_checkpointing": recompute, "max_steps": 2, "beta": 0.1}
        trainer = tiny.trainer(Chorus(), tmp_path / str(recompute), **settings, **SGD)
        trainer.train()
        results.append(by_seat(trainer))
    torch.testing.assert_close(*results)


def test_each_seat_samples_from_its_own_role_with_its_own_settings(tmp_path):
    """Sampler and loss must use one distribution; a sampler can miss the adapter, and merging can erode the base."""
    lengths = [1, 2, 3, 4]
    settings = {"roles": ROLES, "temperature": 1.5, "seat_max_tokens": lengths}
    trainer = tiny.trainer(Chorus(), tmp_path, **settings, **SGD)
    trainer.train()
    rows = trainer.collect(1)
    messages = [(row.seat, len(list(run))) for row in rows for trained, run in groupby(row.trained) if trained]
    assert [max(length for seat, length in messages if seat == each) for each in range(4)] == lengths
    for row in rows[:8]:
        with active_adapter(trainer.model, trainer.roles.adapters[row.seat]):
            expected = plain_logprobs(trainer.model, row.ids, 1.5).detach()
        torch.testing.assert_close(
            torch.tensor(row.logprobs[1:]), expected * torch.tensor(row.trained[1:]), atol=1e-4, rtol=0
        )


def test_the_kl_is_against_the_policy_after_the_warm_start(tmp_path):
    drift = {}
    for beta in (1e-6, 2.0):
        settings = {"warm_start_steps": 3, "warm_start_learning_rate": 0.05, "max_steps": 8, "learning_rate": 5e-3}
        trainer = tiny.trainer(Chorus(), tmp_path / str(beta), beta=beta, lr_scheduler_type="constant", **settings)
        trainer.train()
        first, *_, drift[beta] = logged(trainer, "kl")
        assert first == pytest.approx(0, abs=1e-7)
    assert 0 < drift[2.0] < drift[1e-6]


def test_saved_roles_open_in_plain_peft_as_a_player_and_as_a_start(llama_folder, tmp_path):
    """A badly saved adapter loads as the base model."""
    settings = {"max_steps": 1, "tasks_per_step": 2, "max_completion_length": 3, **SGD}
    args = CollabConfig(str(tmp_path / "first"), roles=ROLES, **settings)
    first = CollabTrainer(llama_folder, Chorus(), args, tiny.lora())
    first.train()
    saved = tmp_path / "first" / "checkpoint-1"
    for seat, folder in [(0, saved), (1, saved / "role_b"), (3, saved / "role_c")]:
        assert torch.equal(weights(PeftModel.from_pretrained(tiny.model(), folder)), by_seat(first)[seat])

    loaded, live = (
        [turn.text for turn in play(Chorus(), [player] * 4)[0].turns]
        for player in (load_player(str(saved)), first.policy(0.0))
    )
    assert loaded == live

    args = CollabConfig(str(tmp_path / "second"), init_adapter=str(saved), **settings)
    second = CollabTrainer(llama_folder, Chorus(), args)
    assert torch.equal(by_seat(second), by_seat(first)) and "existing adapter" in second.taught
    second.train()
    assert (by_seat(second) != by_seat(first)).any(1).all()
    with pytest.raises(UsageError, match="would join seats"):
        CollabTrainer(llama_folder, Chorus(), CollabConfig(init_adapter=str(saved), roles=["a"] * 4))


def test_a_warm_start_imitates_the_best_episodes_of_a_file(local, tmp_path):
    evaluate(local, "scripted:careless", episodes=20, split="train", output_dir=tmp_path / "train")
    args = CollabConfig(warm_start_steps=1, warm_start_episodes=str(tmp_path / "train" / "episodes.jsonl"))
    best = best_episodes(local, sft_data_for(args))
    assert {episode.setting for episode in best} == {"solo", "team"} and len(best) == 20
    assert min(episode.scores[local.metric] for episode in best) > 0.5

    encoder = ChatEncoder(tiny.tokenizer())
    taught = "".join(
        encoder.decode([token for token, flag in zip(row.ids, row.trained, strict=True) if flag])
        for row in tiny.shown(local, args, 400)
    )
    assert set(taught.split("<|im_end|>")[:-1]) == {turn.text for episode in best for turn in episode.turns}


def test_a_warm_start_never_imitates_held_out_tasks(local, tmp_path):
    evaluate(local, "scripted:expert", episodes=3, output_dir=tmp_path / "test")
    with pytest.raises(UsageError, match="--split train"):
        tiny.trainer(local, tmp_path, warm_start_steps=1, warm_start_episodes=str(tmp_path / "test" / "episodes.jsonl"))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"frozen_seats": [0, 1, 2, 3], "partners": ["start"]}, "no seat is left to train"),
        ({"frozen_seats": [4]}, "from 0 to 3"),
        ({"roles": ["a"]}, "each of the 4 seats"),
        ({"roles": ROLES, "warm_start_steps": 1, "warm_start_roles": ["d"]}, "'d', which no seat has"),
        ({"warm_start_steps": 1, "warm_start_roles": ["a"]}, "Give it a seat in --roles"),
        ({"roles": ROLES, "warm_start_roles": ["a"]}, "no effect without --warm_start_steps"),
        ({"partners": ["self=0"]}, "weight above 0"),
        ({"partners": ["scripted:nobody"]}, "careless"),
        ({"partners": ["human"]}, "cannot sit in training"),
        ({"reward_weights": [1.0]}, "each of the 0 reward functions"),
    ],
)
def test_what_is_impossible_is_refused_with_the_reason(tmp_path, settings, reason):
    with pytest.raises(UsageError, match=reason):
        tiny.trainer(Chorus(), tmp_path, **settings)


def test_several_processes_are_told_that_a_pass_trains_one_role(tmp_path):
    assert tiny.trainer(Chorus(), tmp_path, roles=ROLES).accelerator.ddp_handler.find_unused_parameters
    assert not tiny.trainer(Chorus(), tmp_path).accelerator.ddp_handler.find_unused_parameters
