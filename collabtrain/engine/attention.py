"""Attention among the nodes of a prefix tree.

It runs in tiles of neighbouring nodes, each over the ancestors of its own nodes only, which keeps its cost linear in
the tree's size.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from collabtrain.engine.cache import PrefixCache

ATTENTION = "collabtrain_tree"
CPU_PIECE_BYTES = 1 << 20
GPU_PIECE_BYTES = 1 << 28  # of gathered keys, which for all tiles at once could outgrow the cache itself


class _Piece(NamedTuple):
    """Neighbouring tiles that attend in one call."""

    rows: torch.Tensor  # where their keys and then their values are, among those of all nodes and heads
    bias: torch.Tensor  # (tiles, 1, queries per key head, keys)


@dataclass
class Tiles:
    """Which nodes attend to which, for one forward pass."""

    nodes: torch.Tensor  # (nodes,): those being computed
    keys: torch.Tensor  # (tiles, keys): the ancestors of each tile's nodes
    allowed: torch.Tensor  # (tiles, nodes per tile, keys)
    store: PrefixCache | None  # without one, `nodes` must be the whole tree
    _pieces: list[_Piece] = field(default_factory=list)

    def pieces(self, key: torch.Tensor, group: int) -> list[_Piece]:
        """The same for all layers. On a CPU, each fits the cache and is no wider than it must be."""
        if self._pieces:
            return self._pieces
        _, size, width = self.allowed.shape
        key_heads, dim = key.shape[2:]
        heads = torch.arange(2 * key_heads, device=key.device).view(2, 1, key_heads, 1)
        rows = self.keys[:, None] * 2 * key_heads + heads
        bias = key.new_zeros(self.allowed.shape).masked_fill_(~self.allowed, -torch.inf)
        most = CPU_PIECE_BYTES if key.is_cpu else GPU_PIECE_BYTES
        count = max(1, most // (width * key_heads * (dim + group * size) * key.itemsize))
        for start in range(0, len(bias), count):
            tiles = slice(start, start + count)
            if key.is_cpu:
                width = padded(int(self.allowed[tiles].any((0, 1)).nonzero().max()) + 1)
            piece = _Piece(rows[:, tiles, :, :width].flatten(), bias[tiles, None, :, :width].repeat(1, 1, group, 1))
            self._pieces.append(piece)
        return self._pieces


def padded(width: int) -> int:
    return -(-width // 16) * 16


def attend(
    tiles: Tiles, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, dropout: float
) -> torch.Tensor:
    """The states and the outputs have the shape (1, nodes, heads, dim)."""
    states = torch.cat([key, value], 2)[0]
    if tiles.store is not None:
        states = tiles.store.update(layer, tiles.nodes, states)
    count, size, _ = tiles.allowed.shape
    _, nodes, heads, dim = query.shape
    key_heads = key.shape[2]
    group = heads // key_heads

    # Query heads that share a key head go in as extra queries, so that the keys are not copied for each.
    if nodes < count * size:
        query = functional.pad(query, (0, 0, 0, 0, 0, count * size - nodes))
    query = (query * scale).reshape(count, size, heads, dim).transpose(1, 2).reshape(count, key_heads, -1, dim)

    pieces = tiles.pieces(key, group)
    outputs = []
    queries = query.split_with_sizes([len(piece.bias) for piece in pieces])
    for piece, own, gathered in zip(pieces, queries, _gathered(states.view(-1, dim), pieces), strict=True):
        keys, values = gathered.view(2, len(own), key_heads, -1, dim).unbind()
        outputs.append(_product(own, keys, values, piece.bias, dropout))
    output = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
    output = output.reshape(count, heads, size, dim).transpose(1, 2).reshape(1, count * size, heads, dim)
    return output[:, :nodes] if nodes < count * size else output


def _gathered(states: torch.Tensor, pieces: Sequence[_Piece]) -> Iterator[torch.Tensor]:
    rows = [piece.rows for piece in pieces]
    if states.requires_grad:  # at once, since each gather's gradient is as large as all the states
        return iter(states.index_select(0, torch.cat(rows)).split(list(map(len, rows))))
    return (states.index_select(0, each) for each in rows)


def _product(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, bias: torch.Tensor, dropout: float
) -> torch.Tensor:
    if query.is_cpu and query.dtype == torch.bfloat16:  # the fused kernel is no quicker than in fp32
        weights = (query @ key.mT).add_(bias).softmax(-1)
        return (functional.dropout(weights, dropout) if dropout else weights) @ value
    # On a GPU, cuDNN's kernel would build a graph for each new shape.
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]) if query.is_cuda else nullcontext():
        return functional.scaled_dot_product_attention(query, key, value, bias, dropout, scale=1.0)


def _for_transformers(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    tiles: Tiles | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if tiles is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    # Under autocast, their rotation has widened the queries and keys.
    query, key, value = (states.transpose(1, 2).to(value.dtype) for states in (query, key, value))
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return attend(tiles, module.layer_idx, query, key, value, scale, options.get("dropout", 0.0)), None


AttentionInterface.register(ATTENTION, _for_transformers)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)
