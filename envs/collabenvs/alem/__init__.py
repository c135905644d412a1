"""ALEM, the authors' own environment (`alem-env`): three agents survive and act together in an open world."""

from collabenvs.alem.compact import CompactAlem
from collabenvs.alem.official import OfficialAlem

LEVELS = (OfficialAlem, CompactAlem)

__all__ = ["LEVELS", "CompactAlem", "OfficialAlem"]
