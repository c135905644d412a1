"""Reading validation scores from a trainer's log, and telling when they have stopped rising."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from transformers import TrainerState

from collabtrain.rl.mix import MixEntry

LEAST_GAIN = 0.025  # of the score's range: about one validation task

Entry = Mapping[str, Any]  # of the trainer's log


def has_stalled(state: TrainerState, mix: Sequence[MixEntry], patience: int) -> bool:
    """Whether none of the last `patience` validations gained on the best team score before them."""
    scores = [score for entry in state.log_history if (score := validation_score(entry, mix, "team")) is not None]
    worst, best = mix[0].game.score_range if len(mix) == 1 else (0.0, 1.0)
    least_gain = LEAST_GAIN * (best - worst)
    if max(scores, default=worst) + least_gain >= best:  # no gain is left to wait for
        patience = min(patience, 1)
    elif scores and max(scores) <= scores[0] + least_gain:  # a team stays at its floor until every seat has learnt
        patience *= 2
    return 0 < patience < len(scores) and max(scores[-patience:]) <= max(scores[:-patience]) + least_gain


def log_keys(mix: Sequence[MixEntry], name: str) -> list[str]:
    return [f"eval_{member.label}/{name}" for member in mix] if len(mix) > 1 else [f"eval_{name}"]


def validation_score(entry: Entry, mix: Sequence[MixEntry], name: str) -> float | None:
    keys = log_keys(mix, name)
    if not all(key in entry for key in keys):
        return None
    if len(mix) == 1:
        return entry[keys[0]]
    # One game's percentages would outvote another's shares.
    shares = [entry[key] / (abs(member.game.score_range[1]) or 1) for key, member in zip(keys, mix, strict=True)]
    return fmean(shares, [member.weight for member in mix])
