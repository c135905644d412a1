"""Each agent's surroundings, for the episode viewer."""

import numpy as np

from collabenvs.alem import upstream
from collabenvs.alem.frames import SIGHT
from collabenvs.alem.rules import State

PALETTE = {
    ".": ("open ground", "#b9d98c"),
    "T": ("tree", "#2e6b3a"),
    "~": ("water", "#7db7e8"),
    "#": ("stone or wall", "#7c848c"),
    "o": ("ore, plant or structure", "#b07d48"),
    "?": ("dark or outside", "#22272e"),
    "S": ("needs a sync", "#e2a417"),
    "H": ("needs a handover", "#b05fc9"),
    "m": ("creature", "#d1362f"),
    "@": ("this agent", "#1f4fd1"),
    "+": ("teammate", "#ffffff"),
}
_BLOCKS = {
    ".": "GRASS SAND PATH GRAVEL FIRE_GRASS ICE_GRASS",
    "T": "TREE FIRE_TREE ICE_SHRUB",
    "~": "WATER FOUNTAIN",
    "#": "STONE WALL WALL_MOSS STALAGMITE",
    "?": "INVALID OUT_OF_BOUNDS DARKNESS",
}


def picture(state: State) -> dict[str, list[str]]:
    world, level = state.world, int(state.world.player_level)
    symbols = {name: symbol for symbol, names in _BLOCKS.items() for name in names.split()}
    blocks = sorted(upstream.module("alem_coop.constants").BlockType, key=lambda block: block.value)
    tiles = np.array([symbols.get(block.name, "o") for block in blocks])[world.map[level]]
    demands = np.where(tiles == ".", 0, world.coordination_map[level])
    marks = [world.light_map[level] <= 0.05, world.mob_map[level], demands > 0, demands < 0]
    tiles = np.select(marks, list("?mSH"), tiles)
    tiles[tuple(world.player_position[world.player_alive].T)] = "+"
    padded = np.pad(tiles, [(side // 2,) * 2 for side in SIGHT], constant_values="?")
    panels = {}
    for seat, (row, column) in enumerate(world.player_position.tolist()):
        seen = padded[row : row + SIGHT[0], column : column + SIGHT[1]].copy()
        seen[tuple(SIGHT // 2)] = "@"
        panels[f"Agent {seat}{'' if world.player_alive[seat] else ', dead'}"] = list(map("".join, seen.tolist()))
    return panels
