"""The target, the board and the three walls, as grids of symbols."""

from typing import Any

import jax
import numpy as np

from collabenvs.craft.board import wall_views
from collabenvs.craft.notation import COLOURS
from collabenvs.craft.rules import State

_SYMBOLS = "." + "".join(colour[0] + colour[0].upper() for colour in COLOURS)  # by code
_SHADES = ["#8fd19e", "#1e7b34", "#9cc3f0", "#1f5fb0", "#f19c9c", "#b3261e", "#f7e58a", "#bfa100", "#f8c08a", "#d2640a"]
_MEANINGS = [f"{size} {colour}" for colour in COLOURS for size in ("small", "large")]
PALETTE = {".": ("empty", "#f4f1e8")} | dict(zip(_SYMBOLS[1:], zip(_MEANINGS, _SHADES, strict=True), strict=True))


def picture(state: State) -> dict[str, list[str]]:
    how = "from above" if state.board.codes.shape[1] == 1 else "from above, bottom layer first"
    walls = np.asarray(jax.jit(wall_views)(state.task.target))
    return {
        f"Target, {how}": _from_above(state.task.target.codes),
        f"Board, {how}": _from_above(state.board.codes),
    } | {f"D{number}'s wall": list(map(_row, wall[::-1])) for number, wall in enumerate(walls, start=1)}


def _row(codes: Any) -> str:
    return "".join(_SYMBOLS[code] for code in codes)


def _from_above(codes: Any) -> list[str]:
    return [" ".join(map(_row, row.T)) for row in np.reshape(codes, (3, 3, -1))]
