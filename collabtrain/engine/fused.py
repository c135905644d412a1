"""Faster forwards for a model's modules: for sampling and scoring, and for training.

PEFT's layer makes three more tensors of its output's size, and under autocast it also converts its frozen weight on
every call. Here the kernel adds the adapter's product, and the weight is converted once.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from peft import PeftModel
from transformers import PreTrainedModel

from collabtrain.engine.blocks import Product, block_forwards
from collabtrain.engine.linears import (
    MAX_BYTES,
    Factors,
    Forwards,
    Linear,
    bias_of,
    can_pack,
    lora_factors,
    pack,
    packed_base,
    plain_linears,
    product,
    weight_of,
)
from collabtrain.models.precision import cpu_has_bf16


@torch.no_grad()
def inference_forwards(model: PreTrainedModel | PeftModel, bf16: bool, may_merge: bool) -> Forwards:
    """For the active adapter as it is now. Merging it takes a copy of the base model for this adapter alone."""
    linears = list(plain_linears(model))
    if can_pack(model) and bf16 and cpu_has_bf16():
        return block_forwards(model, linears, _in_bf16, torch.bfloat16)
    if can_pack(model) and may_merge and not bf16:
        return block_forwards(model, linears, _merged, torch.float32)
    return {linear.layer: _in_place(linear) for linear in linears}


def _in_bf16(linears: Sequence[Linear]) -> Product:
    factors = lora_factors(linears, torch.bfloat16)
    packed = (pack(factors[0]), pack(factors[1])) if factors and factors[1].any() else None  # a new one adds nothing
    return functools.partial(_infer, packed_base(linears), bias_of(linears, torch.bfloat16), packed)


def _merged(linears: Sequence[Linear]) -> Product:
    weight = weight_of(linears)
    if factors := lora_factors(linears, torch.float32):
        down, up = factors
        weight = weight.addmm(up, down)
    return functools.partial(_infer, pack(weight), bias_of(linears, torch.float32), None)


def _in_place(linear: Linear) -> Product:
    weight = linear.base.weight
    return functools.partial(_infer, weight, linear.base.bias, lora_factors([linear], weight.dtype))


def _infer(weight: torch.Tensor, bias: torch.Tensor | None, factors: Factors | None, inputs: torch.Tensor) -> Any:
    inputs = inputs.to(weight.dtype)
    if factors is None:
        return product(inputs, weight, bias)
    down, up = factors
    return product(inputs, weight, bias, addend=product(product(inputs, down), up))


def fused_forwards(model: PeftModel, bf16: bool) -> Forwards:
    """For training. They follow the active adapter, and are valid while the base is."""
    is_copied = bf16 and model.dtype != torch.bfloat16
    if model.dtype == torch.float16 or (is_copied and 4 * model.num_parameters() > MAX_BYTES):
        return {}
    dtype = torch.bfloat16 if bf16 else model.dtype
    packs = bf16 and can_pack(model) and cpu_has_bf16()

    def join(linears: Sequence[Linear]) -> Product:
        weight = weight_of(linears).to(dtype)
        transposed = weight.T
        if packs:
            weight, transposed = packed_base(linears), pack(transposed.contiguous())
        return functools.partial(_train, linears, weight, transposed, bias_of(linears, dtype))

    frozen = [each for each in plain_linears(model) if not any(part.requires_grad for part in each.base.parameters())]
    if is_copied or can_pack(model):
        return block_forwards(model, frozen, join, dtype)
    return {linear.layer: join([linear]) for linear in frozen}


def _train(
    linears: Sequence[Linear],
    weight: torch.Tensor,
    transposed: torch.Tensor,
    bias: torch.Tensor | None,
    inputs: torch.Tensor,
) -> Any:
    factors = lora_factors(linears, weight.dtype) or (None, None)
    outputs = _LoraProduct.apply(inputs.flatten(0, -2).to(weight.dtype), weight, transposed, bias, *factors)
    return outputs.unflatten(0, inputs.shape[:-1])


class _LoraProduct(torch.autograd.Function):
    """inputs @ (weight + up @ down).T + bias, for a frozen weight. A layer with no adapter has no `down` and `up`."""

    @staticmethod
    def forward(
        ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, transposed: torch.Tensor, bias: Any, down: Any, up: Any
    ) -> Any:
        ctx.transposed = transposed
        if down is None:
            return product(inputs, weight, bias)
        narrow = product(inputs, down)
        ctx.save_for_backward(inputs, down, up, narrow)
        return product(inputs, weight, bias, addend=product(narrow, up))

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        gradient = gradient.contiguous()
        if not (saved := ctx.saved_tensors):
            return product(gradient, ctx.transposed), None, None, None, None, None
        inputs, down, up, narrow = saved
        by_narrow = product(gradient, up.T)
        by_inputs = None
        if ctx.needs_input_grad[0]:
            by_inputs = product(gradient, ctx.transposed, addend=product(by_narrow, down.T))
        return by_inputs, None, None, None, product(by_narrow.T, inputs.T), product(narrow.T, gradient.T).T
