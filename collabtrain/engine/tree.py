"""Token sequences as a prefix tree, so that a token shared by many sequences is computed once.

The model gets the tree's nodes as one flat sequence, so its linear layers see no padding.
"""

import functools
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from transformers import PretrainedConfig, PreTrainedModel

from collabtrain.engine.attention import ATTENTION, Tiles, padded
from collabtrain.engine.cache import PrefixCache
from collabtrain.engine.prefixes import PrefixTree

# Architectures in which tokens meet only in plain causal attention, unless their config asks for a window.
FAMILIES = ("llama", "qwen2", "qwen3", "gemma", "mistral", "smollm3", "granite", "olmo2")
KEY_COST = 6  # reading a key takes as long as this many nodes take to attend to it

logger = logging.getLogger(__name__)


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

    width = padded(max(len(keys) for keys, _ in tiles))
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
    size = _tile_size(paths)
    tiled = torch.cat([paths, paths[-1:].expand(-len(paths) % size, -1)]).unflatten(0, (-1, size))
    first_seen = tiled >= 0  # paths that share a node have it in the same position
    for shift in range(1, size):
        first_seen[:, shift:] &= tiled[:, shift:] != tiled[:, :-shift]
    tile, row, position = first_seen.nonzero(as_tuple=True)
    counts = first_seen.sum((1, 2))
    slot = torch.arange(len(tile), device=device) - (counts.cumsum(0) - counts)[tile]
    width = padded(int(counts.max()))
    ancestors = tiled[tile, row, position]
    keys = paths.new_zeros(len(tiled), width).index_put((tile, slot), ancestors)
    allowed = torch.zeros(len(tiled), width, size, dtype=torch.bool, device=device)
    allowed[tile, slot] = tiled[tile, :, position] == ancestors[:, None]
    leaves = paths.gather(1, positions[:, None])[:, 0]
    return _inputs(tokens, positions, Tiles(leaves, keys, allowed.transpose(1, 2), store))


def _tile_size(paths: torch.Tensor) -> int:
    """The cheapest. A tile reads a shared prefix once, but each of its nodes attends to all of its keys."""
    lengths = (paths >= 0).sum(1).tolist()
    unshared = ((paths >= 0) & (paths != paths.roll(1, 0))).sum(1).tolist()

    def cost(size: int) -> int:
        keys = sum(unshared[row] if row % size else lengths[row] for row in range(len(lengths)))
        return keys * (KEY_COST + size)

    return min((min(size, len(paths)) for size in (1, 2, 4, 8, 16)), key=cost)


def _inputs(tokens: torch.Tensor, positions: torch.Tensor, tiles: Tiles) -> dict[str, Any]:
    return {
        "input_ids": tokens[None],
        "position_ids": positions[None],
        "attention_mask": torch.ones(1, 1, 1, 1, device=tokens.device),  # with any 4-D mask, the model builds none
        "use_cache": False,
        "tiles": tiles,
    }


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
