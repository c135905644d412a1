"""Faster training on a CPU, where copying can cost as much as multiplying.

PEFT's layer makes three more tensors of its output's size, and under autocast it also converts its frozen weight on
every call. Here the adapter's product is added in place, and the weight is converted once.
"""

import functools
from typing import Any

import torch
from peft import PeftModel

from collabtrain.engine.linears import MAX_BYTES, Forwards, lora_factors, plain_linears


def fused_forwards(model: PeftModel, bf16: bool) -> Forwards:
    """A replacement for each layer that can have one. It follows the active adapter, and is valid while the base is."""
    is_copied = bf16 and model.dtype != torch.bfloat16
    if model.dtype == torch.float16 or (is_copied and 4 * model.num_parameters() > MAX_BYTES):
        return {}
    dtype = torch.bfloat16 if bf16 else model.dtype
    return {
        layer: functools.partial(_forward, layer, base.weight.detach().to(dtype), base.bias)
        for layer, base in plain_linears(model)
        if not any(weight.requires_grad for weight in base.parameters())
    }


def _forward(layer: Any, weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> Any:
    dtype = weight.dtype
    factors = lora_factors(layer, dtype)
    if factors is None:
        return torch.nn.functional.linear(inputs.to(dtype), weight, bias)
    outputs = _LoraProduct.apply(inputs.flatten(0, -2).to(dtype), weight, *factors)
    outputs = outputs.unflatten(0, inputs.shape[:-1])
    return outputs if bias is None else outputs + bias.to(dtype)


class _LoraProduct(torch.autograd.Function):
    """inputs @ (weight + up @ down).T"""

    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, down: torch.Tensor, up: torch.Tensor) -> Any:
        narrow = inputs @ down.T
        ctx.save_for_backward(inputs, weight, down, up, narrow)
        return (narrow @ up.T).addmm_(inputs, weight.T)  # in this order, bf16 rounds only the sum

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        inputs, weight, down, up, narrow = ctx.saved_tensors
        gradient = gradient.contiguous()
        by_narrow = gradient @ up
        by_inputs = (gradient @ weight).addmm_(by_narrow, down) if ctx.needs_input_grad[0] else None
        return by_inputs, None, by_narrow.T @ inputs, (narrow.T @ gradient).T
