"""Our own parts, as the flags choose them, and what parts keep in a checkpoint."""

import io
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from collabtrain import processes
from collabtrain.errors import UsageError
from collabtrain.game import Game
from collabtrain.rl.collector import Collector
from collabtrain.rl.credit import Credit, FlagCredit, GroupCredit
from collabtrain.rl.critic import Critic
from collabtrain.rl.demonstrations import Lesson
from collabtrain.rl.listener import ListenerCredit
from collabtrain.rl.mix import MixEntry
from collabtrain.rl.part_checks import name_of, wrong_result
from collabtrain.rl.partners import Pool, Seating
from collabtrain.rl.readers import require_probabilities
from collabtrain.rl.refill import RefillStarts
from collabtrain.rl.rewards import Rewards
from collabtrain.rl.starts import RandomStarts, Starts
from collabtrain.training.config import CollabConfig

_BY_PROCESS = "credit.pt"


def collectors_for(
    mix: Sequence[MixEntry], args: CollabConfig, rewards: Rewards, credit: Credit | None, starts: Starts | None
) -> dict[str, Collector]:
    """One for each game, by its label. `credit` and `starts` are the user's, if any."""
    pool = Pool([entry.game for entry in mix], seating_for(args))
    if starts is None:
        starts = RandomStarts(args.hard_share, args.lead_in, args.window, args.even_situations, args.hard_skip)
    if args.refill_rounds:
        starts = RefillStarts(starts, args.refill_rounds)
    collectors = {}
    for entry in mix:
        by_flags = credit_for(entry.game, args)
        player = by_flags
        if isinstance(credit, ListenerCredit) or (isinstance(credit, GroupCredit) and credit.max_forks):
            player = credit
        if isinstance(player, ListenerCredit):
            _check_listeners(entry.game, pool)
        collectors[entry.label] = Collector(
            entry.game,
            starts,
            player.play,
            by_flags if credit is None else credit,
            rewards,
            pool,
            args.num_generations,
            args.solo_share,
        )
    return collectors


def credit_for(game: Game, args: CollabConfig) -> FlagCredit:
    if args.algo == "ppo":
        return Critic(game, args.seed, args.gamma, args.lam, args.critic_learning_rate, args.critic_steps)
    if args.credit == "listener":
        weights = (args.listener_outcome_weight, args.listener_message_weight, args.listener_answer_weight)
        return ListenerCredit(*weights, args.share_prefixes, args.listener_cut_penalty)
    return GroupCredit(args.scale_rewards == "group", args.max_forks if args.credit == "message" else None)


def seating_for(args: CollabConfig) -> Seating:
    return Seating(
        partners=args.partners,
        frozen_seats=args.frozen_seats,
        fixed_seats=args.fixed_seats,
        primer=args.primer,
        primer_turns=args.primer_turns,
        primer_share=args.primer_share,
        temperature=args.temperature,
    )


def lesson_for(args: CollabConfig) -> Lesson:
    return Lesson(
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


def learning_parts(collectors: Mapping[str, Collector]) -> dict[str, Any]:
    """The parts that have a `state_dict`, by the name of their file in a checkpoint."""
    parts: dict[str, Any] = {}
    for number, (label, collector) in enumerate(collectors.items()):
        if isinstance(collector.credit, Critic):
            parts[f"critic-{label}.pt" if number else "critic.pt"] = collector.credit
        else:
            parts[_BY_PROCESS] = collector.credit
        parts["starts.pt"] = collector.starts
        if isinstance(collector.starts, RefillStarts):
            parts["starts-source.pt"] = collector.starts.source
    return {file: part for file, part in parts.items() if hasattr(part, "state_dict")}


def check_states(collectors: Mapping[str, Collector]) -> None:
    """Refuses a state that could not be saved, or whose loading would run code."""
    for part in learning_parts(collectors).values():
        state = part.state_dict()
        saved = io.BytesIO()
        try:
            torch.save(state, saved)
            torch.load(io.BytesIO(saved.getvalue()), weights_only=True)
        except (pickle.PickleError, AttributeError, TypeError) as error:
            expected = "only tensors, numbers, texts, lists and plain dicts"
            raise wrong_result(f"state_dict of {name_of(part)}", expected, state) from error


def save_parts(collectors: Mapping[str, Collector], folder: Path) -> None:
    """All processes call this, since a user's credit learns from its own process's groups."""
    check_states(collectors)
    for file, part in learning_parts(collectors).items():
        state = processes.from_all(part.state_dict()) if file == _BY_PROCESS else part.state_dict()
        if processes.is_first():
            torch.save(state, folder / file)


def load_parts(collectors: Mapping[str, Collector], folder: Path, rank: int) -> None:
    for file, part in learning_parts(collectors).items():
        state = torch.load(folder / file, weights_only=True)
        part.load_state_dict(state[rank % len(state)] if file == _BY_PROCESS else state)


def _check_listeners(game: Game, pool: Pool) -> None:
    if type(game).answer_key is Game.answer_key:
        raise UsageError(
            f"Listener credit needs an answer key, but {game.name}/{game.level} has none. "
            "Give the game an `answer_key` method, or use --credit message."
        )
    for player in (*pool.guests.values(), *pool.fixed.values()):
        require_probabilities(player)
