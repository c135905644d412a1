"""What test_processes.py runs, once alone and once in two processes."""

import os
import sys
from pathlib import Path

import pytest
import torch

from collabtrain import CollabTrainer, GapCallback, evaluate, load_game, processes, run
from collabtrain.rl import explore
from collabtrain.rl.types import Row
from tests import tiny
from tests.toy import Chorus
from tests.training.vllm_server import Server

SGD = {"optim": "sgd", "max_grad_norm": 0, "learning_rate": 0.5, "tokens_per_batch": 60}


class Uneven(CollabTrainer):
    """The second process gets one row in the first step, and none in the second."""

    def collect(self, number):
        rows = [
            Row(list(range(n, 2 * n + 12)), [False] + [True] * (n + 11), [0.0] * (n + 12), [0.0] + [n - 4.5] * (n + 11))
            for n in range(9 - number)
        ]
        return rows if processes.process_count() == 1 else rows[:8] if processes.is_first() else rows[8:]


def counting(started, rollout):
    """Notes how many episodes each call begins."""

    def counted(game, matches):
        if not any(match.start.turns for match in matches):
            started.append(len(matches))
        return rollout(game, matches)

    return counted


class Interrupted(CollabTrainer):
    def collect(self, number):
        if number == 1:
            raise KeyboardInterrupt
        return super().collect(number)


def ppo(folder, kind=CollabTrainer, resume=None):
    settings = {"algo": "ppo", "num_iterations": 2, "save_steps": 2, "roles": ["a", "b", "b", "a"], "beta": 0.1}
    trainer = tiny.trainer(Chorus(), folder, kind=kind, max_steps=4, tasks_per_step=3, **settings, **SGD)
    trainer.train(resume)
    return tiny.weights(trainer.model), next(iter(trainer.steps.values())).credit.network.state_dict()


class RunningBaseline:
    """Each process learns another."""

    baseline = 0.0

    def advantages(self, game, groups):
        found = [[sample.reward - self.baseline for sample in group.samples] for group in groups]
        self.baseline += sum(sum(group.rewards) for group in groups) / 100
        return found

    def state_dict(self):
        return {"baseline": self.baseline}

    def load_state_dict(self, state):
        self.baseline = state["baseline"]


def with_parts(folder, kind=CollabTrainer, resume=None):
    settings = {"lead_in": "self", "refill_rounds": 1, "num_generations": 2, "save_steps": 1, **SGD}
    trainer = tiny.trainer(Chorus(), folder, kind=kind, parts={"credit": RunningBaseline()}, max_steps=2, **settings)
    trainer.train(resume)
    return tiny.weights(trainer.model)


def work(folder, patch):
    whole = ppo(folder / "ppo")
    with pytest.raises(KeyboardInterrupt):
        ppo(folder / "ppo broken", Interrupted)
    resumed = ppo(folder / "ppo broken", resume=True)

    parts = with_parts(folder / "parts")
    with pytest.raises(KeyboardInterrupt):
        with_parts(folder / "parts broken", Interrupted)
    parts_resumed = with_parts(folder / "parts broken", resume=True)

    listened = tiny.trainer(load_game("ask"), folder / "listened", credit="listener", tasks_per_step=3, **SGD)
    listened.train()

    settings = {"credit": "twin", "twin_steps": 2, "warm_start_batch_size": 3, "validation_episodes": 3, **SGD}
    twinned = tiny.trainer(load_game("ask"), folder / "twinned", tasks_per_step=3, solo_share=0.3, **settings)
    twinned.train()

    uneven = tiny.trainer(Chorus(), folder / "uneven", kind=Uneven, max_steps=2, **SGD)
    uneven.train()

    started, rollout = [], explore.rollout
    patch.setattr(explore, "rollout", counting(started, rollout))
    played = tiny.trainer(Chorus(), folder / "played", max_steps=2, tasks_per_step=3, test_episodes=5, **SGD)
    played.add_callback(GapCallback(played, Chorus(), episodes=3))
    summary = run(played)
    played.roles.load(folder / "played" / "checkpoint-2")  # the run ends with its best step, which may be 0
    episodes = [sum(each) for each in zip(*processes.from_all(started), strict=True)]

    warmed = tiny.trainer(Chorus(), folder / "warmed", warm_start_steps=2, credit="message", tasks_per_step=1, **SGD)
    warmed.train()

    # Both use the first process's server. With one task, the second has nothing to ask it.
    server = Server()
    url = processes.from_all(server.url)[0]
    served = []
    for tasks in (2, 1):
        settings = {"rollout_server": url, "tasks_per_step": tasks, "max_steps": 2}
        trainer = tiny.trainer(Chorus(), folder / f"served-{tasks}", **settings, **SGD)
        trainer.train()
        served.append(tiny.weights(trainer.model))

    results = evaluate(load_game("maze"), "scripted:careless", episodes=9, batch_size=2, output_dir=folder / "eval")
    return {
        "uneven": tiny.weights(uneven.model),
        "played": tiny.weights(played.model),
        "warmed": processes.from_all(tiny.weights(warmed.model)),
        "listened": tiny.weights(listened.model),
        "twinned": torch.cat([weight.flatten() for weight in twinned.roles.weights().values()]),  # not the twin
        "parts": (parts, parts_resumed),
        "ppo": whole,
        "ppo resumed": resumed,
        "episodes": episodes,
        "served": served[0],
        "served to one": served[1],
        "scores": [results["scores"], summary["stages"]["final"]["scores"]],
    }


if __name__ == "__main__":
    processes.prepare_process()
    outcome = work(Path(sys.argv[1]), pytest.MonkeyPatch())
    if os.environ["RANK"] == "0":
        torch.save(outcome, Path(sys.argv[1], "outcome.pt"))
