"""A long run holds no more than a short one."""

import gc
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from transformers import TrainerCallback

from collabtrain import load_game
from tests import tiny

STATUS = Path("/proc/self/statm")


class Resident(TrainerCallback):
    def __init__(self):
        self.megabytes = {}

    def on_step_end(self, args, state, control, **unused):
        if state.global_step % 50 == 0:
            gc.collect()
            self.megabytes[state.global_step] = int(STATUS.read_text().split()[1]) * resource.getpagesize() / 1e6


def megabytes_by_step(credit, folder):
    resident = Resident()
    parts = {"callbacks": [resident]}
    tiny.trainer(load_game("ask"), folder, parts=parts, max_steps=200, credit=credit, save_strategy="no").train()
    return resident.megabytes


@pytest.mark.slow
@pytest.mark.skipif(not STATUS.exists(), reason="reads Linux's /proc")
@pytest.mark.parametrize("credit", ["episode", "listener"])
def test_memory_stays_flat_over_200_steps(credit, tmp_path, monkeypatch):
    # oneDNN keeps a kernel for each of up to 1,024 shapes. Filling that would look like a leak, and hide a real one.
    monkeypatch.setenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8")
    monkeypatch.setenv("LRU_CACHE_CAPACITY", "8")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        megabytes = process.submit(megabytes_by_step, credit, tmp_path).result()
    assert megabytes[200] - megabytes[50] < 15
