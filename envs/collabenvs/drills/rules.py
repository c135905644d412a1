"""The drills' rules, in pure JAX."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from collabenvs.drills import generator
from collabenvs.drills.generator import CHORE, DRILLS, HANDOVER, HARD_SYNC, SIDE, SOFT_SYNC, SUPPLY, TRADES, USE, Task
from collabtrain import Environment

WAIT = SIDE * SIDE  # any lower action works at the site `colour * SIDE + building`
UNKNOWN = -1
TICKS = 4  # of ALEM's steps in one of ours, since nobody has to walk


class State(NamedTuple):
    task: Task
    drill: Array  # the one in hand; DRILLS when all are over
    tries: Array  # steps spent on it
    starters: Array  # bool (agents,): who began this handover
    done: Array  # bool (DRILLS,): by any means
    together: Array  # bool (DRILLS,): with the coordination that it asks for
    last_actions: Array


class Observation(NamedTuple):
    kind: Array
    site: Array  # int (2,): UNKNOWN for a part that this seat is not told
    specialist: Array  # or UNKNOWN
    recipient: Array
    needed: Array  # hands, for a sync
    tries: Array
    steps_left: Array  # to finish a handover that has been started
    starters: Array


@dataclass(frozen=True)
class Rules(Environment):
    """All agents act at once on one drill after another.

    Observation: the drill in hand, with those parts of its site and specialist that the seat is told.
    Action: a site or `WAIT` for each agent.
    Reward: 1 for a step that does what the drill asks, and 0.5 for a soft sync that succeeds short-handed.
    Ending: after the last drill, which is skipped if its tool was never supplied.
    Scores: `base`, the share of chores and soft syncs done by any means; `coordination`, the share of syncs, handovers
    and supplies done together; and `success`, for all of both.
    """

    endings = ("", "finished")

    agents: int
    alpha: float

    @property
    def seats(self) -> int:  # type: ignore[override]
        return self.agents

    @property
    def window_range(self) -> tuple[int, int]:
        """In ALEM's steps, by its formula."""
        return max(3, math.ceil(12 * (1 - self.alpha))), max(6, math.ceil(24 * (1 - self.alpha)))

    def draw(self, key: Array) -> Task:
        return generator.draw_drills(key, self.agents)

    def reset(self, task: Task) -> State:
        nobody, nothing = jnp.zeros(self.agents, bool), jnp.zeros(DRILLS, bool)
        return State(task, jnp.int32(0), jnp.int32(0), nobody, nothing, nothing, jnp.full(self.agents, WAIT, jnp.int32))

    def step(self, state: State, action: Array) -> tuple[State, Array]:
        task, drill, seats = state.task, _in_hand(state), jnp.arange(self.agents)
        kind, there = task.kinds[drill], action == task.sites[drill] @ jnp.array([SIDE, 1])
        there &= state.drill < DRILLS
        lucky = task.luck[drill, state.tries] >= self.alpha
        starting = (kind == HANDOVER) & (state.tries == 0)

        hands = there & ~state.starters & ((kind != SUPPLY) | (seats != task.recipient))
        # A second pair of hands gets in the specialist's way, so the team must know who that is.
        skilled = hands.any() & (lucky | (hands == (seats == _specialist(state))).all())
        enough = there.sum() >= self._needed(state)
        together = jnp.select(
            [starting, kind >= HARD_SYNC, kind == USE], [False, enough, there[task.recipient]], skilled
        )
        done = together | ((kind == SOFT_SYNC) & there.any() & lucky)

        started = starting & there.any() & ~there.all()
        goes_on = started | ((kind == HANDOVER) & ~starting & ~done & (state.tries < self._window(state)))
        following = state.drill + 1
        following += (following == DRILLS - 1) & ~state.done[0]
        after = State(
            task,
            jnp.where(goes_on, state.drill, jnp.minimum(following, DRILLS)),
            jnp.where(goes_on, state.tries + 1, 0),
            goes_on & jnp.where(starting, there, state.starters),
            state.done.at[drill].max(done),
            state.together.at[drill].max(together),
            action,
        )
        return after, jnp.where(together | started, 1.0, 0.5 * done)

    def observe(self, state: State, seat: int) -> Observation:
        task, drill = state.task, _in_hand(state)
        kind = task.kinds[drill]
        knows_specialist = (kind < TRADES) & (task.specialist_knowers[jnp.minimum(kind, TRADES - 1)] == seat)
        return Observation(
            kind,
            jnp.where(task.site_knowers[drill] == seat, task.sites[drill], UNKNOWN),
            jnp.where(knows_specialist, _specialist(state), UNKNOWN),
            jnp.where((kind == SUPPLY) | (kind == USE), task.recipient, UNKNOWN),
            jnp.where(kind >= HARD_SYNC, self._needed(state), 0),
            state.tries,
            jnp.where(state.tries > 0, self._window(state) + 1 - state.tries, 0),
            state.starters,
        )

    def ending(self, state: State) -> Array:
        return (state.drill >= DRILLS).astype(jnp.int32)

    def scores(self, state: State) -> dict[str, Array]:
        kinds = state.task.kinds
        basic, joint = (kinds == CHORE) | (kinds == SOFT_SYNC), (kinds != CHORE) & (kinds != SUPPLY)
        return {
            "coordination": (state.together & joint).sum() / joint.sum(),
            "base": (state.done & basic).sum() / basic.sum(),
            "success": state.together.all(),
        }

    def disguise(self, state: State, other: Task, seat: int) -> State:
        task = state.task
        task = task._replace(
            sites=jnp.where(task.site_knowers == seat, task.sites, other.sites),
            specialists=jnp.where(task.specialist_knowers == seat, task.specialists, other.specialists),
            luck=other.luck,
        )
        return state._replace(task=task)

    def _needed(self, state: State) -> Array:
        return jnp.where(state.task.demands[_in_hand(state)] < self.alpha, self.agents, 2)

    def _window(self, state: State) -> Array:
        shortest, longest = self.window_range
        ticks = shortest + (state.task.demands[_in_hand(state)] * (longest - shortest + 1)).astype(jnp.int32)
        return jnp.maximum(1, ticks // TICKS)


def _in_hand(state: State) -> Array:
    return jnp.minimum(state.drill, DRILLS - 1)


def _specialist(state: State) -> Array:
    return state.task.specialists[jnp.minimum(state.task.kinds[_in_hand(state)], TRADES - 1)]
