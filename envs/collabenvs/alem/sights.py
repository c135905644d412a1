"""What a seat is told, and the few facts of it that the compact text and the scripts use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from collabenvs.alem import upstream
from collabenvs.alem.frames import SIDE, Frame, unpack

Cell = tuple[int, int]  # row, column
HEADINGS = {"west": (0, -1), "east": (0, 1), "north": (-1, 0), "south": (1, 0)}  # in the order of actions 1 to 4
_CHANCE = re.compile(r"\b(?:sync of (\d) at|handover at|meet) (\d{1,2}), ?(\d{1,2})\b", re.IGNORECASE)
_OPEN = ("grass", "sand", "path", "gravel", "fire_grass", "ice_grass")


class Chance(NamedTuple):
    """A tree that takes coordination. Other blocks that do need tools first."""

    cell: Cell
    hands: int  # on the same step; 0 for a handover

    def __str__(self) -> str:
        return f"{f'Sync of {self.hands}' if self.hands else 'Handover'} at {place(self.cell)}"


class Sight(NamedTuple):
    seat: int
    position: Cell
    active: bool  # dead, sleeping and resting agents cannot act
    needs: tuple[int, int, int]  # health, food, drink
    facing: str
    ahead: str
    free: tuple[str, ...]  # the headings that lead onto open ground
    tree: Cell | None  # the nearest that one agent can cut
    chance: Chance | None  # the nearest
    teammates: dict[int, Cell]  # those alive
    legal: tuple[int, ...]


@dataclass(frozen=True)
class Bodies:
    """A view: the packed frames of each body that a seat steers, newest last. They are unpacked only when read."""

    frames: dict[int, np.ndarray]

    @cached_property
    def sights(self) -> list[Sight]:
        return [_sight(unpack(frames[-1], seat), seat) for seat, frames in self.frames.items()]

    def history(self) -> list[dict[int, Frame]]:
        """Each body's frame at each remembered step, oldest first."""
        steps = [
            {seat: unpack(frame, seat) for seat, frame in zip(self.frames, frames, strict=True)}
            for frames in zip(*self.frames.values(), strict=True)
        ]
        return steps[-1 - int(next(iter(steps[-1].values())).world.timestep) :]


def place(cell: Cell) -> str:
    """As x,y, like the authors' text."""
    return f"{cell[1]},{cell[0]}"


def read_chance(text: str) -> Chance | None:
    """The first that a text tells of."""
    found = _CHANCE.search(text)
    return found and Chance((int(found[3]), int(found[2])), int(found[1] or 0))


def distance(first: Sequence[int], second: Sequence[int]) -> int:
    return abs(first[0] - second[0]) + abs(first[1] - second[1])


def _sight(frame: Frame, seat: int) -> Sight:
    world, blocks = frame.world, upstream.module("alem_coop.constants").BlockType
    level, (row, column) = int(world.player_level), world.player_position[seat].tolist()
    tiles, demands = np.where(world.light_map[level] > 0.05, world.map[level], 0), world.coordination_map[level]
    positions = enumerate(map(tuple, world.player_position.tolist()))
    teammates = {other: cell for other, cell in positions if other != seat and world.player_alive[other]}

    def beside(heading: str) -> str:
        cell = row + HEADINGS[heading][0], column + HEADINGS[heading][1]
        if not 0 <= min(cell) <= max(cell) < SIDE:
            return "edge"
        if cell in teammates.values():
            return "teammate"
        if world.mob_map[level][cell]:
            return "creature"
        return blocks(tiles[cell]).name.lower() if tiles[cell] else "dark"

    def nearest_tree(allowed: np.ndarray) -> Cell | None:
        cells = [(a, b) for a, b in np.argwhere(allowed & (tiles == blocks.TREE.value)).tolist()]
        return min(cells, key=lambda cell: distance(cell, (row, column)), default=None)

    facing, joint = list(HEADINGS)[world.player_direction[seat] - 1], nearest_tree(demands != 0)
    return Sight(
        seat,
        (row, column),
        bool(world.player_health[seat] > 0 and not world.is_sleeping[seat] and not world.is_resting[seat]),
        (int(world.player_health[seat]), int(world.player_food[seat]), int(world.player_drink[seat])),
        facing,
        beside(facing),
        tuple(heading for heading in HEADINGS if beside(heading) in _OPEN),
        nearest_tree(demands == 0),
        joint and Chance(joint, max(0, int(demands[joint]))),
        teammates,
        tuple(np.flatnonzero(frame.legal).tolist()),
    )
