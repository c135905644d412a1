import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # tests compile much and run little

import pytest
import torch

from collabtrain import load_game
from collabtrain.processes import prepare_process
from tests import tiny

prepare_process(threads=1)  # tiny models gain nothing from more, and test workers share the cores
torch.set_num_interop_threads(1)


def pytest_collection_modifyitems(items):
    """The installed package's test is the longest, so one worker must start on it at once."""
    items.sort(key=lambda item: item.path.name != "test_install.py")


@pytest.fixture(scope="session")
def local():
    return load_game("maze", "local")


@pytest.fixture(scope="session")
def llama_folder(tmp_path_factory):
    return tiny.save("llama", tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def qwen_folder(tmp_path_factory):
    return tiny.save("qwen3", tmp_path_factory.mktemp("qwen3"))
