"""The split maze of *The Collaboration Gap* (Davidson et al., 2025): two seats each see half of it."""

from collabenvs.maze.local import LocalMaze
from collabenvs.maze.map import MapMaze

LEVELS = (LocalMaze, MapMaze)

__all__ = ["LEVELS", "LocalMaze", "MapMaze"]
