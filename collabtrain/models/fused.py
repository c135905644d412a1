"""Faster training on a CPU, where copying can cost as much as multiplying.

PEFT's layer makes three more tensors of its output's size, and under autocast it also converts its frozen weight on
every call. Here the adapter's product is added in place, and the weight is converted once.
"""

import functools
from typing import Any

import torch
from peft import PeftModel
from peft.tuners import lora

from collabtrain.models.merged import MAX_BYTES, Forwards, plain_linears


def fused_forwards(model: PeftModel, bf16: bool) -> Forwards:
    """A replacement for each layer that can have one. It follows the active adapter, and is valid while the base is."""
    if model.dtype != torch.float32 or (bf16 and 4 * model.num_parameters() > MAX_BYTES):
        return {}
    dtype = torch.bfloat16 if bf16 else torch.float32
    return {
        layer: functools.partial(_forward, layer, base.weight.detach().to(dtype), base.bias)
        for layer, base in plain_linears(model)
        if not any(weight.requires_grad for weight in base.parameters())
    }


def _forward(layer: Any, weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> Any:
    active = [name for name in layer.active_adapters if name in layer.lora_A] if isinstance(layer, lora.Linear) else []
    if len(active) > 1 or getattr(layer, "disable_adapters", False):
        return type(layer).forward(layer, inputs)
    dtype = weight.dtype
    if not active:
        return torch.nn.functional.linear(inputs.to(dtype), weight, bias)
    (name,) = active
    down, up = layer.lora_A[name].weight, layer.lora_B[name].weight * layer.scaling[name]
    outputs = _LoraProduct.apply(inputs.flatten(0, -2).to(dtype), weight, down.to(dtype), up.to(dtype))
    outputs = outputs.unflatten(0, inputs.shape[:-1])
    return outputs if bias is None else outputs + bias.to(dtype)


class _LoraProduct(torch.autograd.Function):
    """inputs @ (weight + up @ down).T"""

    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, down: torch.Tensor, up: torch.Tensor) -> Any:
        narrow = inputs @ down.T
        ctx.save_for_backward(inputs, weight, down, up, narrow)
        return (inputs @ weight.T).addmm_(narrow, up.T)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        inputs, weight, down, up, narrow = ctx.saved_tensors
        gradient = gradient.contiguous()
        by_narrow = gradient @ up
        by_inputs = (gradient @ weight).addmm_(by_narrow, down) if ctx.needs_input_grad[0] else None
        return by_inputs, None, by_narrow.T @ inputs, (narrow.T @ gradient).T
