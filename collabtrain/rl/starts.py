"""Where training play begins. Most starts are ones that need talk, since the rest teach nothing about it."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from collabtrain import processes
from collabtrain.episode import Episode
from collabtrain.games.game import Game
from collabtrain.games.tasks import derive_seed, draw_tasks
from collabtrain.players import Player, Scripted
from collabtrain.rl.types import Start
from collabtrain.rollout import begin, replay, rollout

MAX_DRAWS = 6  # then easy starts fill the gap, so that a game with few hard ones still trains
POLICY = "self"  # the lead-in that needs no script


class Starts(Protocol):
    """Chooses the tasks and states that a step plays. Pass one as `CollabTrainer(..., starts=...)`.

    If it has a method `hear(game, groups)`, that gets the `Group`s of all processes after each draw has been played.
    It may return a number of further starts to draw in the same step. With `state_dict()` and
    `load_state_dict(state)`, what it has learnt is kept in checkpoints.

    Example:
        ```python
        from collabtrain import RandomStarts


        class LateStarts:
            def draw(self, game, count, seed, policy):
                drawn = RandomStarts(lead_in="expert").draw(game, 4 * count, seed, policy)
                return sorted(drawn, key=lambda start: len(start.episode.turns))[-count:]
        ```
    """

    def draw(self, game: Game, count: int, seed: int, policy: Player) -> Sequence[Start]:
        """Every process makes the same call, and must get the same starts.

        Args:
            game: The game, or its solo twin.
            count: How many starts are wanted.
            seed: For all randomness, so that a resumed run plays what an unbroken one would.
            policy: The model as it is now.

        Returns:
            `count` starts on training tasks.
        """


@dataclass(frozen=True)
class RandomStarts:
    """The `Starts` that the flags of the same names choose: training tasks, or decisions within them.

    Example:
        ```python
        from collabtrain import RandomStarts, load_game

        starts = RandomStarts(hard_share=0.5, lead_in="expert").draw(load_game("maze"), 4, seed=0)
        ```
    """

    hard_share: float = 0.0
    """The share of hard starts: tasks where `silent` scores less than `expert`, or windows where `careless` does.
    A game that lacks those scripts has its starts drawn evenly."""
    lead_in: str | None = None
    """A script, or "self" for the policy, that plays up to a random decision."""
    window: int = 1
    """With a lead-in, how many decisions are played from there."""
    even_situations: bool = False
    """With a lead-in, draw the game's kinds of decision evenly."""
    hard_skip: int = 0
    """The `skip` of hard starts. They are chosen by what the opener cannot see, so they can teach it to fear that."""

    def draw(self, game: Game, count: int, seed: int, policy: Player | None = None) -> list[Start]:
        """`count` starts, as `Starts.draw` describes. Only the lead-in "self" needs the policy."""
        hard_count = 0 if game.twin or self.missing_scripts(game) else round(count * self.hard_share)
        hard: list[Start] = []
        rest: list[Start] = []
        for draw in range(MAX_DRAWS):
            candidates = self._candidates(game, count, derive_seed(seed, draw), policy)
            unsorted = max(0, count - hard_count - len(rest))  # these are taken as they come, hard or not
            rest += candidates[:unsorted]
            candidates = candidates[unsorted:]
            if len(hard) < hard_count:
                flags = self._are_hard(game, candidates, derive_seed(seed, draw, "hard"))
                hard += [start for start, flag in zip(candidates, flags, strict=True) if flag]
                rest += [start for start, flag in zip(candidates, flags, strict=True) if not flag]
            if len(hard) >= hard_count:
                break
        starts = ([replace(start, skip=self.hard_skip) for start in hard[:hard_count]] + rest)[:count]
        random.Random(seed).shuffle(starts)
        return starts

    def missing_scripts(self, game: Game | type[Game]) -> list[str]:
        """Those that the game would need for its hard starts to be found."""
        return [script for script in ("expert", self._weak_script) if script not in game.scripts]

    @property
    def _weak_script(self) -> str:
        return "careless" if self.lead_in else "silent"

    def _candidates(self, game: Game, count: int, seed: int, policy: Player | None) -> list[Start]:
        starts = [Start(episode) for episode in begin(game, draw_tasks(game.env, "train", seed, count))]
        if self.lead_in is None:
            return starts
        if self.lead_in == POLICY:
            assert policy is not None, "this lead-in needs the policy"
            played = _play_policy(game, starts, policy, seed)
        else:
            played = play_script(game, starts, self.lead_in, seed)
        decisions = [
            Start(episode.at(index), episode.turns[index].decision + self.window if episode.turns else self.window)
            for episode in played
            for index in _first_turns(episode)
        ]
        if self.even_situations:
            return _rare_kinds_first(game, decisions, random.Random(seed))
        random.Random(seed).shuffle(decisions)
        return decisions

    def _are_hard(self, game: Game, starts: Sequence[Start], seed: int) -> list[bool]:
        weak_play = play_script(game, starts, self._weak_script, seed)
        expert_play = play_script(game, starts, "expert", seed)
        return [
            start.earned(game, weak) < start.earned(game, expert)
            for start, weak, expert in zip(starts, weak_play, expert_play, strict=True)
        ]


def play_script(game: Game, starts: Sequence[Start], script: str, seed: int) -> list[Episode]:
    players = [Scripted(script)] * game.seats
    return rollout(game, [start.match(players, derive_seed(seed, index)) for index, start in enumerate(starts)])


def _play_policy(game: Game, starts: Sequence[Start], policy: Player, seed: int) -> list[Episode]:
    """The processes share the play, so that all get the same episodes however their hardware rounds."""
    numbers = processes.own_share(range(len(starts)))
    played = rollout(game, [starts[index].match([policy] * game.seats, derive_seed(seed, index)) for index in numbers])
    # An episode's chain of earlier moments is too deep to pickle, so the turns are sent and replayed.
    shares = processes.from_all({index: episode.stored() for index, episode in zip(numbers, played, strict=True)})
    if len(shares) == 1:
        return played
    everyone = {index: episode for share in shares for index, episode in share.items()}
    return replay(game, [everyone[index] for index in sorted(everyone)])


def _first_turns(episode: Episode) -> list[int]:
    """Of each decision."""
    turns = episode.turns
    return [0, *(index for index in range(1, len(turns)) if turns[index].decision > turns[index - 1].decision)]


def _rare_kinds_first(game: Game, starts: Sequence[Start], rng: random.Random) -> list[Start]:
    """A shuffle whose front holds about as many of each situation, until the rare ones run out."""
    kinds = [start.situation(game) for start in starts]
    counts = Counter(kinds)
    places = [rng.random() * counts[kind] for kind in kinds]
    return [starts[index] for index in sorted(range(len(starts)), key=places.__getitem__)]
