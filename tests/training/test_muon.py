import torch

from collabtrain.warm_start.muon import MOMENTUM, Muon


def test_the_steps_are_those_of_torchs_muon():
    torch.manual_seed(0)
    shapes = [(4, 24), (4, 24), (24, 4)]
    ours, theirs = ([torch.nn.Parameter(torch.zeros(shape)) for shape in shapes] for _ in range(2))
    reference = torch.optim.Muon(theirs, 0.1, weight_decay=0, momentum=MOMENTUM, adjust_lr_fn="match_rms_adamw")
    optimisers = [Muon(ours, 0.1), reference]
    for _ in range(3):
        for first, second in zip(ours, theirs, strict=True):
            first.grad = torch.randn_like(first)
            second.grad = first.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for first, second in zip(ours, theirs, strict=True):
        assert (first - second).norm() < 0.05 * second.norm()  # torch's is in bfloat16
