"""Drills: ALEM's kinds of coordination, in episodes of a few steps and a few words."""

from collabenvs.drills.game import Drills

LEVELS = (Drills,)

__all__ = ["LEVELS", "Drills"]
