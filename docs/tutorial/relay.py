"""Relay: a PettingZoo environment, and the few lines that make it a game."""

import random
import string

from gymnasium.spaces import Text
from pettingzoo import AECEnv

from collabtrain import PettingZooGame

SPACE = Text(200, min_length=0, charset=string.printable)


class Observation(str):
    """A plain `str` plays too, but PettingZoo's API test wants a dtype."""

    dtype = SPACE.dtype


class RelayEnv(AECEnv):
    """Agent 0 reads a code and writes to agent 1, who must say it at the door."""

    metadata = {"name": "relay_v0"}
    possible_agents = ["agent_0", "agent_1"]

    def observation_space(self, agent):
        return SPACE

    def action_space(self, agent):
        return SPACE

    def reset(self, seed=None, options=None):
        self.code, self.note = str(random.Random(seed).randrange(1000, 10000)), ""
        self.agents = list(self.possible_agents)
        self.agent_selection = "agent_0"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        at_door = f"You are at the door. Note: {self.note[:150]}"
        return Observation(f"The code is {self.code}." if agent == "agent_0" else at_door)

    def step(self, action):
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
        elif self.agent_selection == "agent_0":
            self.note, self.agent_selection = action, "agent_1"
        else:
            self.rewards = dict.fromkeys(self.agents, float(self.code in action))
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()


class Relay(PettingZooGame):
    name = "relay"
    wording = {"rules": "The door opens when the one who stands at it says the code."}

    def make_env(self):
        return RelayEnv()
