"""How much of a score is the referee's reading: messages that it could not read, and what failed episodes came to."""

from collections import Counter
from collections.abc import Sequence

from collabtrain.episode import Episode, Turn
from collabtrain.games.game import Game
from collabtrain.records import Failures, Results
from collabtrain.rollout import OVERFLOW

FAULTS = ("unread", "cut_off", "invalid")
MANY_UNREAD = 0.05  # of a setting's messages; one in twenty can end most episodes of a long game
EXAMPLES = 3
EXAMPLE_LENGTH = 240  # characters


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
    return {
        "unread": causes["unread"],
        "cut_off": causes["cut_off"],
        "invalid": causes["invalid"],
        "wrong": causes["wrong"],
    }


def examples_of(texts: Sequence[str]) -> list[str]:
    """The commonest, each on one line. A long one loses its middle."""
    half = EXAMPLE_LENGTH // 2
    lines = (" ".join(text.split()) for text in texts)
    shortened = Counter(line if len(line) <= EXAMPLE_LENGTH else f"{line[:half]} ... {line[-half:]}" for line in lines)
    return [line for line, _ in shortened.most_common(EXAMPLES)]


def much_unread(results: Results) -> dict[str, float]:
    """The unread rate of each setting whose score reflects format."""
    rates = {setting: details.get("unread_rate") or 0.0 for setting, details in results["details"].items()}
    return {setting: rate for setting, rate in rates.items() if rate >= MANY_UNREAD}
