"""A long run holds no more than a short one."""

import gc
import resource
from pathlib import Path

import pytest
import torch
from transformers import TrainerCallback

from collabtrain import load_game
from tests import tiny

STATUS = Path("/proc/self/statm")


class Resident(TrainerCallback):
    def __init__(self):
        self.megabytes, self.tensors = {}, {}

    def on_step_end(self, args, state, control, **unused):
        if state.global_step % 50 == 0:
            gc.collect()
            self.tensors[state.global_step] = sum(issubclass(type(each), torch.Tensor) for each in gc.get_objects())
            self.megabytes[state.global_step] = int(STATUS.read_text().split()[1]) * resource.getpagesize() / 1e6


@pytest.mark.slow
@pytest.mark.skipif(not STATUS.exists(), reason="reads Linux's /proc")
@pytest.mark.parametrize("credit", ["episode", "listener"])
def test_memory_stays_flat_over_200_steps(credit, tmp_path):
    resident = Resident()
    parts = {"callbacks": [resident]}
    tiny.trainer(load_game("ask"), tmp_path, parts=parts, max_steps=200, credit=credit, save_strategy="no").train()
    print(resident.megabytes, resident.tensors)
    assert resident.tensors[200] <= resident.tensors[50]
    # The allocator keeps what the largest batch so far has needed, which levels off in the first half.
    assert resident.megabytes[200] < 1.03 * resident.megabytes[100]
