"""Drawing target structures. Only `jax.random.uniform` is used, which is the same on every supported JAX."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from collabenvs.craft.board import ADJACENT, CELLS, HIDDEN, MAX_CODE, NO_CELL, Blocks
from collabtrain import choose


def draw_structure(key: Array, layers: int, large_share: float, hidden_stacks: bool) -> Blocks:
    """Cells on a wall are full. With `hidden_stacks`, the other two are each 0, 1 or 2 high."""
    height_key, tile_key = jax.random.split(key)
    height = jnp.where(HIDDEN, choose(height_key, 3, (CELLS,)) * hidden_stacks, layers)
    tile = jax.vmap(functools.partial(_tile, large_share), out_axes=1)
    return tile(jax.random.split(tile_key, layers), height > jnp.arange(layers)[:, None])


def _tile(large_share: float, key: Array, needed: Array) -> Blocks:
    """One layer. Each cell still unfilled, in random order, may start a large block with an unfilled neighbour."""
    order_key, chance_key, colour_key, liking_key = jax.random.split(key, 4)
    wants_large = jax.random.uniform(chance_key, (CELLS,)) < large_share
    small_codes = 1 + 2 * choose(colour_key, MAX_CODE // 2, (CELLS,))
    liking, cells = jax.random.uniform(liking_key, (CELLS, CELLS)), jnp.arange(CELLS)

    def visit(layer: Blocks, cell: Array) -> tuple[Blocks, None]:
        unfilled = needed & (layer.codes == 0)
        neighbours = unfilled & jnp.asarray(ADJACENT)[cell]
        other, large = jnp.argmax(jnp.where(neighbours, liking[cell], -1)), wants_large[cell] & neighbours.any()
        covered = unfilled[cell] & ((cells == cell) | (large & (cells == other)))
        return Blocks(
            jnp.where(covered, small_codes[cell] + large, layer.codes),
            jnp.where(covered & large, cell + other - cells, layer.partners),
        ), None

    bare = Blocks(jnp.zeros(CELLS, jnp.int32), jnp.full(CELLS, NO_CELL, jnp.int32))
    return jax.lax.scan(visit, bare, jnp.argsort(jax.random.uniform(order_key, (CELLS,))))[0]
