"""How cells, blocks and the builder's moves are spelled."""

import re

from collabenvs.craft.board import CLARIFY, NO_CELL, OFF_GRID, PLACE, REMOVE, Move, is_large
from collabtrain import read_choice, unwrap

COLOURS = ("green", "blue", "red", "yellow", "orange")
COLOUR = f"({'|'.join(COLOURS)})"
CODES = ("", *(colour[0] + size for colour in COLOURS for size in "sl"))
WAIT = "Wait"

_CELL = r"\(?\s*(-?\d{1,6})\s*,\s*(-?\d{1,6})\s*\)?"
_FLAGS = re.IGNORECASE | re.ASCII
_LONG = re.compile(
    rf"(?:place: ?(\w+) ?|remove(?:: ?[a-z]+ ?)?): ?{_CELL} ?: ?(-?\d{{1,6}}) ?(?:: ?{_CELL} ?)?", _FLAGS
)
_COMMENT = re.compile(r": ?confirm\b:?|^clarify ?:", _FLAGS)
_COMMAND = re.compile(rf"\b(?:{_LONG.pattern}(?:: ?confirm\b.*|(?![\w(]|: ?\S))|clarify ?:.*)", _FLAGS)
_TAKEN_BACK = re.compile(r"\b(?:actually|sorry|instead|no|not|correction|i meant?)\b", _FLAGS)
_BLOCK = rf"(?:an? |the )?(?:small )?{COLOUR}(?: block| one)?"
_PUT = rf"(?:place|put|add)s? {_BLOCK}"
_SPOT = rf"(?:cell |position |d\d[,:]? )?(?:{_CELL}|r(?:ow)? ?\d{{1,6}}(?:,| and)? ?c(?:ol(?:umn)?)? ?\d{{1,6}})"
_SHORT = re.compile(
    rf"\bat {_SPOT}[,:]? (?:{_PUT}|remove)\b"
    rf"|\b(?:{_PUT}|remove(?: the)?(?: \w+)?(?: block)?) (?:at|on|in|to|from) {_SPOT}"
    r"|\bwait\b(?!,| a )",
    _FLAGS,
)


def code_of(colour: str, large: bool = False) -> int:
    return 1 + 2 * COLOURS.index(colour) + large


def colour_of(code: int) -> str:
    return COLOURS[(code - 1) // 2] if code else "none"


def read_code(text: str) -> int:
    """0 for a code that does not exist."""
    return CODES.index(code) if (code := text.strip().lower()) in CODES else 0


def cell_name(cell: int) -> str:
    return "({},{})".format(*divmod(cell, 3)) if 0 <= cell < OFF_GRID else "(off the grid)"


def read_cell(text: str) -> int | None:
    found = re.fullmatch(_CELL, text.strip(), _FLAGS)
    return _cell(*found.groups()) if found else None


def _cell(row: str | None, column: str) -> int:
    if row is None:
        return NO_CELL
    return 3 * int(row) + int(column) if 0 <= int(row) < 3 and 0 <= int(column) < 3 else OFF_GRID


def _first_line(text: str) -> str:
    return " ".join(text.strip().partition("\n")[0].split()).strip("`*. ")


def long_form(move: Move) -> str:
    """The published spelling, up to its comment."""
    start = f"PLACE:{CODES[move.code] or '?'}" if move.action == PLACE else "REMOVE"
    parts = [start, cell_name(move.cell), str(move.layer)]
    if move.other != NO_CELL and (move.action == REMOVE or is_large(move.code)):
        parts.append(cell_name(move.other))
    return ":".join(parts)


def read_long_form(text: str) -> Move | None:
    """A whole command on the first line is the move, as published. Otherwise the one that the reply settles on is."""
    first = _first_line(text)
    if _COMMENT.search(first) and (move := _command(first)):
        return move
    return read_choice(text, _COMMAND, lambda found: _command(found[0]))


def _command(line: str) -> Move | None:
    command = _COMMENT.split(line, maxsplit=1)[0]
    if not (found := _LONG.fullmatch(command)):
        return Move(CLARIFY) if line.lower().startswith("clarify") and not command else None
    code, row, column, layer, *other = found.groups()
    return Move(PLACE if code else REMOVE, read_code(code or ""), _cell(row, column), int(layer), _cell(*other))


def comment(text: str) -> str:
    """What the builder says to the directors. A reply that names no action counts as a question."""
    first = _first_line(text)
    later = None if _COMMENT.search(first) else _COMMAND.search(unwrap(text))
    return _COMMENT.split(later[0] if later else first, maxsplit=1)[-1].strip()


def short_form(move: Move) -> str:
    """For one layer of small blocks. The cell comes first, so that a small model decides one thing at a time."""
    what = f"place {colour_of(move.code)}" if move.action == PLACE else "remove"
    return f"At {cell_name(move.cell).strip('()')} {what}"


def read_short_form(text: str) -> Move | None:
    def move(found: re.Match[str]) -> Move:
        if not (numbers := re.findall(r"-?\d+", found[0])):
            return Move(CLARIFY)
        cell = _cell(*numbers[-2:])
        if "remove" in found[0]:
            return Move(REMOVE, 0, cell)
        return Move(PLACE, code_of(re.findall(COLOUR, found[0])[0]), cell)

    # A model that was fine-tuned on this form may run on after it.
    first = _SHORT.fullmatch(_first_line(text).lower())
    return move(first) if first and not _TAKEN_BACK.search(text) else read_choice(text, _SHORT, move)
