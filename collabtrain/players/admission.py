"""How many dialogues to play at once. If they outgrow a model's cache, each is computed anew for every message."""

from collections.abc import Sequence

from collabtrain.engine.prefixes import PrefixTree
from collabtrain.episode import Episode

HEADROOM = 1.1


def admitted(episodes: Sequence[Episode], room: int) -> int:
    """How many of these, from the first, still fit after another round like their last. At least one does."""
    # The last tokens of each seat that a local model plays.
    contexts = [
        {(turn.seat, turn.agent): turn.tokens for turn in episode.turns if turn.tokens}.values() for episode in episodes
    ]
    unshared = sum(len(tokens.prompt) + 3 * len(tokens.completion) for seats in contexts for tokens in seats)
    if HEADROOM * unshared <= room:
        return len(episodes)
    tree = PrefixTree()
    growth = 0
    for count, seats in enumerate(contexts):
        for tokens in seats:
            tree.extend([], tokens.prompt + tokens.completion)
            growth += 2 * len(tokens.completion)  # its next message, and the one that it will hear
        if HEADROOM * (len(tree) + growth) > room:
            return max(1, count)
    return len(episodes)
