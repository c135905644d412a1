"""The moves that lead towards the target, and how a builder's move compares with them, in pure JAX."""

import functools
import random
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from collabenvs.craft.board import ACCEPTED, CELLS, CLARIFY, PLACE, REMOVE, VERDICTS, Blocks, Move, check, heights

FAILURE_CLASSES = [
    "no_oracle_or_attempt",
    "engine_layer_error",
    "engine_span_error",
    "engine_other_error",
    "correct",
    "wrong_position",
    "wrong_block_color",
    "wrong_span",
]
_LAYER_ERRORS = ["wrong_layer", "remove_not_top", "span_uneven", "remove_span_missing", "remove_span_wrong"]
_SPAN_ERRORS = ["span_missing", "span_is_self", "span_not_adjacent", "span_hidden_cell"]


def oracle(board: Blocks, target: Blocks, hidden_span_ban: Any) -> Array:
    """At most one legal move for each cell, as rows of int (9, 5). Clarifications pad the end."""
    cells, height = jnp.arange(CELLS), heights(board)
    short = height < heights(target)
    layer = jnp.where(short, height, height - 1)
    code, other = (
        jnp.where(short, new[cells, layer], old[cells, layer]) for new, old in zip(target, board, strict=True)
    )
    moves = Move(jnp.where(short, PLACE, REMOVE), code, cells, layer, other)
    legal = jax.vmap(check, (None, 0, None))(board, moves, hidden_span_ban) == ACCEPTED
    proposed = legal & (board.codes != target.codes).any(1)
    repeated = (other >= 0) & (other < cells) & proposed[other] & (other[other] == cells) & (short[other] == short)
    kept = proposed & ~repeated
    return jnp.where(kept[:, None], jnp.stack(moves, 1), jnp.array(Move()))[jnp.argsort(~kept)]


def shortlist(moves: Array, turn: Array, turns: int, size: int) -> Array:
    """The `size` moves that the builder is shown on a turn, counted from 0."""
    rows = jnp.asarray(_shortlists(turns, size))[turn, (moves[:, 0] != CLARIFY).sum()]
    return jnp.concatenate([moves, jnp.array([Move()])])[rows]


@functools.cache
def _shortlists(turns: int, size: int) -> np.ndarray:
    """The authors sample with Python's generator, seeded by the turn, so every outcome can be tabulated."""
    table = np.full((turns + 1, CELLS + 1, CELLS), CELLS)
    for turn, count in np.ndindex(table.shape[:2]):
        rows = random.Random(turn + 1).sample(range(count), size) if count > size else range(count)
        table[turn, count, : len(rows)] = rows
    return table


def same_slot(move: Move, candidates: Array) -> Array:
    """Which candidates share the move's action, cell and layer."""
    offered = Move(*candidates.T)
    alike = (offered.action == move.action) & (offered.cell == move.cell) & (offered.layer == move.layer)
    return alike & (offered.action != CLARIFY)


def attempted(move: Move, candidates: Array) -> Array:
    return (move.action != CLARIFY) & (candidates[0, 0] != CLARIFY)


def classify(move: Move, verdict: Array, candidates: Array) -> Array:
    """An index into `FAILURE_CLASSES`."""

    def among(names: list[str]) -> Array:
        return jnp.isin(verdict, jnp.array([VERDICTS.index(name) for name in names]))

    offered, slot = Move(*candidates.T), same_slot(move, candidates)
    block = slot & ((offered.code == move.code) | (move.action == REMOVE))
    classes = {
        "no_oracle_or_attempt": ~attempted(move, candidates),
        "engine_layer_error": among(_LAYER_ERRORS),
        "engine_span_error": among(_SPAN_ERRORS),
        "engine_other_error": verdict != ACCEPTED,
        "correct": (block & (offered.other == move.other)).any(),
        "wrong_position": ~slot.any(),
        "wrong_block_color": ~block.any(),
    }
    indices = [FAILURE_CLASSES.index(name) for name in classes]
    return jnp.select(list(classes.values()), indices, FAILURE_CLASSES.index("wrong_span"))
