"""Where a model runs, and in which number format."""

from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import Any

import torch
from transformers import BitsAndBytesConfig

from collabtrain.errors import UsageError, unknown
from collabtrain.models import first_sentence

DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def place(device: str | None, dtype: str | None, load_in_4bit: bool) -> tuple[torch.device, dict[str, Any]]:
    """The device, and options for `from_pretrained`. Refuses what this machine lacks, before any weights are read."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        where = torch.device(device.lower())
        torch.ones(1, device=where).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # each back end has its own
        cause = first_sentence(error)[:120]
        raise UsageError(f"Cannot use the device {device!r}: {cause}. Name another --device, such as cpu.") from error
    dtype = DTYPES.get(dtype.lower(), dtype.lower()) if dtype else "auto"
    if dtype == "auto":
        dtype = "bfloat16" if where.type == "cuda" and gpu_has_bf16() else "float32"
    if dtype not in DTYPES.values():
        raise unknown("dtype", dtype, DTYPES.values())
    if not load_in_4bit:
        return where, {"dtype": dtype}
    if not find_spec("bitsandbytes"):
        raise UsageError("--load_in_4bit needs bitsandbytes. Install it with: pip install bitsandbytes.")
    four_bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)
    return where, {"dtype": dtype, "quantization_config": four_bits, "device_map": {"": where}}


def gpu_has_bf16() -> bool:
    """A T4 has it only by slow emulation."""
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)


def cpu_autocast(enabled: bool) -> AbstractContextManager[object]:
    """Unlike `torch.autocast` when it is off, this leaves an enclosing one on."""
    return torch.autocast("cpu", torch.bfloat16) if enabled else nullcontext()


def cpu_has_bf16() -> bool:
    """With the instructions, bf16 products take under half the time of fp32's. Without, they take 70 times as long."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
