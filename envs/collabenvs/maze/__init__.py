"""The split maze of *The Collaboration Gap* (Davidson et al., 2025): two seats each see half of it."""

from collabenvs.maze.local import LocalMaze
from collabenvs.maze.map import MapMaze
from collabenvs.maze.paper import PaperMaze
from collabenvs.maze.walk import WalkMaze

LEVELS = (LocalMaze, MapMaze, PaperMaze, WalkMaze)

__all__ = ["LEVELS", "LocalMaze", "MapMaze", "PaperMaze", "WalkMaze"]
