"""Faster training on a CPU, where copying can cost as much as multiplying.

PEFT's layer makes three more tensors of its output's size, and under autocast it also converts its frozen weight on
every call. Here the adapter's product is added in place, and the weight is converted and packed once.
"""

import functools
from typing import Any

import torch
from peft import PeftModel

from collabtrain.engine import linears
from collabtrain.engine.norms import bf16_forwards
from collabtrain.models.precision import cpu_has_bf16


def fused_forwards(model: PeftModel, bf16: bool) -> linears.Forwards:
    """A replacement for each layer that can have one. It follows the active adapter, and is valid while the base is."""
    is_copied = bf16 and model.dtype != torch.bfloat16
    if model.dtype == torch.float16 or (is_copied and 4 * model.num_parameters() > linears.MAX_BYTES):
        return {}
    dtype = torch.bfloat16 if bf16 else model.dtype
    packs = bf16 and linears.can_pack(model) and cpu_has_bf16()
    forwards = bf16_forwards(model) if bf16 else {}
    for layer, base in linears.plain_linears(model):
        if any(weight.requires_grad for weight in base.parameters()):
            continue
        weight = base.weight.detach().to(dtype)
        transposed = weight.T
        if packs:
            weight, transposed = linears.packed_base(base), linears.pack(transposed.contiguous())
        forwards[layer] = functools.partial(_forward, layer, weight, transposed, base.bias)
    return forwards


def _forward(
    layer: Any, weight: torch.Tensor, transposed: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor
) -> Any:
    dtype = weight.dtype
    factors = linears.lora_factors(layer, dtype) or (None, None)
    outputs = _LoraProduct.apply(inputs.flatten(0, -2).to(dtype), weight, transposed, *factors)
    outputs = outputs.unflatten(0, inputs.shape[:-1])
    return outputs if bias is None else outputs + bias.to(outputs.dtype)


class _LoraProduct(torch.autograd.Function):
    """inputs @ (weight + up @ down).T, for a frozen weight. A layer with no adapter has no `down` and `up`."""

    @staticmethod
    def forward(
        ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, transposed: torch.Tensor, down: Any, up: Any
    ) -> Any:
        ctx.transposed = transposed
        if down is None:
            return linears.product(inputs, weight)
        narrow = inputs @ down.T
        ctx.save_for_backward(inputs, down, up, narrow)
        return linears.product(inputs, weight, addend=narrow @ up.T)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        gradient = gradient.contiguous()
        if not (saved := ctx.saved_tensors):
            return linears.product(gradient, ctx.transposed), None, None, None, None
        inputs, down, up, narrow = saved
        by_narrow = gradient @ up
        by_inputs = None
        if ctx.needs_input_grad[0]:
            by_inputs = linears.product(gradient, ctx.transposed, addend=by_narrow @ down)
        return by_inputs, None, None, by_narrow.T @ inputs, (narrow.T @ gradient).T
