"""What a mean leaves out: episodes that have no score, and messages that the token limit cut off."""

from collections.abc import Sequence

from collabtrain.episode import Episode
from collabtrain.evaluation.intervals import Range
from collabtrain.evaluation.statistics import guessed_range, range_of
from collabtrain.records import Results, Unscored

Side = tuple[Results, str]  # a setting of some results


def count_unscored(episodes: Sequence[Episode], metric: str, bounds: Range) -> Unscored | None:
    """The episodes without a score and the means that they allow, or None if all have one."""
    scores = [episode.scores[metric] for episode in episodes if metric in episode.scores]
    return _bounded(sum(scores), len(scores), len(episodes), range_of(bounds, scores))


def unscored_in(results: Results, setting: str) -> Unscored | None:
    """A setting's unscored episodes. For results of the first release, they follow from its counts."""
    if (details := results["details"].get(setting)) is None:
        return None
    if "unscored" in details:
        return details["unscored"]
    score = results["scores"][setting]
    total = details["scored"] + details["lost"] + details["ungraded"]
    mean = score["mean"] if score else 0.0
    return _bounded(mean * details["scored"], details["scored"], total, guessed_range([mean]))


def possible_means(results: Results, setting: str) -> tuple[float, float]:
    """The least and the most that a setting's mean would be if every episode had a score."""
    if unscored := unscored_in(results, setting):
        return unscored["low"], unscored["high"]
    score = results["scores"][setting]
    assert score is not None, "a setting with no unscored episode has a score"
    return score["mean"], score["mean"]


def possible_difference(first: Side, second: Side) -> list[float] | None:
    """The least and the most that first minus second would be if every episode had a score. None if all have one."""
    if any(setting not in results["details"] for results, setting in (first, second)):
        return None
    if not unscored_in(*first) and not unscored_in(*second):
        return None
    first_low, first_high = possible_means(*first)
    second_low, second_high = possible_means(*second)
    return [first_low - second_high, first_high - second_low]


def cut_rate(episodes: Sequence[Episode], seats: int | None = None) -> float | None:
    """The share of messages that the token limit cut off. `seats` leaves out a grader, who sits after them."""
    cuts = [turn.cut for episode in episodes for turn in episode.turns if seats is None or turn.seat < seats]
    return sum(cuts) / len(cuts) if cuts else None


def _bounded(points: float, scored: int, total: int, bounds: Range) -> Unscored | None:
    count = total - scored
    if not count:
        return None
    worst, best = bounds
    return {
        "count": count,
        "total": total,
        "low": (points + count * worst) / total,
        "high": (points + count * best) / total,
    }
