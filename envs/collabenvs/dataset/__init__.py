"""Dataset: each seat sees its own columns of a row, the seats talk, and seat 0 answers."""

from collabenvs.dataset.game import DatasetGame
from collabenvs.dataset.program import DatasetProgram

LEVELS = (DatasetGame, DatasetProgram)

__all__ = ["LEVELS", "DatasetGame", "DatasetProgram"]
