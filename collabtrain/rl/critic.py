"""PPO's credit: a critic of the true state and the dialogue, and GAE over each seat's messages."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from collabtrain import processes
from collabtrain.episode import Episode
from collabtrain.game import Game
from collabtrain.rl.credit import TIE, Outcome, Row, gae, to_rows
from collabtrain.rollout import begin, dialogue_of
from collabtrain.tasks import draw_tasks
from collabtrain.training.config import CollabConfig

BUCKETS = 128  # for hashed words and word pairs
WIDTH = 128


class Trajectory(NamedTuple):
    """One seat's messages in one episode."""

    key: str  # orders them alike on any number of processes
    features: np.ndarray  # (messages, features)
    rewards: list[float]  # earned from each message up to the seat's next


class Critic:
    """A small network with its own optimiser. Only the first process runs it, on everyone's play."""

    def __init__(self, game: Game, args: CollabConfig, file: str) -> None:
        self.game, self.args, self.file = game, args, file
        (start,) = begin(game, draw_tasks(game.env, "train", args.seed, 1))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(args.seed)
            self.network = torch.nn.Sequential(
                torch.nn.Linear(len(features(game, start, 0)), WIDTH),
                torch.nn.ReLU(),
                torch.nn.Linear(WIDTH, WIDTH),
                torch.nn.ReLU(),
                torch.nn.Linear(WIDTH, 1),
                torch.nn.Flatten(0),
            )
        self.optimizer = torch.optim.AdamW(self.network.parameters(), args.critic_learning_rate)

    def rows(self, outcomes: Sequence[Outcome]) -> tuple[list[Row], dict[str, float]]:
        """Rows with an advantage for each message, and what to log. It learns too. All processes call this."""
        own = [self._trajectory(outcome) for outcome in outcomes]
        everyone = sorted((each for share in processes.from_all(own) for each in share), key=lambda each: each.key)
        if not everyone:
            return [], {}
        advantages, logs = processes.on_first(self._learn, everyone)
        rows = []
        for outcome, trajectory in zip(outcomes, own, strict=True):
            sampled = [tokens for turn in outcome.turns if (tokens := outcome.episode.turns[turn].tokens)]
            rows += to_rows(zip(sampled, advantages[trajectory.key], strict=True), seat=outcome.seat)
        return rows, logs

    def save(self, folder: Path) -> None:
        torch.save({"network": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}, folder / self.file)

    def load(self, folder: Path) -> None:
        saved = torch.load(folder / self.file, weights_only=True)
        self.network.load_state_dict(saved["network"])
        self.optimizer.load_state_dict(saved["optimizer"])

    def _trajectory(self, outcome: Outcome) -> Trajectory:
        moments = [outcome.episode.at(turn) for turn in outcome.turns]
        # A whole episode pays its score as it grows. In a window, a decision pays when it is made.
        if self.args.lead_in:
            so_far = [sum(each.rewards[len(moments[0].rewards) :], 0.0) for each in moments]
        else:
            so_far = [each.world.scores[self.game.metric] if each.world else 0.0 for each in moments]
        return Trajectory(
            f"{outcome.episode.id}/{outcome.seat}",
            np.stack([features(self.game, moment, outcome.seat) for moment in moments]),
            np.diff([*so_far, outcome.reward]).tolist(),
        )

    def _learn(self, trajectories: Sequence[Trajectory]) -> tuple[dict[str, list[float]], dict[str, float]]:
        inputs = torch.from_numpy(np.concatenate([each.features for each in trajectories]))
        ends = np.cumsum([len(each.rewards) for each in trajectories])[:-1]
        values = self.network(inputs).detach().numpy()  # before it has seen this play, so the baseline is unbiased
        advantages = np.concatenate(
            [
                gae(each.rewards, own.tolist(), self.args.gamma, self.args.lam)
                for each, own in zip(trajectories, np.split(values, ends), strict=True)
            ]
        )
        returns = torch.tensor(advantages + values, dtype=torch.float32)
        for _ in range(self.args.critic_steps):
            self.optimizer.zero_grad()
            torch.nn.functional.mse_loss(self.network(inputs), returns).backward()
            self.optimizer.step()

        logs = {"critic/value_loss": float(np.mean(advantages**2))}
        if (spread := float(returns.var(correction=0))) > TIE:
            logs["critic/explained_variance"] = 1 - float(advantages.var()) / spread
        whitened = (advantages - advantages.mean()) / (advantages.std() + 1e-4)
        return {each.key: own.tolist() for each, own in zip(trajectories, np.split(whitened, ends), strict=True)}, logs


def features(game: Game, moment: Episode, seat: int) -> np.ndarray:
    """The state, who is to speak, the last message, and all that was said before it."""
    assert moment.world is not None
    game, dialogue = game.alone(moment.twin), dialogue_of(game, moment)
    speaker = np.eye(game.env.seats + 1)[-1 if game.twin else seat]
    said = [_hashed(" ".join(each.text for each in part)) for part in (dialogue[-1:], dialogue[:-1])]
    raw = np.concatenate([game.features(moment.world.state, dialogue), speaker, [len(dialogue)], *said])
    return (np.sign(raw) * np.log1p(np.abs(raw))).astype(np.float32)  # any game's numbers end up near 1


def _hashed(text: str) -> np.ndarray:
    words = re.findall(r"\w+|\S", text.casefold())
    grams = words + [f"{first} {second}" for first, second in zip(words, words[1:], strict=False)]
    return np.bincount([zlib.crc32(gram.encode(errors="replace")) % BUCKETS for gram in grams], minlength=BUCKETS)
