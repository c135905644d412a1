"""An episode with its players, as the rollout loop takes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from collabtrain.episode import Episode
from collabtrain.players import Player

Control = Callable[[str, int], str | None]  # from a program's agent and the count of its replies so far, to its next


@dataclass(frozen=True)
class Match:
    """What to play: from which moment, with whom, and how far."""

    start: Episode
    players: Sequence[Player]  # by seat; a graded game's grader comes last
    seed: int
    turns: int | None = None  # stop when the episode has this many turns
    decisions: int | None = None  # or this many decisions
    referee: Player | None = None  # restates the messages that the rules cannot read
    scores_overflow: bool = True  # if not, a prompt that the team's own talk did not make too long loses the episode
    control: Control | None = None  # where it gives a text, no player is asked

    def speakers(self, episode: Episode) -> tuple[int, ...]:
        if episode.ending or (self.decisions is not None and len(episode.rewards) >= self.decisions):
            return ()
        return episode.waiting if self.turns is None else episode.waiting[: max(0, self.turns - len(episode.turns))]
