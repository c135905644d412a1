"""Faster sampling. On a CPU, that is from a copy of each linear layer with its adapter merged in.

Decoding multiplies few rows by large matrices. PyTorch's default kernel repacks the matrix on every call, and a
LoRA layer adds two more calls. The copy is packed once, for oneDNN, and the model's own weights are never touched.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft import PeftModel
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from torch.nn import functional
from transformers import PreTrainedModel

MAX_BYTES = 2 << 30  # of weights; a larger model is not worth holding twice

Forwards = dict[torch.nn.Module, Callable[[torch.Tensor], torch.Tensor]]


def merged_forwards(model: PreTrainedModel | PeftModel, bf16: bool = False) -> Forwards:
    """A replacement for each layer that can have one. There are none on a GPU, or without oneDNN."""
    has_kernel = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    on_x86 = model.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (has_kernel and on_x86) or model.dtype != torch.float32 or 4 * model.num_parameters() > MAX_BYTES:
        return {}
    dtype = torch.bfloat16 if bf16 else torch.float32
    forwards: Forwards = {}
    for layer, base in plain_linears(model):
        weight = base.weight
        if isinstance(layer, lora.Linear):
            for name in filter(layer.lora_A.__contains__, layer.active_adapters):
                weight = weight.addmm(layer.lora_B[name].weight, layer.lora_A[name].weight, alpha=layer.scaling[name])
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), 16)
        forwards[layer] = functools.partial(_linear, packed, None if base.bias is None else base.bias.to(dtype))
    return forwards


def lean_forwards(model: PreTrainedModel | PeftModel) -> Forwards:
    """Where nothing is merged: LoRA in two more calls a layer, with its factors scaled and converted beforehand.

    Small models on a GPU are bound by the number of calls, and merging into bf16 would round a small update away.
    """
    forwards: Forwards = {}
    for layer, base in plain_linears(model):
        active = (
            [name for name in layer.active_adapters if name in layer.lora_A] if isinstance(layer, lora.Linear) else []
        )
        if len(active) == 1:
            down, up = layer.lora_A[active[0]].weight, layer.lora_B[active[0]].weight * layer.scaling[active[0]]
            forwards[layer] = functools.partial(_adapted, base, down.to(base.weight.dtype), up.T.to(base.weight.dtype))
    return forwards


def _adapted(base: torch.nn.Linear, down: torch.Tensor, up: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    rows = inputs.flatten(0, -2)
    outputs = torch.addmm(functional.linear(rows, base.weight, base.bias), functional.linear(rows, down), up)
    return outputs.unflatten(0, inputs.shape[:-1])


def plain_linears(model: torch.nn.Module) -> Iterator[tuple[Any, torch.nn.Linear]]:
    """Each layer that is only a product with a matrix, or that and plain LoRA, and the layer that has the matrix."""
    for layer in _outermost_linears(model):
        adapted = isinstance(layer, lora.Linear)
        base = layer.base_layer if adapted else layer
        unusual = adapted and (
            layer.lora_variant or layer.merged or layer.disable_adapters or any(layer.lora_bias.values())
        )
        if type(base) is torch.nn.Linear and "forward" not in vars(layer) and not unusual:
            yield layer, base


@contextmanager
def replaced_forwards(forwards: Forwards) -> Iterator[None]:
    for layer, forward in forwards.items():
        vars(layer)["forward"] = forward
    try:
        yield
    finally:
        for layer in forwards:
            del vars(layer)["forward"]


def _outermost_linears(module: torch.nn.Module) -> Iterator[Any]:
    if isinstance(module, lora.Linear | torch.nn.Linear):
        yield module
    elif not isinstance(module, BaseTunerLayer):  # other adapters may swap the weight of the layer that they wrap
        for child in module.children():
            yield from _outermost_linears(child)


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> torch.Tensor:
    if not inputs.numel():
        return inputs.new_empty(*inputs.shape[:-1], weight.shape[0], dtype=weight.dtype)
    return torch.ops.mkldnn._linear_pointwise(inputs.to(weight.dtype), weight, bias, "none", [], "")
