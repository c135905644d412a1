"""Token sequences as a prefix tree, so that a token shared by many sequences is computed once.

The model gets the tree's nodes as one flat sequence, so its linear layers see no padding. Attention runs in tiles
of neighbouring nodes, each over the ancestors of its own nodes only, which keeps its cost linear in the tree's size.
"""

import functools
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from peft import PeftModel
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface, PretrainedConfig, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from collabtrain.engine.cache import PrefixCache
from collabtrain.engine.prefixes import PrefixTree

ATTENTION = "collabtrain_tree"
# Architectures in which tokens meet only in plain causal attention, unless their config asks for a window.
FAMILIES = ("llama", "qwen2", "qwen3", "gemma", "mistral", "smollm3", "granite", "olmo2")
CPU_PIECE_BYTES = 1 << 20
GPU_PIECE_BYTES = 1 << 28  # of gathered keys, which for all tiles at once could outgrow the cache itself

logger = logging.getLogger(__name__)


class _Piece(NamedTuple):
    """Neighbouring tiles that attend in one call."""

    rows: torch.Tensor  # (tiles, key heads, keys): where their keys are, among those of all nodes and heads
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
        _, key_heads, dim = key.shape
        rows = self.keys[:, None] * key_heads + torch.arange(key_heads, device=key.device)[:, None]
        bias = key.new_zeros(self.allowed.shape).masked_fill_(~self.allowed, -torch.inf)
        most = CPU_PIECE_BYTES if key.is_cpu else GPU_PIECE_BYTES
        count = max(1, most // (width * key_heads * (dim + group * size) * key.itemsize))
        for start in range(0, len(rows), count):
            tiles = slice(start, start + count)
            if key.is_cpu:
                width = _padded(int(self.allowed[tiles].nonzero()[:, 2].max()) + 1)
            piece = _Piece(rows[tiles, :, :width].contiguous(), bias[tiles, None, :, :width].repeat(1, 1, group, 1))
            self._pieces.append(piece)
        return self._pieces


def _padded(width: int) -> int:
    return -(-width // 16) * 16


def tree_inputs(
    tree: PrefixTree,
    places: Sequence[tuple[int, int]],
    paths: Sequence[Sequence[int]],
    device: torch.device,
    store: PrefixCache | None = None,
) -> dict[str, Any]:
    """The model's arguments for computing the nodes at `places`, each a path's index and a position in it."""
    rows, positions = np.array(places).T
    arrays = {row: np.asarray(paths[row]) for row in np.unique(rows).tolist()}
    nodes = np.array([paths[row][position] for row, position in places])
    # A tile costs its nodes times their ancestors, so it spans about four paths.
    size = min(len(places), 64, 4 * (len(places) // len(arrays)))
    tiles = []
    for start in range(0, len(places), size):
        tile = slice(start, start + size)
        distinct_rows, row_of_node = np.unique(rows[tile], return_inverse=True)
        ancestors = [arrays[row][: positions[tile][rows[tile] == row].max() + 1] for row in distinct_rows]
        keys = np.unique(np.concatenate(ancestors))
        on_path = np.zeros((len(ancestors), len(keys)), bool)
        for index, path in enumerate(ancestors):
            on_path[index, np.searchsorted(keys, path)] = True
        tiles.append((keys, on_path[row_of_node] & (keys <= nodes[tile, None])))

    width = _padded(max(len(keys) for keys, _ in tiles))
    all_keys = np.zeros((len(tiles), width), np.int64)
    allowed = np.zeros((len(tiles), size, width), bool)
    for index, (keys, mask) in enumerate(tiles):
        all_keys[index, : len(keys)] = keys
        allowed[index, : len(mask), : len(keys)] = mask
        allowed[index, len(mask) :, 0] = True  # padding must attend to something, or it turns into NaN
    tensor = functools.partial(torch.as_tensor, device=device)
    tokens = tensor([tree.tokens[node] for node in nodes.tolist()])
    return _inputs(tokens, tensor(positions), Tiles(tensor(nodes), tensor(all_keys), tensor(allowed), store))


def leaf_inputs(tokens: torch.Tensor, paths: torch.Tensor, store: PrefixCache) -> dict[str, Any]:
    """The same for the last node of each path, which has that token. `paths` is padded with -1.

    Decoding needs this for every token, so it stays on the device, and has no loop over the paths.
    """
    device = paths.device
    positions = (paths >= 0).sum(1) - 1
    size = min(len(paths), 4)
    tiled = torch.cat([paths, paths[-1:].expand(-len(paths) % size, -1)]).unflatten(0, (-1, size))
    first_seen = tiled >= 0  # paths that share a node have it in the same position
    for shift in range(1, size):
        first_seen[:, shift:] &= tiled[:, shift:] != tiled[:, :-shift]
    tile, row, position = first_seen.nonzero(as_tuple=True)
    counts = first_seen.sum((1, 2))
    slot = torch.arange(len(tile), device=device) - (counts.cumsum(0) - counts)[tile]
    width = _padded(int(counts.max()))
    ancestors = tiled[tile, row, position]
    keys = paths.new_zeros(len(tiled), width).index_put((tile, slot), ancestors)
    allowed = torch.zeros(len(tiled), width, size, dtype=torch.bool, device=device)
    allowed[tile, slot] = tiled[tile, :, position] == ancestors[:, None]
    leaves = paths.gather(1, positions[:, None])[:, 0]
    return _inputs(tokens, positions, Tiles(leaves, keys, allowed.transpose(1, 2), store))


def _inputs(tokens: torch.Tensor, positions: torch.Tensor, tiles: Tiles) -> dict[str, Any]:
    return {
        "input_ids": tokens[None],
        "position_ids": positions[None],
        "attention_mask": torch.ones(1, 1, 1, 1, device=tokens.device),  # with any 4-D mask, the model builds none
        "use_cache": False,
        "tiles": tiles,
    }


def _attention(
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
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))  # (nodes, heads, dim)
    query, key = query.to(value.dtype), key.to(value.dtype)  # under autocast, their rotation has widened them
    if tiles.store is not None:
        key, value = tiles.store.update(module.layer_idx, tiles.nodes, key, value)
    count, size, _ = tiles.allowed.shape
    nodes, heads, dim = query.shape
    key_heads = key.shape[1]
    group = heads // key_heads

    # Query heads that share a key head go in as extra queries, so that the keys are not copied for each.
    query = functional.pad(query, (0, 0, 0, 0, 0, count * size - nodes))
    query = query.reshape(count, size, key_heads, group, dim).permute(0, 2, 3, 1, 4).flatten(2, 3)

    pieces = tiles.pieces(key, group)
    parts = zip(pieces, query.split(len(pieces[0].rows)), _gathered(key, pieces), _gathered(value, pieces), strict=True)
    dropout, scale = options.get("dropout", 0.0), options.get("scaling") or dim**-0.5
    outputs = [_product(queries, keys, values, piece.bias, dropout, scale) for piece, queries, keys, values in parts]
    output = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
    output = output.unflatten(2, (group, size)).permute(0, 3, 1, 2, 4).reshape(1, count * size, heads, -1)
    return output[:, :nodes], None


def _gathered(states: torch.Tensor, pieces: Sequence[_Piece]) -> Iterator[torch.Tensor]:
    """Each piece's keys or values, as (tiles, key heads, keys, dim)."""
    states = states.flatten(0, 1)
    rows = [piece.rows.flatten() for piece in pieces]
    parts: Iterable[torch.Tensor]
    if states.requires_grad:  # at once, since each gather's gradient is as large as all the states
        parts = states.index_select(0, torch.cat(rows)).split(list(map(len, rows)))
    else:
        parts = (states.index_select(0, each) for each in rows)
    return (part.unflatten(0, piece.rows.shape) for part, piece in zip(parts, pieces, strict=True))


def _product(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, bias: torch.Tensor, dropout: float, scale: float
) -> torch.Tensor:
    if query.device.type == "cpu" and query.dtype == torch.bfloat16:  # the fused kernel is no quicker than in fp32
        weights = ((query * scale) @ key.mT).add_(bias).softmax(-1)
        return functional.dropout(weights, dropout) @ value
    # On a GPU, cuDNN's kernel would build a graph for each new shape.
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]) if query.is_cuda else nullcontext():
        return functional.scaled_dot_product_attention(query, key, value, bias, dropout, scale=scale)


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)


def use_trees(model: PreTrainedModel | PeftModel) -> bool:
    """Lets the model take trees, if it can. Its ordinary calls are unchanged."""
    config = model.config
    if config._attn_implementation == ATTENTION:
        return True
    layer_types = getattr(config, "layer_types", None)
    windowed = set(layer_types) != {"full_attention"} if layer_types else getattr(config, "sliding_window", None)
    if windowed:
        _say_once(f"{config.model_type} has sliding-window or hybrid layers")
    elif config.model_type not in FAMILIES or _rope_depends_on_length(config):
        _say_once(f"{config.model_type} is not among the architectures checked for it")
    elif config._attn_implementation != "sdpa":
        _say_once(f"it needs --attn_implementation sdpa, not {config._attn_implementation}")
    else:
        for module in model.modules():  # a layer that PEFT copied has a copy of the config
            if type(getattr(module, "config", None)) is type(config):
                module.config._attn_implementation = ATTENTION
    return config._attn_implementation == ATTENTION


@contextmanager
def last_mlp_only_at(model: torch.nn.Module, places: torch.Tensor) -> Iterator[None]:
    """For a tree's pass that needs logits only at these places. After the last attention, no token reads another."""
    unwrapped: PeftModel = getattr(model, "module", model)
    layer = unwrapped.get_decoder().layers[-1]
    if layer.gradient_checkpointing and torch.is_grad_enabled():
        yield  # the backward pass would compute the layer again, and outside this block
        return
    if not len(places):  # not every adapter takes an empty input
        places = places.new_zeros(1)
    shapes = []

    def select(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        shapes.append(inputs[0].shape)
        return inputs[0][:, places]

    def spread(_: Any, inputs: Any, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.new_zeros(shapes.pop()).index_copy(1, places, outputs)

    with layer.mlp.register_forward_pre_hook(select), layer.mlp.register_forward_hook(spread):
        yield


def _rope_depends_on_length(config: PretrainedConfig) -> bool:
    return (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope")


@functools.cache
def _say_once(reason: str) -> None:
    logger.warning("Prefix sharing is off: %s. Padded batches give the same results, more slowly.", reason)
