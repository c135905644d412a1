"""Where training play begins. Most starts are ones that need talk, since the rest teach nothing about it."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from collabtrain.episode import Episode
from collabtrain.game import Game
from collabtrain.players import Player, Scripted
from collabtrain.rollout import Match, begin, rollout
from collabtrain.tasks import derive_seed, draw_tasks

MAX_DRAWS = 6  # then easy starts fill the gap, so that a game with few hard ones still trains


@dataclass(frozen=True)
class Start:
    episode: Episode
    decisions: int | None = None  # play until there are this many; None plays to the end

    def match(self, players: Sequence[Player], seed: int) -> Match:
        return Match(self.episode, players, seed, decisions=self.decisions)

    def earned(self, game: Game, played: Episode) -> float:
        """The return from here: the rewards of the decisions played, or the final score."""
        if self.decisions is None:
            return played.scores[game.metric]
        return sum(played.rewards[len(self.episode.rewards) :])


def play_script(game: Game, starts: Sequence[Start], script: str, seed: int) -> list[Episode]:
    players = [Scripted(script)] * game.seats
    return rollout(game, [start.match(players, derive_seed(seed, index)) for index, start in enumerate(starts)])


def draw_starts(
    game: Game,
    count: int,
    seed: int,
    hard_share: float = 0.0,
    lead_in: str | None = None,
    even: bool = False,
    window: int = 1,
) -> list[Start]:
    """Starts on training tasks: whole episodes, or `window` decisions that the script `lead_in` has played up to.

    A task is hard if `silent` scores less on it than `expert`. A window is hard if `careless` earns less there.
    With `even`, the game's kinds of decision are drawn evenly.
    """
    hard_count = 0 if game.twin else round(count * hard_share)
    hard: list[Start] = []
    rest: list[Start] = []
    for draw in range(MAX_DRAWS):
        candidates = _candidates(game, count, derive_seed(seed, draw), lead_in, even, window)
        unsorted = count - hard_count - len(rest)  # these are taken as they come, hard or not
        rest, candidates = rest + candidates[: max(0, unsorted)], candidates[max(0, unsorted) :]
        if len(hard) < hard_count:
            flags = _are_hard(game, candidates, "careless" if lead_in else "silent", derive_seed(seed, draw, "hard"))
            hard += [start for start, flag in zip(candidates, flags, strict=True) if flag]
            rest += [start for start, flag in zip(candidates, flags, strict=True) if not flag]
        if len(hard) >= hard_count:
            break
    starts = (hard[:hard_count] + rest)[:count]
    random.Random(seed).shuffle(starts)
    return starts


def _candidates(game: Game, count: int, seed: int, lead_in: str | None, even: bool, window: int) -> list[Start]:
    starts = [Start(episode) for episode in begin(game, draw_tasks(game.env, "train", seed, count))]
    if lead_in is None:
        return starts
    decisions = [
        Start(episode.at(index), turn.decision + window)
        for episode in play_script(game, starts, lead_in, seed)
        for index, turn in enumerate(episode.turns)
        if index == 0 or turn.decision > episode.turns[index - 1].decision
    ]
    if even:
        return _rare_kinds_first(game, decisions, random.Random(seed))
    random.Random(seed).shuffle(decisions)
    return decisions


def _rare_kinds_first(game: Game, starts: Sequence[Start], rng: random.Random) -> list[Start]:
    """A shuffle whose front holds about as many of each situation, until the rare ones run out."""
    kinds = [game.situation(start.episode.world and start.episode.world.state) for start in starts]
    counts = Counter(kinds)
    places = [rng.random() * counts[kind] for kind in kinds]
    return [starts[index] for index in sorted(range(len(starts)), key=places.__getitem__)]


def _are_hard(game: Game, starts: Sequence[Start], weak_script: str, seed: int) -> list[bool]:
    weak, strong = (play_script(game, starts, script, seed) for script in (weak_script, "expert"))
    return [start.earned(game, a) < start.earned(game, b) for start, a, b in zip(starts, weak, strong, strict=True)]
