"""Dataset: each seat sees its own columns of a row, the seats talk, and seat 0 answers."""

from collabenvs.dataset.game import DatasetGame

LEVELS = (DatasetGame,)

__all__ = ["LEVELS", "DatasetGame"]
