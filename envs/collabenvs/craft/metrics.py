"""How close a board is to its target, in pure JAX."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from collabenvs.craft.board import ACCEPTED, CELLS, HIDDEN, MAX_CODE, PLACE, Blocks, Move

COMPLETE = 0.95  # the overall progress that ends a published game


def reference_metrics(board: Blocks, target: Blocks) -> dict[str, Array]:
    """The authors' metrics. All but completion compare each cell's set of codes, and none looks at spans."""
    built, wanted = (
        (structure.codes[..., None] == jnp.arange(1, MAX_CODE + 1)).any(1) for structure in (board, target)
    )
    shared, slots = (built & wanted).sum(), (target.codes > 0).sum()
    placed = ((board.codes == target.codes) & (target.codes > 0)).sum()
    averaged = {
        "iou_score": shared / (built | wanted).sum(),
        "completion_percentage": placed / slots,
        "position_accuracy": (built == wanted).all(1).sum() / CELLS,
    }
    return averaged | {
        "overall_progress": jnp.stack(list(averaged.values())).mean(),
        "distance_score": 2 * shared / (built.sum() + wanted.sum()),
        "blocks_placed_correctly": placed,
        "blocks_total_target": slots,
        "blocks_total_current": (board.codes > 0).sum(),
    }


def move_metrics(before: Blocks, after: Blocks, target: Blocks, move: Move, verdict: Any) -> dict[str, Array]:
    """The authors' flags for one move. A rejected move has none."""
    accepted, placing = verdict == ACCEPTED, move.action == PLACE
    code = jnp.where(placing, move.code, before.codes[move.cell, move.layer])
    helpful = accepted & ((target.codes[move.cell, move.layer] == code) == placing)
    return {
        "structure_placement": helpful,
        "side_placement": helpful & ~jnp.asarray(HIDDEN)[move.cell],
        "board_is_target_prefix": accepted & ((after.codes == 0) | (after.codes == target.codes)).all(),
        "complete": accepted & (reference_metrics(after, target)["overall_progress"] >= COMPLETE),
    }


def right_slots(board: Blocks, target: Blocks) -> Array:
    """Where the board has exactly the target's block, its other half included."""
    return jnp.asarray((target.codes > 0) & (board.codes == target.codes) & (board.partners == target.partners))
