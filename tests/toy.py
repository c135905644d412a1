"""A game that even a random model scores in, and stand-ins for models and people."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from collabtrain import Environment, Game, as_chat
from collabtrain.episode import Turn
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Player, Scripted
from collabtrain.rl.types import Play
from collabtrain.rl.values import Outcome
from collabtrain.rollout import Match, begin, rollout


class State(NamedTuple):
    secrets: jax.Array
    points: jax.Array
    rounds: jax.Array


@dataclass(frozen=True)
class Tally(Environment):
    seats = 4
    endings = ("", "done")

    def draw(self, key):
        return {"secrets": jax.random.randint(key, (4,), 0, 100)}

    def reset(self, task):
        return State(task["secrets"], jnp.float32(0), jnp.int32(0))

    def step(self, state, action):
        return State(state.secrets, state.points + action.mean(), state.rounds + 1), action.mean()

    def observe(self, state, seat):
        return state.secrets[seat]

    def ending(self, state):
        return (state.rounds >= 2).astype(jnp.int32)

    def scores(self, state):
        return {"points": state.points / 2}

    def disguise(self, state, other, seat):
        return state._replace(secrets=other["secrets"].at[seat].set(state.secrets[seat]))


@dataclass(frozen=True)
class Chorus(Game):
    """Four seats speak at once, twice. Each scores if its message has an "e" in it."""

    name = "tests.toy:Chorus"
    level = "only"
    metric = "points"
    interim_rewards = True
    message_tokens = 3
    scripts = {
        "expert": lambda view, seat, dialogue, rng: "e",
        "silent": lambda view, seat, dialogue, rng: "e" if seat < 3 else "x",
        "careless": lambda view, seat, dialogue, rng: rng.choice("ex"),
        "random": lambda view, seat, dialogue, rng: rng.choice("exyz"),
    }

    @property
    def env(self):
        return Tally()

    def speakers(self, state, dialogue):
        return range(self.seats)

    def view(self, observations, seat):
        return [int(each) for each in observations] if self.twin else int(observations[seat])

    def prompt(self, view, seat, dialogue):
        return as_chat("Sing.", f"{seat} {view}", seat, dialogue)

    def referee(self, state, messages):
        return [[int("e" in message.text) for message in messages] * (4 // self.seats)]

    def assent(self, view, seat, dialogue, rng):
        return "x"


class Says(Player):
    """Answers with `answer(request)`, and keeps the requests."""

    name = "says"

    def __init__(self, answer):
        self.answer, self.requests = answer, []

    def reply(self, requests):
        self.requests += requests
        return [Turn(reply) if isinstance(reply := self.answer(each), str) else reply for each in requests]


class Dictation:
    """A sampler that writes the given ids, one list a call, as far as the continuation lets it."""

    def __init__(self, *replies):
        self.replies, self.prompts = list(replies), []

    def sample(self, continuations):
        for each in continuations:
            self.prompts.append(each.prompt)
            for token in self.replies[(len(self.prompts) - 1) % len(self.replies)][: each.budget]:
                each.ids.append(token)
                each.logprobs.append(-1.0)
                if each.finished(each.ids):
                    break


def play(game, players, count=1, split="train", **limits):
    players = [Scripted(each) if isinstance(each, str) else each for each in players]
    starts = begin(game, draw_tasks(game.env, split, 0, count))
    return rollout(game, [Match(start, players, seed, **limits) for seed, start in enumerate(starts)])


def mean_score(episodes, metric="weighted_outcome"):
    return sum(episode.scores[metric] for episode in episodes) / len(episodes)


def explored(explore, game, specs, size):
    """Groups whose rewards are the game's, and their episodes."""
    play = Play()
    groups = explore.sample(game, specs, size, play)
    for group, values in zip(groups, Outcome().values(game, groups), strict=True):
        samples = [replace(sample, reward=value) for sample, value in zip(group.samples, values, strict=True)]
        play.groups.append(replace(group, samples=samples))
    return play
