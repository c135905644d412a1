"""Several games in one run, each with a weight."""

import itertools
import json
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.games.registry import load_game

_ENTRY = re.compile(r"(?P<name>[\w.:-]+)(?:/(?P<level>[\w-]+))?\s*(?P<settings>\{.*\})?(?:=(?P<weight>.*))?", re.DOTALL)


class MixEntry(NamedTuple):
    label: str  # in logs and folder names
    game: Game
    weight: float


def read_mix(game: Game, entries: Sequence[str]) -> list[MixEntry]:
    """The run's own game, with weight 1, and then one for each entry like `maze/map{"size": 4}=0.5`."""
    mix: list[MixEntry] = []
    for member, weight in [(game, 1.0), *map(read_entry, entries)]:
        label = re.sub(r"\W+", "-", f"{member.name}-{member.level}")
        taken = any(mixed.label == label for mixed in mix)
        mix.append(MixEntry(f"{label}-{len(mix)}" if taken else label, member, weight))
    return mix


def shares(count: int, weights: Sequence[float], offset: float = 0.5) -> list[int]:
    """Whole numbers that add up to `count`, in proportion to the weights. A random offset makes that so on average."""
    ends = [math.floor(count * total / sum(weights) + offset) for total in itertools.accumulate(weights[:-1])]
    return [end - start for start, end in itertools.pairwise([0, *ends, count])]


def read_entry(entry: str) -> tuple[Game, float]:
    found = _ENTRY.fullmatch(entry.strip())
    try:
        settings, weight = (json.loads(found["settings"] or "{}"), float(found["weight"] or 1)) if found else ({}, 0.0)
    except (ValueError, RecursionError):
        settings, weight = {}, 0.0
    if not found or not 0 < weight < math.inf or {"name", "level"} & set(settings):
        raise UsageError(
            "--mix takes GAME[/LEVEL][{SETTINGS}][=WEIGHT], with a weight above 0, "
            f"""such as 'maze/map{{"size": 4}}=0.5', not {entry!r}."""
        )
    return load_game(found["name"], found["level"], **settings), weight
