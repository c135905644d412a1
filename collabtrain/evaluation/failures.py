"""What a mean does not show: episodes that have no score, and messages that were cut off or could not be read."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from collabtrain.episode import Episode, Turn
from collabtrain.evaluation.intervals import Range
from collabtrain.evaluation.statistics import range_of
from collabtrain.games.game import Game
from collabtrain.records import Failures, Results, Unscored
from collabtrain.rollout import OVERFLOW

FAULTS = ("unread", "cut_off", "invalid")
MANY_UNREAD = 0.05  # of a setting's messages; one in twenty can end most episodes of a long game
EXAMPLES = 3
EXAMPLE_LENGTH = 240  # characters

Side = tuple[Results, str]  # a setting of some results


def fault_of(game: Game, turn: Turn) -> str:
    """One of `FAULTS`, or "" for a message that the referee could use."""
    if turn.valid:
        return ""
    if turn.cut:
        return "cut_off"
    return "unread" if game.unread(turn.seat, turn.text) else "invalid"


def has_failed(game: Game, episode: Episode) -> bool:
    """By the game's `success` if it has one, and otherwise by falling short of the best score."""
    return not episode.scores.get("success", episode.scores[game.metric] >= game.score_range[1])


def count_failures(game: Game, episodes: Sequence[Episode]) -> Failures:
    """Each failed episode counts under the first of `FAULTS` that any of its messages had, or else as wrong."""
    causes: Counter[str] = Counter()
    for episode in episodes:
        if has_failed(game, episode):
            faults = {fault_of(game, turn) for turn in episode.turns}
            if episode.ending == OVERFLOW:
                faults.add("cut_off")
            causes[next((fault for fault in FAULTS if fault in faults), "wrong")] += 1
    return cast(Failures, {cause: causes[cause] for cause in (*FAULTS, "wrong")})


def examples_of(texts: Sequence[str]) -> list[str]:
    """The commonest, each on one line. A long one loses its middle."""
    half = EXAMPLE_LENGTH // 2
    lines = (" ".join(text.split()) for text in texts)
    shortened = Counter(line if len(line) <= EXAMPLE_LENGTH else f"{line[:half]} ... {line[-half:]}" for line in lines)
    return [line for line, _ in shortened.most_common(EXAMPLES)]


def much_unread(results: Results) -> dict[str, float]:
    """The unread rate of each setting whose score reflects format."""
    rates = {setting: details["unread_rate"] or 0.0 for setting, details in results["details"].items()}
    return {setting: rate for setting, rate in rates.items() if rate >= MANY_UNREAD}


def count_unscored(episodes: Sequence[Episode], metric: str, bounds: Range) -> Unscored | None:
    """The episodes without a score and the means that they allow, or None if all have one."""
    scores = [episode.scores[metric] for episode in episodes if metric in episode.scores]
    count = len(episodes) - len(scores)
    if not count:
        return None
    low, high = ((sum(scores) + count * end) / len(episodes) for end in range_of(bounds, scores))
    return {"count": count, "total": len(episodes), "low": low, "high": high}


def unscored_in(results: Results, setting: str) -> Unscored | None:
    """A setting's unscored episodes, if it was measured and has any."""
    return results["details"][setting]["unscored"] if setting in results["details"] else None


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
