"""What the maze's levels share: their settings, their picture and the scoring of recorded routes."""

import math
from dataclasses import dataclass

import numpy as np

from collabenvs.maze import routes
from collabenvs.maze.dialogue import assent, to_grid
from collabenvs.maze.presets import PRESETS
from collabenvs.maze.rules import HIDDEN, Rules, State
from collabtrain import Game, UsageError

MAX_DRAWN_SIZE = 12  # in larger mazes a random walk hardly ever finds the goal


@dataclass(frozen=True)
class Maze(Game):
    name = "maze"
    metric = "weighted_outcome"
    presets = PRESETS
    assent = staticmethod(assent)
    score_record = staticmethod(routes.score_record)
    palette = {
        ".": ("open", "#f4f1e8"),
        "#": ("wall", "#37404a"),
        "?": ("hidden", "#b8c0c8"),
        "@": ("the team", "#2f7fd1"),
        "*": ("goal", "#e2a417"),
    }

    size: int = 6
    wall_density: float = 0.3
    min_path: int | None = None  # bounds on the shortest path, in moves; the default depends on level and size
    max_path: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("size", 3, MAX_DRAWN_SIZE)
        self.check_range("wall_density", 0.0, 0.99)
        if any(type(bound) is not int or bound < 1 for bound in (self.min_path, self.max_path) if bound is not None):
            raise UsageError("The maze's min_path and max_path must be whole numbers of at least 1.")
        shortest, longest = self.path_bounds
        if shortest > 2 * (self.size - 1):
            raise UsageError(
                f"A maze of size {self.size} cannot be generated with min_path {shortest}: its corners are "
                f"{2 * (self.size - 1)} moves apart. Lower min_path or raise size."
            )
        if not shortest <= longest < self.size**2:
            raise UsageError(f"The maze's max_path must be from {shortest} to {self.size**2 - 1}, not {longest}.")

    @property
    def default_path_bounds(self) -> tuple[int, int]:
        return self.size * 3 // 2, (self.size - 1) ** 2 - 1

    @property
    def path_bounds(self) -> tuple[int, int]:
        shortest, longest = self.default_path_bounds
        shortest = self.min_path or min(shortest, self.max_path or shortest)
        return shortest, self.max_path or max(shortest, longest)

    @property
    def env(self) -> Rules:
        walls = math.floor(self.wall_density * self.size**2 + 1e-9)
        return Rules(self.size, walls, *self.path_bounds, max_moves=4 * self.size**2)

    @property
    def score_range(self) -> tuple[float, float]:  # type: ignore[override]
        """0 is no progress. A team can end further off than it began, as far as its moves and the grid allow."""
        env = self.env
        farthest = env.size**2 - (env.size // 2) ** 2 - 1  # a shortest path misses a cell of every 2 by 2 block
        return -min(env.max_moves, max(farthest - env.min_path, 0)) / env.min_path, 1.0

    def picture(self, state: State) -> dict[str, list[str]]:
        walls = np.asarray(state.task.walls, int)
        panels = {"True maze": walls}
        if not self.twin:
            panels |= {f"Seat {seat}": np.where(state.task.owner == 1 - seat, HIDDEN, walls) for seat in (0, 1)}
        grids = {title: to_grid(cells, state.position, state.task.goal) for title, cells in panels.items()}
        arrived = (state.position == state.task.goal).all()
        return {title: [row.replace("*", "@") if arrived else row for row in grid] for title, grid in grids.items()}
