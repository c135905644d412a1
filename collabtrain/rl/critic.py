"""PPO's credit: a critic of the true state and the dialogue, and GAE over each seat's messages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from collabtrain import processes
from collabtrain.episode import Episode
from collabtrain.errors import Diverged
from collabtrain.games.game import Game
from collabtrain.games.reading.counts import hashed_words
from collabtrain.games.tasks import draw_tasks
from collabtrain.rl.types import TIE, Group, ScoredTurns, Start
from collabtrain.rollout import begin, dialogue_of

WIDTH = 128


class Trajectory(NamedTuple):
    """One seat's messages in one episode."""

    key: str  # orders them alike on any number of processes
    features: np.ndarray  # (messages, features)
    rewards: list[float]  # earned from each message up to the seat's next


class Critic:
    """A small network with its own optimiser. Only the first process runs it, on everyone's play."""

    def __init__(self, game: Game, seed: int, gamma: float, lam: float, learning_rate: float, steps: int) -> None:
        self.gamma = gamma
        self.lam = lam
        self.steps = steps
        self.measures: dict[str, list[float]] = {}
        (start,) = begin(game, draw_tasks(game.env, "train", seed, 1))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.network = torch.nn.Sequential(
                torch.nn.Linear(len(features(game, start, 0)), WIDTH),
                torch.nn.ReLU(),
                torch.nn.Linear(WIDTH, WIDTH),
                torch.nn.ReLU(),
                torch.nn.Linear(WIDTH, 1),
                torch.nn.Flatten(0),
            )
        self.optimizer = torch.optim.AdamW(self.network.parameters(), learning_rate)

    def advantages(self, game: Game, groups: Sequence[Group]) -> list[list[list[float]]]:
        """An advantage for each message. It learns too. All processes call this."""
        by_group = [[trajectory(game, group.start, sample) for sample in group.samples] for group in groups]
        shares = processes.from_all([played for group in by_group for played in group])
        everyone = sorted((played for share in shares for played in share), key=lambda played: played.key)
        if not everyone:
            return []
        advantages, self.measures = processes.on_first(self._learn, everyone)
        return [[advantages[played.key] for played in group] for group in by_group]

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])

    def _learn(self, trajectories: Sequence[Trajectory]) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
        inputs = torch.from_numpy(np.concatenate([played.features for played in trajectories]))
        ends = np.cumsum([len(played.rewards) for played in trajectories])[:-1]
        values = self.network(inputs).detach().numpy()  # before it has seen this play, so the baseline is unbiased
        advantages = np.concatenate(
            [
                gae(played.rewards, part.tolist(), self.gamma, self.lam)
                for played, part in zip(trajectories, np.split(values, ends), strict=True)
            ]
        )
        returns = torch.tensor(advantages + values, dtype=torch.float32)
        for _ in range(self.steps):
            self._fit(inputs, returns)

        measures = {"critic/value_loss": [float(np.mean(advantages**2))]}
        if (spread := float(returns.var(correction=0))) > TIE:
            measures["critic/explained_variance"] = [1 - float(advantages.var()) / spread]
        whitened = np.split((advantages - advantages.mean()) / (advantages.std() + 1e-4), ends)
        return {played.key: part.tolist() for played, part in zip(trajectories, whitened, strict=True)}, measures

    def _fit(self, inputs: torch.Tensor, returns: torch.Tensor) -> None:
        diverged = Diverged("loss of the critic", "--critic_learning_rate")
        self.optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(self.network(inputs), returns)
        if not loss.isfinite():
            raise diverged
        loss.backward()
        try:
            self.optimizer.step()
        except RuntimeError as error:  # a step size past the range of float32
            raise diverged from error


def trajectory(game: Game, start: Start, sample: ScoredTurns) -> Trajectory:
    """Rewards from before a seat's first message are not its own."""
    moments = [sample.episode.at(turn) for turn in sample.turns]
    # A whole episode's reward is the growth of its score. In a window, it is each decision's own.
    if start.decisions is None:
        so_far = [moment.world.scores[game.metric] if moment.world else 0.0 for moment in moments]
    else:
        so_far = [start.earned(game, moment) for moment in moments]
    return Trajectory(
        f"{sample.episode.id}/{sample.seat}",
        np.stack([features(game, moment, sample.seat) for moment in moments]),
        np.diff([*so_far, sample.reward]).tolist(),
    )


def gae(rewards: Sequence[float], values: Sequence[float], gamma: float, lam: float) -> list[float]:
    """Generalised advantages of one seat's messages. The last is final: a score stands however its episode ended."""
    advantages = []
    advantage = next_value = 0.0
    for reward, value in zip(reversed(rewards), reversed(values), strict=True):
        advantage = reward + gamma * next_value - value + gamma * lam * advantage
        advantages.append(advantage)
        next_value = value
    return advantages[::-1]


def features(game: Game, moment: Episode, seat: int) -> np.ndarray:
    """The state, who is to speak, the last message, and all that was said before it."""
    assert moment.world is not None
    game = game.alone(moment.twin)
    dialogue = dialogue_of(game, moment)
    speaker = np.eye(game.env.seats + 1)[-1 if game.twin else seat]
    said = [hashed_words(" ".join(message.text for message in part)) for part in (dialogue[-1:], dialogue[:-1])]
    raw = np.concatenate([game.features(moment.world.state, dialogue), speaker, [len(dialogue)], *said])
    return (np.sign(raw) * np.log1p(np.abs(raw))).astype(np.float32)  # any game's numbers end up near 1
