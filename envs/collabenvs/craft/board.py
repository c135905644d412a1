"""Stacks of blocks, their wall views, and moves on them, in pure JAX.

The nine cells are numbered by rows. A block's code is 1 + 2 * colour, plus 1 if it is large; 0 is no block.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

CELLS, MAX_CODE = 9, 10
NO_CELL, OFF_GRID = -1, CELLS
WALLS = np.array([[0, 3, 6], [0, 1, 2], [2, 5, 8]])  # each director's cells, from its left to its right
HIDDEN = ~np.isin(np.arange(CELLS), WALLS)
_PLACES = np.stack(np.divmod(np.arange(CELLS), 3), 1)
ADJACENT = np.abs(_PLACES[:, None] - _PLACES).sum(-1) == 1

CLARIFY, PLACE, REMOVE, UNKNOWN = range(4)
VERDICTS = [
    "accepted",
    "clarification",
    "unknown_action",
    "off_grid",
    "unknown_block",
    "wrong_layer",
    "stack_full",
    "span_missing",
    "span_is_self",
    "span_hidden_cell",
    "span_not_adjacent",
    "span_uneven",
    "remove_empty",
    "remove_not_top",
    "remove_span_missing",
    "remove_span_wrong",
    "remove_partner_covered",
]
ACCEPTED = 0


class Blocks(NamedTuple):
    codes: Array | np.ndarray  # int (cell, layer)
    partners: Array | np.ndarray  # int (cell, layer): the cell of a large block's other half, or NO_CELL


class Move(NamedTuple):
    """As an action, these are five integers in this order."""

    action: Any = CLARIFY
    code: Any = 0
    cell: Any = NO_CELL
    layer: Any = 0
    other: Any = NO_CELL  # the second cell of a large block


def is_large(code: Any) -> Any:
    return (code > 0) & (code % 2 == 0)


def empty(layers: int) -> Blocks:
    return Blocks(jnp.zeros((CELLS, layers), jnp.int32), jnp.full((CELLS, layers), NO_CELL, jnp.int32))


def heights(blocks: Blocks) -> Array:
    return (blocks.codes > 0).sum(1)


def wall_views(blocks: Blocks) -> Array:
    """Codes by director, layer and place. A large block with only one half on a wall looks small there."""
    codes, partners = blocks.codes[WALLS], blocks.partners[WALLS]
    whole = (partners[..., None] == WALLS[:, None, None, :]).any(-1)
    return (codes - (is_large(codes) & ~whole)).swapaxes(1, 2)


def check(board: Blocks, move: Move, hidden_span_ban: ArrayLike) -> Array:
    """An index into `VERDICTS`: the first check that the move fails."""
    layers, height = board.codes.shape[1], heights(board)
    cell, other = (jnp.clip(index, 0, CELLS - 1) for index in (move.cell, move.other))
    other_on_grid, hidden = other == move.other, jnp.asarray(HIDDEN)
    placing, removing = move.action == PLACE, move.action == REMOVE
    partner = board.partners[cell, jnp.clip(move.layer, 0, layers - 1)]
    spanning, lifting_large = placing & is_large(move.code), removing & (partner != NO_CELL)
    failed = {
        "clarification": move.action == CLARIFY,
        "unknown_action": ~placing & ~removing,
        "off_grid": cell != move.cell,
        "unknown_block": placing & ((move.code < 1) | (move.code > MAX_CODE)),
        "wrong_layer": placing & (move.layer != height[cell]),
        "stack_full": placing & (height[cell] == layers),
        "span_missing": spanning & (move.other == NO_CELL),
        "span_is_self": spanning & (move.other == cell),
        "span_hidden_cell": spanning & hidden_span_ban & (hidden[cell] | (other_on_grid & hidden[other])),
        "span_not_adjacent": spanning & ~(other_on_grid & jnp.asarray(ADJACENT)[cell, other]),
        "span_uneven": spanning & (height[other] != height[cell]),
        "remove_empty": removing & (height[cell] == 0),
        "remove_not_top": removing & (move.layer != height[cell] - 1),
        "remove_span_missing": lifting_large & (move.other == NO_CELL),
        "remove_span_wrong": lifting_large & (move.other != partner),
        "remove_partner_covered": lifting_large & (height[other] != height[cell]),
    }
    return jnp.select(list(failed.values()), [VERDICTS.index(name) for name in failed], ACCEPTED)


def apply(board: Blocks, move: Move, hidden_span_ban: ArrayLike) -> tuple[Blocks, Array]:
    """The board after a move, unchanged if it is rejected, and the verdict."""
    verdict, placing = check(board, move, hidden_span_ban), move.action == PLACE
    large = is_large(jnp.where(placing, move.code, board.codes[move.cell, move.layer]))
    cells, layers = jnp.indices(board.codes.shape)
    touched = (verdict == ACCEPTED) & (layers == move.layer) & ((cells == move.cell) | (large & (cells == move.other)))
    partners = jnp.where(placing & large, move.cell + move.other - cells, NO_CELL)
    codes = jnp.where(touched, placing * move.code, board.codes)
    return Blocks(codes, jnp.where(touched, partners, board.partners)), verdict
