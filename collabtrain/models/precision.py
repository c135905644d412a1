"""Which number formats a machine multiplies quickly."""

from contextlib import AbstractContextManager, nullcontext

import torch


def cpu_autocast(enabled: bool) -> AbstractContextManager[object]:
    """Unlike `torch.autocast` when it is off, this leaves an enclosing one on."""
    return torch.autocast("cpu", torch.bfloat16) if enabled else nullcontext()


def cpu_has_bf16() -> bool:
    """With the instructions, bf16 products take under half the time of fp32's. Without, they take 70 times as long."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
