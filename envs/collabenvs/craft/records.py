"""The authors' JSON: files of structures, and games that were recorded elsewhere."""

import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from collabenvs.craft.board import (
    ACCEPTED,
    ADJACENT,
    CELLS,
    CLARIFY,
    NO_CELL,
    OFF_GRID,
    PLACE,
    REMOVE,
    UNKNOWN,
    VERDICTS,
    Blocks,
    Move,
    apply,
    is_large,
)
from collabenvs.craft.metrics import move_metrics, reference_metrics
from collabenvs.craft.notation import CODES, cell_name, read_cell, read_code
from collabenvs.craft.oracle import FAILURE_CLASSES, classify, oracle
from collabtrain import UsageError, read_keys

HEIGHT = 3
MAX_MOVES = 1000


def read_structures(text: str) -> list[Blocks]:
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"cut or malformed JSON ({error})") from error
    if not isinstance(entries, list):
        raise UsageError('expected a JSON list of structures, each with "structure" and "spans"')
    targets = []
    for number, entry in enumerate(entries, start=1):
        record = read_keys(entry, [])
        try:
            targets.append(read_target(record))
        except UsageError as error:
            name = f" ({str(record['id'])[:60]!r})" if "id" in record else ""
            raise UsageError(f"structure {number}{name}: {error}") from error
    return targets


def read_target(record: Mapping[str, Any]) -> Blocks:
    target = read_blocks(read_keys(record, ["structure", "spans"], ["board_spans"]), "structure", "spans")
    if not target.codes.any():
        raise UsageError('"structure" holds no block')
    return target


def read_blocks(record: Mapping[str, Any], stacks_field: str, spans_field: str) -> Blocks:
    codes = _read_stacks(record.get(stacks_field), stacks_field)
    partners, spans = np.full_like(codes, NO_CELL), record.get(spans_field) or {}
    if not isinstance(spans, dict) or not all(isinstance(pairs, list) for pairs in spans.values()):
        raise UsageError(f'"{spans_field}" must map layers to pairs of cells, such as {{"0": [["(0,0)", "(0,1)"]]}}')
    for name, pairs in spans.items():
        if name.strip() not in map(str, range(HEIGHT)):
            raise UsageError(f'"{spans_field}" names the layer {name[:20]!r}, but layers are 0, 1 and 2')
        for pair in pairs:
            cells = [_grid_cell(entry, spans_field) for entry in pair] if isinstance(pair, list) else []
            if not _is_free_block(codes[:, int(name)], partners[:, int(name)], cells):
                raise UsageError(
                    f'"{spans_field}" has {str(pair)[:60]} on layer {int(name)}, which are not the two halves of '
                    "one large block"
                )
            partners[cells, int(name)] = cells[::-1]
    for cell, layer in np.argwhere(is_large(codes) & (partners == NO_CELL)):
        raise UsageError(f'"{spans_field}" has no pair for the large block at {cell_name(cell)} on layer {layer}')
    return Blocks(codes, partners)


def _is_free_block(codes: np.ndarray, partners: np.ndarray, cells: list[int]) -> bool:
    if len(cells) != 2 or (partners[cells] != NO_CELL).any():
        return False
    return bool(ADJACENT[cells[0], cells[1]] and codes[cells[0]] == codes[cells[1]] and is_large(codes[cells[0]]))


def _read_stacks(stacks: Any, field: str) -> np.ndarray:
    if not isinstance(stacks, dict):
        raise UsageError(f'"{field}" must map cells to stacks, such as {{"(0,0)": ["gs", "rs"]}}')
    codes, seen = np.zeros((CELLS, HEIGHT), np.int32), set()
    for name, stack in stacks.items():
        if (cell := _grid_cell(name, field)) in seen:
            raise UsageError(f'"{field}" names {cell_name(cell)} twice')
        seen.add(cell)
        if not isinstance(stack, list) or len(stack) > HEIGHT:
            raise UsageError(f'"{field}" must have a list of at most {HEIGHT} blocks at {cell_name(cell)}')
        for layer, code in enumerate(stack):
            if not isinstance(code, str) or not read_code(code):
                known = " ".join(CODES[1:])
                raise UsageError(f'"{field}" has {str(code)[:20]!r} at {cell_name(cell)}, but blocks are {known}')
            codes[cell, layer] = read_code(code)
    return codes


def _grid_cell(name: Any, field: str) -> int:
    if (cell := read_cell(name) if isinstance(name, str) else None) is None or cell == OFF_GRID:
        raise UsageError(f'"{field}" names the cell {str(name)[:20]!r}, but cells run from "(0,0)" to "(2,2)"')
    return cell


def read_recorded_move(entry: Any) -> Move:
    """Whatever a builder may have named is a move, if perhaps a rejected one. Only the JSON's shape is an error."""
    move = read_keys(entry, ["action"], ["block", "position", "layer", "span_to"])
    action, block, position, span_to = texts = [move.get(name) for name in ("action", "block", "position", "span_to")]
    if isinstance(layer := move.get("layer"), float) and layer.is_integer():  # pandas writes 2.0 in a column with nulls
        layer = int(layer)
    if not action or not all(isinstance(text, str | None) for text in texts) or type(layer) not in (int, type(None)):
        raise UsageError(
            '"moves" must hold objects with text for action, block, position and span_to, and a whole layer'
        )

    def cell(name: str | None) -> int:
        if not name:
            return NO_CELL
        found = read_cell(name)
        return OFF_GRID if found is None else found

    kind = {"place": PLACE, "remove": REMOVE, "clarify": CLARIFY}.get(action.strip().lower(), UNKNOWN)
    layer = -1 if layer is None else max(-1, min(layer, HEIGHT + 1))
    return Move(kind, read_code(block or ""), cell(position), layer, cell(span_to))


@jax.jit
def play_move(board: Blocks, target: Blocks, move: Move, hidden_span_ban: Any) -> tuple[Blocks, Any, Any, Any]:
    after, verdict = apply(board, move, hidden_span_ban)
    failure_class = classify(move, verdict, oracle(board, target, hidden_span_ban))
    return after, verdict, failure_class, move_metrics(board, after, target, move, verdict)


def score_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """Plays every move, with no turn limit and no early end."""
    record = read_keys(record, ["moves"], ["board", "board_spans", "hidden_span_ban"])
    target, moves, ban = read_target(record), record.get("moves"), record.get("hidden_span_ban", True)
    board = read_blocks(record | {"board": record.get("board") or {}}, "board", "board_spans")
    if not isinstance(moves, list) or len(moves) > MAX_MOVES:
        raise UsageError(f'"moves" must be a list of at most {MAX_MOVES} moves')
    if not isinstance(ban, bool):
        raise UsageError('"hidden_span_ban" must be true or false')
    by_move: dict[str, list[Any]] = {"accepted": [], "reject_reason": [], "failure_class": []}
    for move in list(map(read_recorded_move, moves)):
        board, verdict, failure_class, flags = jax.device_get(play_move(board, target, move, ban))
        by_move["accepted"].append(bool(verdict == ACCEPTED))
        by_move["reject_reason"].append(None if verdict == ACCEPTED else VERDICTS[verdict])
        by_move["failure_class"].append(FAILURE_CLASSES[failure_class])
        for name, flag in flags.items():
            by_move.setdefault(name, []).append(bool(flag))
    return by_move | {name: value.item() for name, value in jax.jit(reference_metrics)(board, target).items()}
