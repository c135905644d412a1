"""Linear layers with plain LoRA, and the quickest product with each. The model's own weights are never touched.

On a CPU, PyTorch's default kernel repacks its matrix on every call, and in fp32 it runs at half of oneDNN's rate on
AMD's processors. So products go to oneDNN, and a matrix that is worth holding twice is packed once.

In bf16 no adapter is merged: a small update, added to a value that is already rounded, is rounded away. For the same
reason the adapter's product comes first, and the kernel adds the base layer's to it before it rounds.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from peft import PeftModel
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from torch.nn import functional
from transformers import PreTrainedModel

MAX_BYTES = 2 << 30  # of weights; a larger model is not worth holding twice
HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")

Forwards = dict[torch.nn.Module, Callable[..., Any]]
Factors = tuple[torch.Tensor, torch.Tensor]

_packed_bases = WeakKeyDictionary[torch.nn.Linear, tuple[torch.Tensor, torch.Tensor]]()


class Linear(NamedTuple):
    layer: Any  # as the model calls it
    base: torch.nn.Linear  # which has the matrix


def plain_linears(model: torch.nn.Module) -> Iterator[Linear]:
    """Each layer that is only a product with a matrix, or that and plain LoRA."""
    for layer in _outermost_linears(model):
        adapted = isinstance(layer, lora.Linear)
        base = layer.base_layer if adapted else layer
        unusual = adapted and (
            layer.lora_variant or layer.merged or layer.disable_adapters or any(layer.lora_bias.values())
        )
        is_hooked = "forward" in vars(layer) or "forward" in vars(base)  # as by Accelerate, to fetch its weight
        if type(base) is torch.nn.Linear and not is_hooked and not unusual:
            yield Linear(layer, base)


def can_pack(model: PreTrainedModel | PeftModel) -> bool:
    is_small = 4 * model.num_parameters() <= MAX_BYTES
    return HAS_ONEDNN and model.device.type == "cpu" and model.dtype == torch.float32 and is_small


def weight_of(linears: Sequence[Linear]) -> torch.Tensor:
    """Of the layers as one, whose outputs stand side by side. So are `bias_of` and `lora_factors`."""
    weights = [base.weight.detach() for _, base in linears]
    return torch.cat(weights) if len(weights) > 1 else weights[0]


def bias_of(linears: Sequence[Linear], dtype: torch.dtype) -> torch.Tensor | None:
    if all(base.bias is None for _, base in linears):
        return None
    biases = [base.weight.new_zeros(base.out_features) if base.bias is None else base.bias for _, base in linears]
    return torch.cat(tuple(biases)).detach().to(dtype)


def lora_factors(linears: Sequence[Linear], dtype: torch.dtype) -> Factors | None:
    """`down` and `up`, whose product is what the active adapters add to the weight. None if there are none."""
    downs, ups = [], []
    for layer, base in linears:
        is_on = isinstance(layer, lora.Linear) and not layer.disable_adapters
        active = [name for name in layer.active_adapters if name in layer.lora_A] if is_on else []
        downs += [layer.lora_A[name].weight for name in active]
        own = [layer.lora_B[name].weight * layer.scaling[name] for name in active]
        ups.append(torch.cat(own, dim=1) if own else base.weight.new_zeros(base.out_features, 0))
    if not downs:
        return None
    return torch.cat(downs).to(dtype), (torch.block_diag(*ups) if len(ups) > 1 else ups[0]).to(dtype)


def pack(weight: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 16)


def packed_base(linears: Sequence[Linear]) -> torch.Tensor:
    """The weight in bf16. All steps and adapters share one copy, until the weight changes."""
    # PEFT writes to weights in ways that their version counter misses.
    checksum = torch.cat([base.weight.detach().sum(0) for _, base in linears])
    first = linears[0].base
    if first not in _packed_bases or not torch.equal(_packed_bases[first][0], checksum):
        _packed_bases[first] = checksum, pack(weight_of(linears).bfloat16())
    return _packed_bases[first][1]


def product(
    inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None, addend: torch.Tensor | None = None
) -> Any:
    """inputs @ weight.T + bias + addend. The weight may be packed."""
    if not inputs.numel():
        return inputs.new_empty(*inputs.shape[:-1], weight.shape[0])
    if weight.is_mkldnn or _suits_onednn(inputs):
        if addend is None:
            return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")
        return torch.ops.mkldnn._linear_pointwise.binary(inputs, addend, weight, bias, "add")
    if addend is None:
        return functional.linear(inputs, weight, bias)
    outputs = torch.addmm(addend.flatten(0, -2), inputs.flatten(0, -2), weight.T).view_as(addend)
    return outputs if bias is None else outputs + bias.to(outputs.dtype)


def _suits_onednn(inputs: torch.Tensor) -> bool:
    in_fp32 = inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return HAS_ONEDNN and inputs.is_cpu and in_fp32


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
