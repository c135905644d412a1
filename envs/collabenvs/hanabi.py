"""`textarena:Hanabi-v0`, which TextArena 0.7 has but does not register."""

from dataclasses import dataclass
from typing import Any

from collabtrain.games.textarena_game import TextArenaGame


@dataclass(frozen=True)
class Hanabi(TextArenaGame):
    """Its rewards call every game short of 25 a draw, so the score is read from the table."""

    metric = "fireworks"
    score_range = (0.0, 25.0)

    def make_env(self) -> Any:
        from textarena.envs.Hanabi.env import HanabiEnv

        return HanabiEnv()

    def score(self, state: Any) -> float:
        return sum(state.env.state.game_state["fireworks"].values())
