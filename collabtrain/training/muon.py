"""The Muon optimiser (Jordan et al., 2024), for adapters on a CPU.

`torch.optim.Muon` works in bfloat16 and on one matrix at a time, which on a CPU takes longer than the rest of a step.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch

MOMENTUM = 0.85  # short, as runs on a CPU are
ADAM_RMS = 0.2  # the usual size of AdamW's update, so that learning rates carry over


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[torch.Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                # Any momentum gives a full step, so one whose groups all tied would repeat the step before.
                if weight.grad is not None and weight.grad.any():
                    momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                    momentum.lerp_(weight.grad, 1 - MOMENTUM)
                    by_shape[weight.shape].append((weight, weight.grad.lerp(momentum, MOMENTUM)))
            for shape, pairs in by_shape.items():
                updates = orthogonalise(torch.stack([gradient.reshape(shape[0], -1) for _, gradient in pairs]).float())
                for (weight, _), update in zip(pairs, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group.get("weight_decay", 0.0))  # older checkpoints have none
                    weight.sub_(update.reshape(shape), alpha=group["lr"] * ADAM_RMS * max(update.shape) ** 0.5)


def orthogonalise(matrices: torch.Tensor) -> torch.Tensor:
    """Brings every singular value near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    # An adapter's matrices are wide, so the iteration runs on their small Gram matrices, and is applied once.
    gram = (matrices @ matrices.mT).double()
    total = identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    for _ in range(5):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        gram = factor @ gram @ factor
        total = factor @ total
    return total.float() @ matrices
