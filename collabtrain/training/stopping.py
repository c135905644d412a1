"""Reading validation scores from a trainer's log, and telling when they have stopped rising."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from transformers import TrainerState

from collabtrain.rl.mix import MixEntry
from collabtrain.rl.types import TIE

LEAST_GAIN = 0.025  # of the score's range: about one validation task
WIDE_GAP = 2  # in least gains
SOLO_PRICE = 0.25  # the share of its gain that a team may cost in solo score, rather than be thrown away

Entry = Mapping[str, Any]  # of the trainer's log


def has_stalled(state: TrainerState, mix: Sequence[MixEntry], patience: int) -> bool:
    """Whether none of the last `patience` validations gained on the best team score before them."""
    eligible = [entry for entry in state.log_history if not lost_solo(entry, state, mix)]  # to be the run's result
    scores = [score for entry in eligible if (score := validation_score(entry, mix, "team")) is not None]
    solos = [score for entry in eligible if (score := validation_score(entry, mix, "solo")) is not None]
    worst, best = mix[0].game.score_range if len(mix) == 1 else (0.0, 1.0)
    best_solo = max(solos, default=worst)
    least_gain = LEAST_GAIN * (best - (0 if worst < 0 < best else worst))  # scores below 0 are rare mishaps
    if abs(best - max(scores, default=worst)) <= least_gain:  # no gain is left. A score past the top disproves the top.
        patience = min(patience, 1)
    elif scores and (max(scores) <= scores[0] + least_gain or max(scores) < best_solo - WIDE_GAP * least_gain):
        patience *= 2  # a team stays at its floor until every seat has learnt to tell, and to listen
    return 0 < patience < len(scores) and max(scores[-patience:]) <= max(scores[:-patience]) + least_gain


def lost_solo(entry: Entry, state: TrainerState, mix: Sequence[MixEntry]) -> bool:
    """Whether, in any game, solo play has clearly fallen since step 0, and by much beside the team's gain."""
    for solo, team in zip(log_keys(mix, "solo"), log_keys(mix, "team"), strict=True):
        start = next((first for first in state.log_history if first["step"] == 0 and solo in first), None)
        if start is None or solo not in entry:
            continue
        # The start is an estimate too. Were it taken as exact, one miss after a perfect score would be a clear fall.
        noise = math.hypot(start[solo] - start[f"{solo}_low"], entry[f"{solo}_high"] - entry[solo])
        gain = entry[team] - start[team] if team in entry and team in start else 0.0
        if start[solo] - entry[solo] > max(noise, SOLO_PRICE * gain) + TIE:
            return True
    return False


def log_keys(mix: Sequence[MixEntry], name: str) -> list[str]:
    return [f"eval_{member.label}/{name}" for member in mix] if len(mix) > 1 else [f"eval_{name}"]


def validation_score(entry: Entry, mix: Sequence[MixEntry], name: str) -> float | None:
    keys = log_keys(mix, name)
    if not all(key in entry for key in keys):
        return None
    if len(mix) == 1:
        return entry[keys[0]]
    # One game's percentages would outvote another's shares.
    ranges = [member.game.score_range for member in mix]
    shares = [(entry[key] - worst) / (best - worst) for key, (worst, best) in zip(keys, ranges, strict=True)]
    return fmean(shares, [member.weight for member in mix])
