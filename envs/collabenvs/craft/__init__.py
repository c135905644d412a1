"""CRAFT (Nath et al., 2026): three directors each see one wall of a block structure, and instruct a builder."""

from collabenvs.craft.build import BuildCraft
from collabenvs.craft.mini import MiniCraft
from collabenvs.craft.paper import PaperCraft

LEVELS = (MiniCraft, BuildCraft, PaperCraft)

__all__ = ["LEVELS", "BuildCraft", "MiniCraft", "PaperCraft"]
