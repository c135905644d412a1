"""The reward function that the `cpu` preset adds to the maze's own reward."""

from collections.abc import Sequence
from typing import Any

from collabenvs.maze.rules import DOWN, LEFT, RIGHT, UP, State
from collabtrain import Episode

# Turning back is the one move that both seats know to be safe. A pair that is never rewarded for it does not
# learn to fall back on it, and fails at dead ends.
FIRST_STEP = 80
_REVERSALS = {(UP, DOWN), (DOWN, UP), (LEFT, RIGHT), (RIGHT, LEFT)}


def no_pay_for_turning_back(
    completions: Sequence[object], episode: Sequence[Episode], trainer_state: Any
) -> list[float]:
    """Late in training, takes away the reward of each move on `local` that undoes the one before.

    A step closer is rewarded and a step away is free, so stepping to and fro is rewarded half the time.
    """
    return [-_reward_for_turning_back(each) if trainer_state.global_step >= FIRST_STEP else 0.0 for each in episode]


def _reward_for_turning_back(episode: Episode) -> float:
    if episode.level != "local" or not (episode.world and isinstance(episode.world.state, State)):  # in a mix
        return 0.0
    moves = zip(episode.actions, episode.actions[1:], episode.rewards[1:], strict=False)
    return sum(reward for before, move, reward in moves if (before, move) in _REVERSALS)
