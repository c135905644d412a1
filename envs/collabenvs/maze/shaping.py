"""A reward for training on the `local` level. No score includes it."""

from collabenvs.maze.rules import DOWN, LEFT, RIGHT, UP
from collabtrain import Episode

STEP_BACK = -0.25  # below any open way, and above stopping, so that a dead end is still left
_REVERSALS = {(UP, DOWN), (DOWN, UP), (LEFT, RIGHT), (RIGHT, LEFT)}


def turning_back(episode: Episode) -> float:
    """What to add to the game's rewards, so that each step back onto the cell just left earns `STEP_BACK`.

    That cell is safe and often closer to the goal, so a pair that is paid for single steps learns to pace to and fro.
    """
    if episode.game != "maze":  # a mix shares its reward functions
        return 0.0
    steps = zip(episode.actions, episode.actions[1:], episode.rewards[1:], strict=False)
    return sum(STEP_BACK - reward for before, move, reward in steps if (before, move) in _REVERSALS)
