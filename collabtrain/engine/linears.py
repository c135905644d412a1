"""Faster linear layers for sampling. The model's own weights are never touched.

Decoding multiplies few rows by large matrices, and on a CPU PyTorch's default kernel repacks the matrix on every call.
So each is packed once, for oneDNN. In fp32 its adapter is merged in first, which saves two more calls.

In bf16 nothing is merged: a small update, added to a value that is already rounded, is rounded away. For the same
reason the adapter's product comes first, and the kernel adds the base layer's to it before it rounds.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from peft import PeftModel
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from torch.nn import functional
from transformers import PreTrainedModel

MAX_BYTES = 2 << 30  # of weights; a larger model is not worth holding twice

Forwards = dict[torch.nn.Module, Callable[..., Any]]
Factors = tuple[torch.Tensor, torch.Tensor]

_packed_bases = WeakKeyDictionary[torch.nn.Linear, tuple[torch.Tensor, torch.Tensor]]()


def can_pack(model: PreTrainedModel | PeftModel) -> bool:
    has_kernel = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    on_x86 = model.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return has_kernel and on_x86 and model.dtype == torch.float32 and 4 * model.num_parameters() <= MAX_BYTES


def packed_forwards(model: PreTrainedModel | PeftModel, bf16: bool = False) -> Forwards:
    """A replacement for each layer that can have one. There are none on a GPU, or without oneDNN."""
    if not can_pack(model):
        return {}
    dtype = torch.bfloat16 if bf16 else torch.float32
    forwards: Forwards = {}
    for layer, base in plain_linears(model):
        factors = lora_factors(layer, dtype)
        if factors and not factors[1].any():  # an untrained adapter adds nothing
            factors = None
        if bf16:
            packed = packed_base(base)
        elif factors:
            down, up = factors
            packed, factors = pack(base.weight.addmm(up, down)), None
        else:
            packed = pack(base.weight)
        bias = None if base.bias is None else base.bias.to(dtype)
        forwards[layer] = functools.partial(_packed, packed, bias, factors)
    return forwards


def lean_forwards(model: PreTrainedModel | PeftModel) -> Forwards:
    """Where nothing is packed: LoRA with its factors scaled and converted beforehand, since calls bound a GPU."""
    return {
        layer: functools.partial(_adapted, base, factors)
        for layer, base in plain_linears(model)
        if (factors := lora_factors(layer, base.weight.dtype))
    }


def lora_factors(layer: Any, dtype: torch.dtype) -> Factors | None:
    """`down` and `up`, whose product is what the layer's active adapters add to its weight. None if it has none."""
    if not isinstance(layer, lora.Linear) or layer.disable_adapters:
        return None
    active = [name for name in layer.active_adapters if name in layer.lora_A]
    if not active:
        return None
    down = torch.cat([layer.lora_A[name].weight for name in active])
    up = torch.cat([layer.lora_B[name].weight * layer.scaling[name] for name in active], dim=1)
    return down.to(dtype), up.to(dtype)


def pack(weight: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 16)


def packed_base(base: torch.nn.Linear) -> torch.Tensor:
    """The layer's weight in bf16. All steps and adapters share one copy, until the weight changes."""
    checksum = base.weight.detach().sum(0)  # PEFT writes to weights in ways that their version counter misses
    if base not in _packed_bases or not torch.equal(_packed_bases[base][0], checksum):
        _packed_bases[base] = checksum, pack(base.weight.bfloat16())
    return _packed_bases[base][1]


def product(
    inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None, addend: torch.Tensor | None = None
) -> Any:
    """inputs @ weight.T + bias + addend. The weight may be packed, and `addend` may be overwritten."""
    if not inputs.numel():
        return inputs.new_empty(*inputs.shape[:-1], weight.shape[0])
    if weight.is_mkldnn and addend is None:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    if weight.is_mkldnn:
        return torch.ops.mkldnn._linear_pointwise.binary(inputs, addend, weight, bias, "add")
    if addend is None:
        return functional.linear(inputs, weight, bias)
    outputs = addend.addmm_(inputs, weight.T)
    return outputs if bias is None else outputs + bias.to(outputs.dtype)


def _packed(weight: torch.Tensor, bias: torch.Tensor | None, factors: Factors | None, inputs: torch.Tensor) -> Any:
    inputs = inputs.to(weight.dtype)
    if factors is None:
        return product(inputs, weight, bias)
    down, up = factors
    return product(inputs, weight, bias, addend=functional.linear(functional.linear(inputs, down), up))


def _adapted(base: torch.nn.Linear, factors: Factors, inputs: torch.Tensor) -> torch.Tensor:
    down, up = factors
    rows = inputs.flatten(0, -2)
    update = functional.linear(functional.linear(rows, down), up)
    outputs = torch.addmm(update, rows, base.weight.T).unflatten(0, inputs.shape[:-1])
    return outputs if base.bias is None else outputs + base.bias.to(outputs.dtype)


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
