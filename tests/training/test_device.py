"""What stands between a CPU and a first run on a GPU."""

import subprocess
import sys
from pathlib import Path

import pytest

from collabtrain import CollabConfig, UsageError, load_player
from collabtrain.models.loading import load_model
from collabtrain.training.memory import check_memory, estimate_needs
from tests import tiny
from tests.training.test_runs import ROOT, read, refusal


def test_no_path_leaves_a_tensor_on_the_cpu(llama_folder, tmp_path):
    script = [Path(__file__).with_name("pretend_device.py"), ROOT / "eval" / "gpu_check.py"]
    flags = ["--model", llama_folder, "--device", "pretend", "--tasks", "1", "--samples", "3", "--tokens", "3"]
    done = subprocess.run([sys.executable, *script, *flags, "--output", tmp_path / "gpu.json"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-6000:]
    assert b"Refused: aten.add.Tensor got a tensor that was left on the CPU" in done.stdout
    paths = read(tmp_path / "gpu.json")["paths"]
    assert {paths[name]["device"] for name in ("grpo", "ppo", "listener", "twin", "padded")} == {"pretend:0"}


def test_memory_is_estimated_and_what_cannot_fit_is_refused(llama_folder, tmp_path, capsys):
    args = CollabConfig(str(tmp_path), model_init_kwargs={"dtype": "bfloat16"})
    needs = estimate_needs(llama_folder, args)
    assert needs.weights * 1e9 == pytest.approx(2 * tiny.model().num_parameters())
    with pytest.raises(UsageError, match="cannot fit.*--load_in_4bit"):
        check_memory(llama_folder, args, needs.weights)
    check_memory(llama_folder, args, sum(needs))
    assert "If it runs out" in capsys.readouterr().out


def test_no_kernel_is_fetched_from_the_hub_unless_asked_for(llama_folder):
    assert not load_model(llama_folder).use_kernels
    assert load_model(llama_folder, use_kernels=True).use_kernels


def test_a_player_takes_a_dtype_and_four_bits(llama_folder):
    assert load_player(llama_folder, device="CPU", dtype="bf16").describe()["dtype"] == "bfloat16"
    assert load_player(llama_folder, load_in_4bit=True).describe()["quantization"] == "4-bit"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--device", "cuda:99"], "Cannot use the device 'cuda:99'"),
        (["--device", "gpu"], "Cannot use the device 'gpu'"),
        (["--dtype", "int3"], "Unknown dtype"),
        (["--extra_body", "top_k=2"], "not JSON"),
    ],
)
def test_a_flag_that_cannot_be_met_is_named(llama_folder, tmp_path, capsys, flags, message):
    assert message in refusal(capsys, ["eval", llama_folder, "--game", "ask", "--output_dir", str(tmp_path), *flags])
