"""Scripted players. No builder sees the target: it has the directors' words and, on `paper`, its candidates."""

import functools
import itertools
import random
from collections.abc import Callable, Mapping, Sequence

from collabenvs.craft.board import CELLS, CLARIFY, HIDDEN, NO_CELL, PLACE, REMOVE, Move, is_large
from collabenvs.craft.instructions import Instruction, read_instruction, sentence
from collabenvs.craft.notation import COLOURS, WAIT, code_of, colour_of, long_form, short_form
from collabenvs.craft.rules import BUILDER
from collabenvs.craft.views import Sight, Wall, Yard
from collabtrain import Message, Script

CHECK_RATE = 0.35  # how often a `careless` director looks at what is built
STUCK = "CLARIFY:What comes next?"

Director = Callable[[Sight, random.Random], Instruction | None]
Builder = Callable[[Yard, list[Move], random.Random], Move]  # it gets the moves that were asked for


def this_turn(dialogue: Sequence[Message]) -> list[Message]:
    """Each director's last message since the builder spoke."""
    since = list(itertools.takewhile(lambda message: message.seat != BUILDER, reversed(dialogue)))
    return list({message.seat: message for message in reversed(since)}.values())


def _block(wall: Wall, layer: int, place: int) -> Instruction:
    code, row = wall[layer][place], wall[layer]
    if len(wall) == 1:
        return Instruction((place,), colour_of(code))
    places = tuple(column for column in range(3) if is_large(row[column])) if is_large(code) else (place,)
    return Instruction(places, colour_of(code), is_large(code), layer)


def _careful(sight: Sight, rng: random.Random) -> Instruction:
    wanted, built = sight.wanted, sight.built
    slots = [slot for slot in itertools.product(range(len(wanted)), range(3)) if _differs(sight, *slot)]
    if wrong := [place for layer, place in slots if built[layer][place]]:
        return Instruction((wrong[0],))
    if not slots:
        return Instruction(())
    # Large blocks go first: to the neighbouring director, half of one looks like a small block.
    return _block(wanted, *min(slots, key=lambda slot: (slot[0], not is_large(wanted[slot[0]][slot[1]]))))


def _differs(sight: Sight, layer: int, place: int) -> bool:
    return sight.wanted[layer][place] != sight.built[layer][place]


def _careless(sight: Sight, rng: random.Random) -> Instruction:
    """Mostly asks for its wall's first block, though it may long be in place."""
    return _careful(sight, rng) if rng.random() < CHECK_RATE else _block(sight.wanted, 0, 0)


def _mute(sight: Sight, rng: random.Random) -> None:
    return None


def _any_block(sight: Sight, rng: random.Random) -> Instruction:
    return Instruction((rng.randrange(3),), rng.choice(COLOURS))


def _follow(yard: Yard, asked: list[Move], rng: random.Random) -> Move:
    """A candidate that was asked for, any that builds, or else the lowest of the moves that were asked for."""

    def wanted(candidate: Move) -> bool:
        return any(
            (move.action, move.layer) == (candidate.action, candidate.layer)
            and move.cell in (candidate.cell, candidate.other)
            for move in asked
        )

    def urgency(move: Move) -> tuple[int, ...]:
        fits = all(len(yard.stacks[cell]) == move.layer for cell in (move.cell, move.other) if cell != NO_CELL)
        return move.action != REMOVE, not fits, move.layer, not is_large(move.code)

    if building := [move for move in yard.candidates if move.action == PLACE]:
        return min(building, key=lambda move: (not wanted(move), not is_large(move.code)))
    move = min(asked, key=urgency, default=Move())
    while move.action == REMOVE and move.other != NO_CELL and len(yard.stacks[move.other]) > move.layer + 1:
        move = yard.removal(move.other)  # its other half is covered
    return move


def _guess(yard: Yard, asked: list[Move], rng: random.Random) -> Move:
    """Picks a candidate blindly. Where there never are any, it fills the walls with the likeliest block."""
    if yard.candidates:
        return rng.choice(yard.candidates)
    free = [cell for cell in range(CELLS) if not HIDDEN[cell] and len(yard.stacks[cell]) < yard.layers]
    if not free or yard.partners is None:
        return Move()
    return Move(PLACE, code_of(COLOURS[0]), free[0], len(yard.stacks[free[0]]))


def _any_move(yard: Yard, asked: list[Move], rng: random.Random) -> Move:
    cell = rng.randrange(CELLS)
    return rng.choice([yard.removal(cell), Move(PLACE, code_of(rng.choice(COLOURS)), cell, len(yard.stacks[cell]))])


def _play(
    director: Director, builder: Builder, view: Sight | Yard, seat: int, dialogue: Sequence[Message], rng: random.Random
) -> str:
    if isinstance(view, Sight):
        return "Go ahead" if (instruction := director(view, rng)) is None else sentence(instruction)
    heard = {message.seat: read_instruction(message.text) for message in this_turn(dialogue) if message.valid}
    heard |= {number: director(sight, rng) for number, sight in enumerate(view.sights, start=1)}  # alone, it directs
    return _command(builder, view, heard, rng)


def _command(builder: Builder, yard: Yard, heard: Mapping[int, Instruction | None], rng: random.Random) -> str:
    asked = [yard.move(seat, instruction) for seat, instruction in heard.items() if instruction and instruction.places]
    move = builder(yard, asked, rng)
    if yard.layers == 1:
        return WAIT if move.action == CLARIFY else short_form(move)
    return STUCK if move.action == CLARIFY else f"{long_form(move)}:CONFIRM:Done"


def right_command(yard: Yard, sights: Mapping[int, Sight]) -> str:
    """What `expert` builds when the directors with these sights are experts too."""
    rng = random.Random(0)  # experts draw nothing
    return _command(_follow, yard, {seat: _careful(sight, rng) for seat, sight in sights.items()}, rng)


SCRIPTS: dict[str, Script] = {
    "expert": functools.partial(_play, _careful, _follow),
    "careless": functools.partial(_play, _careless, _follow),
    "silent": functools.partial(_play, _mute, _guess),
    "random": functools.partial(_play, _any_block, _any_move),
}
assent: Script = functools.partial(_play, _mute, _follow)
