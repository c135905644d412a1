import pytest
import torch

from collabtrain import CollabConfig, CollabTrainer, UsageError
from collabtrain.training.muon import MOMENTUM, Muon
from tests import tiny
from tests.toy import Chorus
from tests.training.test_runs import fail_once
from tests.training.test_trainer import LEARNING


@pytest.mark.parametrize("decay", [0, 2])
def test_the_steps_are_those_of_torchs_muon(decay):
    torch.manual_seed(0)
    shapes = [(4, 24), (4, 24), (24, 4)]
    ours, theirs = ([torch.nn.Parameter(torch.zeros(shape)) for shape in shapes] for _ in range(2))
    reference = torch.optim.Muon(theirs, 0.1, weight_decay=decay, momentum=MOMENTUM, adjust_lr_fn="match_rms_adamw")
    optimisers = [Muon(ours, 0.1, decay), reference]
    for _ in range(3):
        for first, second in zip(ours, theirs, strict=True):
            first.grad = torch.randn_like(first)
            second.grad = first.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for first, second in zip(ours, theirs, strict=True):
        assert (first - second).norm() < 0.05 * second.norm()  # torch's is in bfloat16


def test_a_step_with_no_gradient_moves_nothing():
    weight = torch.nn.Parameter(torch.ones(4, 24))
    optimiser = Muon([weight], 0.1)
    weight.grad = torch.randn_like(weight)
    optimiser.step()
    before = weight.clone()
    weight.grad.zero_()
    optimiser.step()
    assert torch.equal(weight, before)


def test_it_is_the_optimiser_of_reinforcement_learning_if_asked_for(tmp_path):
    trainer = tiny.trainer(Chorus(), tmp_path, optim="muon", learning_rate=0.01, weight_decay=0.1)
    optimiser = trainer.create_optimizer()
    (group,) = optimiser.param_groups
    assert isinstance(optimiser, Muon) and (group["lr"], group["weight_decay"]) == (0.01, 0.1)
    assert len(group["params"]) == sum(weight.requires_grad for weight in trainer.model.parameters())


def test_adams_settings_are_refused_beside_it(tmp_path):
    with pytest.raises(UsageError, match="--adam_beta2 has no effect without another --optim than muon"):
        CollabConfig(output_dir=tmp_path, optim="muon", adam_beta2=0.9)


def test_a_resumed_run_keeps_its_momentum(tmp_path, monkeypatch):
    def trainer(folder):
        return tiny.trainer(Chorus(), tmp_path / folder, **LEARNING | {"max_steps": 3}, save_steps=1, optim="muon")

    (whole := trainer("whole")).train()
    fail_once(monkeypatch, CollabTrainer, "update", 3, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        trainer("broken").train()
    (resumed := trainer("broken")).train("auto")
    assert not torch.equal(tiny.weights(whole.model), tiny.weights(trainer("untrained").model))
    assert torch.equal(tiny.weights(resumed.model), tiny.weights(whole.model))
