"""A step's components, as the flags choose them, and what they keep in a checkpoint."""

import io
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from collabtrain import processes
from collabtrain.errors import UsageError
from collabtrain.games.game import Game, has_twin_prompt
from collabtrain.games.tasks import draw_tasks
from collabtrain.rl.best_first import BestFirst
from collabtrain.rl.checks import name_of, wrong_result
from collabtrain.rl.credit import Credit, GroupCredit
from collabtrain.rl.critic import Critic
from collabtrain.rl.demonstrations import SftData
from collabtrain.rl.explore import Episodes, Explore, Forks
from collabtrain.rl.listener import ListenerCredit
from collabtrain.rl.mix import MixEntry
from collabtrain.rl.partners import Pool
from collabtrain.rl.quote_credit import KeyValue, QuoteCredit, QuotedRuns
from collabtrain.rl.quoting import Quoting
from collabtrain.rl.readers import model_behind
from collabtrain.rl.refill import RefillStarts
from collabtrain.rl.rewards import Rewards
from collabtrain.rl.starts import RandomStarts, Starts
from collabtrain.rl.step import Step
from collabtrain.rl.twin_credit import TwinCredit
from collabtrain.rl.values import Outcome, Value
from collabtrain.rollout import begin
from collabtrain.training.config import CollabConfig

_BY_PROCESS = "credit.pt"
NO_FORKS = "Message, listener and twin credit fork episodes, but a program runs once. Use --credit quote or episode."


def steps_for(
    mix: Sequence[MixEntry],
    args: CollabConfig,
    rewards: Rewards,
    credit: Credit | None = None,
    starts: Starts | None = None,
    value: Value | None = None,
) -> dict[str, Step]:
    """One for each game, by its label. The user's components take the place of those that the flags choose."""
    pool = Pool([entry.game for entry in mix], args.partners, args.frozen_seats, args.fixed_seats, args.temperature)
    if starts is None:
        starts = RandomStarts(args.hard_share, args.lead_in, args.window, args.even_situations, args.hard_skip)
    if args.refill_rounds:
        starts = RefillStarts(starts, args.refill_rounds)
    steps = {}
    for label, game, _ in mix:
        if len(mix) > 1 and rewards.functions:
            (first,) = begin(game, draw_tasks(game.env, "train", args.seed, 1))
            rewards.columns += game.columns(first.world and first.world.state)
        by_flags = credit_for(game, args)
        explore, own_value = _explore_and_value(credit) or _explore_and_value(by_flags) or (Episodes(), Outcome())
        if game.is_program and type(explore) is not Episodes:
            raise UsageError(NO_FORKS)
        if game.is_program and args.credit == "quote":
            explore, own_value = QuotedRuns(), KeyValue()
        if isinstance(explore, BestFirst):
            _check_listeners(game, pool, needs_key=value is None)
        if isinstance(explore, Quoting):
            _check_twin(game)
            own_credit = credit is not None and type(credit) is not TwinCredit
            if value or rewards.functions or own_credit or hasattr(starts, "hear"):  # these want samples to compare
                explore = replace(explore, tells_all=False)
        steps[label] = Step(
            game,
            starts,
            explore,
            own_value if value is None else value,
            rewards,
            by_flags if credit is None else credit,
            pool,
            args.num_generations,
            args.solo_share,
        )
    return steps


def credit_for(game: Game, args: CollabConfig) -> Credit:
    if args.algo == "ppo":
        return Critic(game, args.seed, args.gamma, args.lam, args.critic_learning_rate, args.critic_steps)
    if args.credit == "twin":
        return TwinCredit()
    if args.credit == "quote":
        return QuoteCredit()
    if args.credit == "listener":
        return ListenerCredit(message_weight=args.listener_message_weight, answer_weight=args.listener_answer_weight)
    return GroupCredit(args.scale_rewards == "group", args.max_forks if args.credit == "message" else None)


def _explore_and_value(credit: Credit | None) -> tuple[Explore, Value] | None:
    """Those that go with a credit. None for one that compares any samples."""
    if isinstance(credit, ListenerCredit | TwinCredit):
        return credit.explore, credit.value
    if isinstance(credit, GroupCredit) and credit.max_forks:
        return Forks(credit.max_forks), Outcome()
    return None


def sft_data_for(args: CollabConfig) -> SftData:
    return SftData(
        solo_script=args.warm_start_solo_script,
        team_script=args.warm_start_team_script,
        solo_share=args.warm_start_solo_share,
        hard_share=args.warm_start_hard_share,
        samples=args.warm_start_samples,
        curriculum=args.warm_start_curriculum,
        episodes=args.warm_start_episodes,
        best_share=args.warm_start_best_share,
        lead_in=args.lead_in,
        sampling=args.sampling,
        seed=args.seed,
    )


def stateful_components(steps: Mapping[str, Step]) -> dict[str, Any]:
    """The components that have a `state_dict`, by the name of their file in a checkpoint."""
    parts: dict[str, Any] = {}
    for number, (label, step) in enumerate(steps.items()):
        if isinstance(step.credit, Critic):
            parts[f"critic-{label}.pt" if number else "critic.pt"] = step.credit
        else:
            parts[_BY_PROCESS] = step.credit
        parts["starts.pt"] = step.starts
        if isinstance(step.starts, RefillStarts):
            parts["starts-source.pt"] = step.starts.source
    return {file: part for file, part in parts.items() if hasattr(part, "state_dict")}


def check_states(steps: Mapping[str, Step]) -> None:
    """Refuses a state that could not be saved, or whose loading would run code."""
    for part in stateful_components(steps).values():
        state = part.state_dict()
        saved = io.BytesIO()
        try:
            torch.save(state, saved)
            torch.load(io.BytesIO(saved.getvalue()), weights_only=True)
        except (pickle.PickleError, AttributeError, TypeError) as error:
            expected = "only tensors, numbers, texts, lists and plain dicts"
            raise wrong_result(f"state_dict of {name_of(part)}", expected, state) from error


def save_components(steps: Mapping[str, Step], folder: Path) -> None:
    """All processes call this, since a user's credit learns from its own process's groups."""
    check_states(steps)
    for file, part in stateful_components(steps).items():
        state = processes.from_all(part.state_dict()) if file == _BY_PROCESS else part.state_dict()
        if processes.is_first():
            torch.save(state, folder / file)


def load_components(steps: Mapping[str, Step], folder: Path, rank: int) -> None:
    for file, part in stateful_components(steps).items():
        state = torch.load(folder / file, weights_only=True)
        part.load_state_dict(state[rank % len(state)] if file == _BY_PROCESS else state)


def _check_listeners(game: Game, pool: Pool, needs_key: bool) -> None:
    if needs_key and type(game).answer_key is Game.answer_key:
        raise UsageError(
            f"Listener credit needs an answer key, but {game.name}/{game.level} has none. "
            "Give the game an `answer_key` method, or use --credit message."
        )
    for player in (*pool.guests.values(), *pool.fixed.values()):
        model_behind(player)


def _check_twin(game: Game) -> None:
    if not has_twin_prompt(type(game)):
        raise UsageError(
            f"Twin credit needs a solo twin that reads the views as text, but {game.name}/{game.level} has none. "
            "Give the game the methods `private_text` and `twin_prompt`, or use --credit message."
        )
