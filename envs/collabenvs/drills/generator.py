"""Drawing an episode's drills. A task holds raw chances, so that α changes the difficulty and not the layout."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from collabtrain import choose

CHORE, HANDOVER, SUPPLY, USE, HARD_SYNC, SOFT_SYNC = range(6)  # kinds of drill
TRADES = 3  # the first three kinds each have a specialist
SIDE = 6  # a site is one of six colours and one of six buildings
DRILLS = 6
MAX_TRIES = 7  # on one drill: a handover's start, and its longest window


class Task(NamedTuple):
    kinds: Array  # int (DRILLS,)
    sites: Array  # int (DRILLS, 2): colour, building
    site_knowers: Array  # int (DRILLS, 2): the one seat that is told each
    specialists: Array  # int (TRADES,)
    specialist_knowers: Array  # int (TRADES,)
    recipient: Array  # the seat that needs the supplied tool; never its specialist
    demands: Array  # float (DRILLS,): below α, a sync needs everyone; it also places a window within its range
    luck: Array  # float (DRILLS, MAX_TRIES): below α, a try that is not sure fails


def draw_drills(key: Array, agents: int) -> Task:
    """A supply opens the episode and its use closes it. Between them come a chore, a sync, a handover and one more."""
    keys = iter(jax.random.split(key, 11))

    def pick(count: int, *shape: int) -> Array:
        return choose(next(keys), count, shape)

    def other_than(seats: Array) -> Array:
        return (seats + 1 + pick(agents - 1, *seats.shape)) % agents

    extra = jnp.array([HANDOVER, HARD_SYNC, SOFT_SYNC])[pick(3)]
    middle = jnp.array([CHORE, HANDOVER, HARD_SYNC + pick(2), extra])
    middle = middle[jnp.argsort(jax.random.uniform(next(keys), middle.shape))]
    kinds = jnp.concatenate([jnp.array([SUPPLY]), middle, jnp.array([USE])])
    colour_knowers = pick(agents, DRILLS)
    building_knowers = jnp.where(kinds == CHORE, colour_knowers, other_than(colour_knowers))
    specialists = pick(agents, TRADES)
    return Task(
        kinds,
        pick(SIDE, DRILLS, 2),
        jnp.stack([colour_knowers, building_knowers], 1),
        specialists,
        pick(agents, TRADES),
        other_than(specialists[SUPPLY]),
        jax.random.uniform(next(keys), (DRILLS,)),
        jax.random.uniform(next(keys), (DRILLS, MAX_TRIES)),
    )
