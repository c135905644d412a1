"""Norms and rotary embeddings for an fp32 model that multiplies in bf16.

Under autocast both give fp32, which every layer that reads them converts again, forwards and backwards. Here they give
bf16. The residual stream stays in fp32.
"""

import functools
from typing import Any

import torch

from collabtrain.engine.linears import Forwards

# Each has Llama's norm before its attention and its MLP, and Llama's rotary embedding.
_LIKE_LLAMA = ("Llama", "Qwen2", "Qwen3", "Mistral", "SmolLM3", "Granite")
_NORMS = {f"{family}RMSNorm" for family in _LIKE_LLAMA}
_ROTARIES = {f"{family}RotaryEmbedding" for family in _LIKE_LLAMA}


def bf16_forwards(model: torch.nn.Module) -> Forwards:
    """A replacement for each module that can have one."""
    forwards: Forwards = {}
    for name, module in model.named_modules():
        kind = type(module).__name__
        if "forward" in vars(module):
            continue
        if kind in _ROTARIES:
            forwards[module] = functools.partial(_rotary, module.forward)
        elif kind in _NORMS and name.endswith("layernorm") and not module.weight.requires_grad:
            forwards[module] = functools.partial(_norm, module)
    return forwards


def _rotary(forward: Any, *arguments: Any, **options: Any) -> tuple[torch.Tensor, torch.Tensor]:
    cos, sin = forward(*arguments, **options)
    return cos.bfloat16(), sin.bfloat16()


def _norm(module: Any, inputs: torch.Tensor) -> Any:
    inputs = inputs.float()
    length = torch.linalg.vector_norm(inputs.detach(), dim=-1, keepdim=True)
    scale = length.square_().div_(inputs.shape[-1]).add_(module.variance_epsilon).rsqrt_()
    normalize = _RMSNorm.apply if inputs.requires_grad else _normalized  # `apply` is slow beside a decoding step
    return normalize(inputs, module.weight, scale)


def _normalized(inputs: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return (inputs * scale).mul_(weight).bfloat16()


class _RMSNorm(torch.autograd.Function):
    """For a frozen weight, in fewer passes than autograd would make. The inputs' gradient includes the scale's."""

    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor) -> Any:
        ctx.save_for_backward(inputs, weight, scale)
        return _normalized(inputs, weight, scale)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        inputs, weight, scale = ctx.saved_tensors
        by_normed = gradient.float().mul_(weight)
        along_inputs = (by_normed * inputs).sum(-1, keepdim=True) * scale.square() / len(weight)
        return by_normed.addcmul_(inputs, -along_inputs).mul_(scale), None, None
