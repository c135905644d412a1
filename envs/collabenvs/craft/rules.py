"""CRAFT's rules, in pure JAX."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from collabenvs.craft.board import ACCEPTED, CELLS, WALLS, Blocks, Move, apply, empty, wall_views
from collabenvs.craft.generator import draw_structure
from collabenvs.craft.metrics import COMPLETE, reference_metrics, right_slots
from collabenvs.craft.oracle import attempted, classify, oracle, same_slot, shortlist
from collabtrain import Environment, choose

BUILDER, DIRECTORS = 0, (1, 2, 3)  # seats; director N has seat N
ARCHETYPES = ("assertive", "cautious", "observant", "skeptical", "synthesizer")
WRONG_SLOT = 0.5  # the penalty for a slot filled wrongly; one filled rightly is rewarded with 1


class Task(NamedTuple):
    target: Blocks
    speakers: Array | np.ndarray  # int (turn, speaker): the directors' seats
    archetypes: Array | np.ndarray  # int (3,)


class Log(NamedTuple):
    """What everyone saw happen, by turn."""

    moves: Array
    verdicts: Array
    boards: Array  # the codes after the move


class State(NamedTuple):
    task: Task
    board: Blocks
    turn: Array  # how many have been played
    candidates: Array  # int (9, 5): what the next move is judged against
    log: Log
    failure_class: Array  # of the last move
    attempts: Array  # moves made while there was a candidate
    followed: Array  # those that took a candidate's action, cell and layer


class Observation(NamedTuple):
    wanted: Array  # int (layer, place): a director's wall of the target; zeros for the builder
    archetype: Array
    candidates: Array  # what the builder is shown; clarifications for the directors
    board: Blocks
    built: Array  # int (director, layer, place): the board's walls
    turn: Array
    log: Log


@dataclass(frozen=True)
class Rules(Environment):
    """A builder makes one move a turn. Only the directors see the target, one wall each.

    Action: a `Move`. A rejected one, or a clarification, uses up the turn.
    Reward: 1 for each slot that a move makes right, and -0.5 for each that it makes wrong; a removal takes these back.
    Ending: when the structure is complete, or after `turns`.
    Scores: `slots_right`, the share of the target that stands exactly; if `published`, the authors' metrics too.
    """

    seats = 4
    endings = ("", "complete", "turn limit")

    layers: int
    turns: int
    speakers: Literal["drawn", "all", "in turn"]
    large_share: float = 0.5
    published: bool = False  # stacks that no director sees, and the authors' metrics and end
    hidden_span_ban: bool = True
    shown: int = 0  # how many of the oracle's moves the builder sees

    def draw(self, key: Array) -> Task:
        target_key, speakers_key, archetypes_key = jax.random.split(key, 3)
        speakers = {
            "drawn": choose(speakers_key, 3, (self.turns, 3)),
            "all": jnp.tile(jnp.arange(3), (self.turns, 1)),
            "in turn": jnp.arange(self.turns)[:, None] % 3,
        }[self.speakers]
        target = draw_structure(target_key, self.layers, self.large_share, self.published)
        return Task(target, speakers + DIRECTORS[0], choose(archetypes_key, len(ARCHETYPES), (3,)))

    def identity(self, task: Task) -> Blocks:
        return task.target

    def reset(self, task: Task) -> State:
        board, zero = empty(self.layers), jnp.int32(0)
        log = Log(*(jnp.zeros((self.turns, *shape), jnp.int32) for shape in [(5,), (), board.codes.shape]))
        return State(task, board, zero, self._candidates(board, task.target, zero), log, zero, zero, zero)

    def step(self, state: State, action: Array) -> tuple[State, Array]:
        move, target = Move(*action), state.task.target
        board, verdict = apply(state.board, move, self.hidden_span_ban)
        entries = zip(state.log, (action, verdict, board.codes), strict=True)
        after = State(
            state.task,
            board,
            state.turn + 1,
            self._candidates(board, target, state.turn + 1),
            Log(*(column.at[state.turn].set(entry) for column, entry in entries)),
            classify(move, verdict, state.candidates).astype(jnp.int32),
            state.attempts + attempted(move, state.candidates),
            state.followed + same_slot(move, state.candidates).any(),
        )
        playing = self.ending(state) == 0
        after = jax.tree.map(lambda new, old: jnp.where(playing, new, old), after, state)
        return after, _merit(after.board, target) - _merit(state.board, target)

    def observe(self, state: State, seat: int) -> Observation:
        directing, nothing = seat != BUILDER, jnp.tile(jnp.array(Move()), (CELLS, 1))
        return Observation(
            wall_views(state.task.target)[seat - 1] * directing,
            state.task.archetypes[seat - 1] * directing,
            state.candidates if self.shown and not directing else nothing,
            state.board,
            wall_views(state.board),
            state.turn,
            state.log,
        )

    def ending(self, state: State) -> Array:
        return jnp.select([self.scores(state)["success"], state.turn >= self.turns], [1, 2], 0)

    def scores(self, state: State) -> dict[str, Array]:
        target = state.task.target
        right, slots = right_slots(state.board, target).sum(), (target.codes > 0).sum()
        exact = {"slots_right": jnp.where(right == slots, 1.0, right / slots), "success": right == slots}
        if not self.published:
            return exact
        # The authors record progress only when a move is accepted, so a game without one scores 0.
        moved = ((state.log.verdicts == ACCEPTED) & (jnp.arange(self.turns) < state.turn)).any()
        metrics = reference_metrics(state.board, target)
        shares = {name: value * moved for name, value in metrics.items() if not name.startswith("blocks_")}
        adherence = state.followed / jnp.maximum(state.attempts, 1)
        return exact | shares | {"success": shares["overall_progress"] >= COMPLETE, "oracle_adherence": adherence}

    def disguise(self, state: State, other: Task, seat: int) -> State:
        seen = jnp.isin(jnp.arange(CELLS), WALLS[seat - 1])[:, None] & (seat != BUILDER)
        target = jax.tree.map(lambda ours, theirs: jnp.where(seen, ours, theirs), state.task.target, other.target)
        told = seat == BUILDER and self.shown
        candidates = state.candidates if told else self._candidates(state.board, target, state.turn)
        return state._replace(task=state.task._replace(target=target), candidates=candidates)

    def _candidates(self, board: Blocks, target: Blocks, turn: Array) -> Array:
        moves = oracle(board, target, self.hidden_span_ban)
        return shortlist(moves, turn, self.turns, self.shown) if self.shown else moves


def _merit(board: Blocks, target: Blocks) -> Array:
    right = right_slots(board, target).sum()
    return right - WRONG_SLOT * ((board.codes > 0).sum() - right)
