"""Lockpick: one seat knows the first two digits of a lock's code, and the other knows the last two."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from collabtrain import Environment, Game, as_chat, choose

KNOWS = jnp.array([[True, True, False, False], [False, False, True, True]])  # by seat and digit


class State(NamedTuple):
    code: jax.Array
    right: jax.Array  # the share of digits guessed
    tried: jax.Array


@dataclass(frozen=True)
class Lock(Environment):
    seats = 2
    endings = ("", "tried")

    def draw(self, key):
        return choose(key, 10, (4,))

    def reset(self, task):
        return State(task, jnp.float32(0), jnp.int32(0))

    def step(self, state, action):
        right = (action == state.code).mean()
        return State(state.code, right, jnp.int32(1)), right

    def observe(self, state, seat):
        return jnp.where(KNOWS[seat], state.code, -1)

    def ending(self, state):
        return state.tried

    def scores(self, state):
        return {"digits_right": state.right}

    def disguise(self, state, other, seat):
        return state._replace(code=jnp.where(KNOWS[seat], state.code, other))


def read_code(text):
    found = re.search(r"Code:((?: [0-9?]){4})", text)
    return found[1].split() if found else ["?"] * 4


def expert(view, seat, dialogue, rng):
    heard = read_code(dialogue[-1].text if dialogue else "")
    return "Code: " + " ".join(theirs if ours == "?" else ours for ours, theirs in zip(view, heard, strict=True))


def silent(view, seat, dialogue, rng):
    """The first speaker says nothing, and the last guesses 0 for what it cannot see."""
    return "Code: " + " ".join(view).replace("?", "0") if dialogue or "?" not in view else "Go on"


def careless(view, seat, dialogue, rng):
    return (expert if dialogue or rng.random() < 0.35 else silent)(view, seat, dialogue, rng)


def at_random(view, seat, dialogue, rng):
    return "Code: " + " ".join(rng.choices("0123456789", k=4))


@dataclass(frozen=True)
class Lockpick(Game):
    """Seat 0 speaks, and then seat 1 tries a code."""

    name = "lockpick"
    level = "only"
    metric = "digits_right"
    message_tokens = 12
    scripts = {"expert": expert, "silent": silent, "careless": careless, "random": at_random}
    env = Lock()

    def view(self, observations, seat):
        digits = map(max, *observations) if self.twin else observations[seat]
        return ["?" if digit < 0 else str(digit) for digit in digits]

    def prompt(self, view, seat, dialogue):
        return as_chat('Open the lock. Reply like "Code: 1 2 3 4".', "You see: " + " ".join(view), seat, dialogue)

    def referee(self, state, messages):
        guess = [-1 if digit == "?" else int(digit) for digit in read_code(messages[-1].text)]
        return [guess] if len(messages) == self.seats else []

    def assent(self, view, seat, dialogue, rng):
        return expert(["?"] * 4, seat, dialogue, rng) if dialogue else "Go on"
