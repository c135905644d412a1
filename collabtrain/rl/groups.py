"""Playing the groups of a training step: whole episodes, or forks at single messages."""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from collabtrain import processes
from collabtrain.episode import Episode
from collabtrain.game import Game
from collabtrain.players import Player
from collabtrain.rl.credit import Outcome
from collabtrain.rl.starts import Start, draw_starts
from collabtrain.rollout import Match, rollout
from collabtrain.tasks import derive_seed
from collabtrain.training.config import CollabConfig


@dataclass(frozen=True)
class Table:
    """A start and who plays from it. All of a group's samples share one."""

    start: Start
    players: Sequence[Player]
    seed: int


def play_step(
    game: Game, tasks: int, args: CollabConfig, seat: Callable[[Start, int], Sequence[Player]], seed: int
) -> tuple[list[Episode], list[Outcome]]:
    """This process's share of a step's team and solo groups."""
    solo_count = math.ceil(tasks * args.solo_share)
    episodes, outcomes = [], []
    for twin, count, own_seed in [
        (game, tasks - solo_count, seed),
        (game.alone(), solo_count, derive_seed(seed, "solo")),
    ]:
        if not count:
            continue
        starts = draw_starts(twin, count, own_seed, args.hard_share, args.lead_in, args.even_situations, args.window)
        seeds = [derive_seed(own_seed, index) for index in range(count)]
        tables = [Table(start, seat(start, each), each) for start, each in zip(starts, seeds, strict=True)]
        if args.credit == "message":
            played, earned = message_groups(twin, processes.own_share(tables), args.num_generations, args.max_forks)
        else:
            played, earned = episode_groups(twin, processes.own_share(tables), args.num_generations)
        episodes += played
        outcomes += earned
    return episodes, outcomes


def play_measures(outcomes: Sequence[Outcome]) -> dict[str, Sequence[float]]:
    """What to log of a step's play, as values to average."""
    samples = [outcome for outcome in outcomes for _ in range(outcome.episode.weight)]
    turns = [outcome.episode.turns[turn] for outcome in samples for turn in outcome.turns]
    return {
        "reward": [outcome.reward for outcome in samples if not outcome.episode.twin],
        "solo_reward": [outcome.reward for outcome in samples if outcome.episode.twin],
        "invalid_rate": [not turn.valid for turn in turns],
        "completions/mean_length": [turn.output_tokens for turn in turns],
        "completions/clipped_ratio": [turn.cut for turn in turns],
    }


def episode_groups(game: Game, tables: Sequence[Table], size: int) -> tuple[list[Episode], list[Outcome]]:
    """Plays each table `size` times. All of a seat's turns share the episode's return."""
    plays = [(table, sample) for table in tables for sample in range(size)]
    played = rollout(
        game, [table.start.match(table.players, derive_seed(table.seed, sample)) for table, sample in plays]
    )
    episodes, outcomes = [], []
    for (table, sample), episode in zip(plays, played, strict=True):
        episodes.append(episode := replace(episode, id=f"{table.seed:x}/{sample}"))
        for seat in range(game.seats):
            turns = [turn for turn in _sampled_turns(table, episode) if episode.turns[turn].seat == seat]
            if turns and not episode.lost:
                outcomes.append(Outcome((table.seed, seat), episode, turns, table.start.earned(game, episode)))
    return episodes, outcomes


def message_groups(
    game: Game, tables: Sequence[Table], size: int, max_forks: int
) -> tuple[list[Episode], list[Outcome]]:
    """Plays each table once, then forks it at up to `max_forks` messages. Only the forked message is trained."""
    trunks = rollout(game, [table.start.match(table.players, table.seed) for table in tables])
    trunks = [replace(trunk, id=f"{table.seed:x}") for table, trunk in zip(tables, trunks, strict=True)]
    forks = []
    for table, trunk in zip(tables, trunks, strict=True):
        turns = _sampled_turns(table, trunk)
        for turn in sorted(random.Random(table.seed).sample(turns, min(max_forks, len(turns)))):
            before = replace(trunk.at(turn), parent=trunk.id, fork_turn=turn)
            # A window is played to its end, since it is asked for where a reward comes some decisions late.
            just_one = game.interim_rewards and table.start.decisions is None
            start = Start(before, len(before.rewards) + 1 if just_one else table.start.decisions)
            forks.append(Table(start, table.players, derive_seed(table.seed, "fork", turn)))

    branches = _distinct_messages(game, forks, size)
    # Branches of a fork share a seed, so that they differ by their message and not by the luck that follows it.
    played = rollout(
        game, [replace(fork.start.match(fork.players, fork.seed), start=branch) for fork, branch in branches]
    )
    outcomes = [
        Outcome(fork.seed, episode, [episode.fork_turn], fork.start.earned(game, episode))
        for (fork, _), episode in zip(branches, played, strict=True)
        if not episode.lost
    ]
    return trunks + played, outcomes


def _distinct_messages(game: Game, forks: Sequence[Table], size: int) -> list[tuple[Table, Episode]]:
    matches = [
        Match(fork.start.episode, fork.players, derive_seed(fork.seed, sample), turns=fork.start.episode.fork_turn + 1)
        for fork in forks
        for sample in range(size)
    ]
    sampled = rollout(game, matches)
    branches = []
    for index, fork in enumerate(forks):
        group = sampled[index * size : (index + 1) * size]
        messages = [tuple(tokens.completion) if (tokens := each.turns[-1].tokens) else () for each in group]
        for number, (message, count) in enumerate(Counter(messages).items()):
            episode = group[messages.index(message)]
            branches.append((fork, replace(episode, id=f"{episode.parent}/{episode.fork_turn}/{number}", weight=count)))
    return branches


def _sampled_turns(table: Table, episode: Episode) -> list[int]:
    return [turn for turn in range(len(table.start.episode.turns), len(episode.turns)) if episode.turns[turn].tokens]
