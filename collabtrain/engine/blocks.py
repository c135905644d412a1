"""The blocks of a layer like Llama's, in fewer operations, for a CPU.

There a call of a kernel costs as much as a small product, and a copy as much as a large one. So the linear layers that
read the same input are joined, and norms give the products' own number format. The residual stream stays in fp32.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from collabtrain.engine.attention import ATTENTION, attend
from collabtrain.engine.linears import Forwards, Linear

# Each has Llama's norms, MLP and attention, but for what `_attention` reads from the module.
_LIKE_LLAMA = ("Llama", "Qwen2", "Qwen3", "Mistral", "SmolLM3", "Granite")

Product = Callable[[torch.Tensor], torch.Tensor]


def block_forwards(
    model: torch.nn.Module, linears: Sequence[Linear], join: Callable[[Sequence[Linear]], Product], dtype: torch.dtype
) -> Forwards:
    """A replacement for each module that can have one. `join` gives layers' outputs side by side, in `dtype`."""
    left = {linear.layer: linear for linear in linears}

    def joined(module: torch.nn.Module, *groups: str) -> list[Product]:
        """None at all if one of the layers is unusual."""
        layers = [[getattr(module, f"{name}_proj") for name in group.split()] for group in groups]
        if not all(layer in left for group in layers for layer in group):
            return []
        return [join([left.pop(layer) for layer in group]) for group in layers]

    forwards: Forwards = {}
    for name, module in model.named_modules():
        if "forward" in vars(module):
            continue
        if _is(module, "RMSNorm") and name.endswith("layernorm") and not module.weight.requires_grad:
            forwards[module] = functools.partial(_norm, module.weight, module.variance_epsilon, dtype)
        elif _is(module, "MLP") and (products := joined(module, "gate up", "down")):
            forwards[module] = functools.partial(_mlp, module.act_fn, products[0], products[1])
        elif _takes_trees(module) and (products := joined(module, "q k v", "o")):
            forwards[module] = functools.partial(_attention, module, products[0], products[1])
    return forwards | {layer: join([linear]) for layer, linear in left.items()}


def _is(module: torch.nn.Module, kind: str) -> bool:
    is_stock = type(module).__module__.startswith("transformers.models.")  # a repository's own code may reuse a name
    return is_stock and any(type(module).__name__ == family + kind for family in _LIKE_LLAMA)


def _takes_trees(module: Any) -> bool:
    return _is(module, "Attention") and module.config._attn_implementation == ATTENTION


def _mlp(activation: Product, gate_and_up: Product, down: Product, inputs: torch.Tensor) -> torch.Tensor:
    gate, up = gate_and_up(inputs).chunk(2, -1)
    return down(activation(gate) * up)


def _attention(module: Any, project: Product, merge: Product, hidden_states: torch.Tensor, **options: Any) -> Any:
    states = project(hidden_states).view(*hidden_states.shape[:2], -1, module.head_dim)  # (rows, tokens, heads, dim)
    key_heads = states.shape[2] // (module.num_key_value_groups + 2)
    heads = [states.shape[2] - 2 * key_heads, key_heads]
    placed, value = states.split_with_sizes([sum(heads), key_heads], 2)  # queries and keys are rotated together
    if hasattr(module, "q_norm"):
        query, key = placed.split_with_sizes(heads, 2)
        placed = torch.cat([module.q_norm(query), module.k_norm(key)], 2).to(value.dtype)
    if getattr(module, "use_rope", True):
        cos, sin = _rotation(*options["position_embeddings"], value.dtype)
        placed = torch.addcmul(placed * cos, placed.roll(module.head_dim // 2, -1), sin)
    query, key = placed.split_with_sizes(heads, 2)

    dropout = module.attention_dropout if module.training else 0.0
    if tiles := options.get("tiles"):
        outputs = attend(tiles, module.layer_idx, query, key, value, module.scaling, dropout)
    else:
        query, key, value = (each.transpose(1, 2) for each in (query, key, value))
        if (cache := options.get("cache")) is not None:
            key, value = cache.update(key, value, module.layer_idx)
        mask = options["attention_mask"]
        outputs, _ = sdpa_attention_forward(module, query, key, value, mask, dropout, module.scaling)
    return merge(outputs.flatten(2)), None


@functools.lru_cache(1)  # the same for all layers
def _rotation(cos: torch.Tensor, sin: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """What multiplies a head, and the head with its halves swapped."""
    first, second = sin.chunk(2, -1)
    return cos[:, :, None].to(dtype), torch.cat([-first, second], -1)[:, :, None].to(dtype)


def _norm(weight: torch.Tensor, epsilon: float, dtype: torch.dtype, inputs: torch.Tensor) -> Any:
    length = torch.linalg.vector_norm(inputs.detach(), dim=-1, keepdim=True, dtype=torch.float32)
    scale = torch.full_like(length, epsilon).addcmul_(length, length, value=1 / len(weight)).rsqrt_()
    normalize = _RMSNorm.apply if inputs.requires_grad else _normalized  # `apply` is slow beside a decoding step
    return normalize(inputs, weight, scale, dtype)


def _normalized(inputs: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return (inputs * scale).mul_(weight).to(dtype)


class _RMSNorm(torch.autograd.Function):
    """For a frozen weight, in fewer passes than autograd would make. The inputs' gradient includes the scale's."""

    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor, dtype: torch.dtype) -> Any:
        ctx.save_for_backward(inputs, weight, scale)
        return _normalized(inputs, weight, scale, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        inputs, weight, scale = ctx.saved_tensors
        by_normed = gradient.to(weight.dtype, copy=True).mul_(weight)
        along_inputs = (by_normed * inputs).sum(-1, keepdim=True) * scale.square() / len(weight)
        return by_normed.addcmul_(inputs, -along_inputs).mul_(scale), None, None, None
