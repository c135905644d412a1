"""One game's share of a rollout: draw starts, play groups, pay rewards, give credit, and make rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from collabtrain import processes
from collabtrain.game import Game
from collabtrain.players import Player
from collabtrain.rl.credit import Credit
from collabtrain.rl.groups import Group, GroupSpec, Play
from collabtrain.rl.part_checks import checked_advantages, checked_starts, name_of, plain, wrong_result
from collabtrain.rl.partners import Pool
from collabtrain.rl.rewards import Rewards
from collabtrain.rl.rows import to_rows
from collabtrain.rl.starts import Start, Starts
from collabtrain.tasks import derive_seed

MAX_DRAWS = 100  # in one step, for a `hear` that is never content


@dataclass(frozen=True)
class Policy:
    """The model as a rollout meets it."""

    player: Player  # on the trainer's own sampler
    seated: Mapping[str, Player]  # it and its earlier selves, by their names in the pool
    end_play: Callable[[], None] = lambda: None  # lets a shared engine serve the processes that are still playing
    extras: Mapping[str, object] = field(default_factory=dict)  # for TRL-style reward functions


@dataclass(frozen=True)
class Collector:
    game: Game
    starts: Starts
    play: Callable[[Game, Sequence[GroupSpec], int], Play]
    credit: Credit
    rewards: Rewards
    pool: Pool
    group_size: int
    solo_share: float = 0.0

    def collect(self, count: int, policy: Policy, seed: int) -> Play:
        """This process's share of `count` starts. All processes call this."""
        rollout = Play()
        solo_count = math.ceil(count * self.solo_share)
        self._play_starts(self.game, count - solo_count, policy, seed, rollout)
        self._play_starts(self.game.alone(), solo_count, policy, derive_seed(seed, "solo"), rollout)

        groups = rollout.groups
        advantages = checked_advantages(self.credit, groups, self.credit.advantages(self.game, groups))
        for group, by_sample in zip(groups, advantages, strict=True):
            for sample, by_message in zip(group.samples, by_sample, strict=True):
                tokens = [message.tokens for message in sample.messages if message.tokens]
                rollout.rows += to_rows(zip(tokens, by_message, strict=True), sample.episode.weight, sample.seat)
            teaches = any(map(any, by_sample))
            rollout.measure({"frac_reward_zero_std": [group.tied], "frac_teaching_groups": [teaches]})
        rollout.measure(getattr(self.credit, "measures", {}))
        return rollout

    def _play_starts(self, game: Game, count: int, policy: Policy, step_seed: int, rollout: Play) -> None:
        for draw in range(MAX_DRAWS):
            if not count:
                return
            seed = derive_seed(step_seed, "again", draw) if draw else step_seed
            starts = checked_starts(self.starts, game, count, self.starts.draw(game, count, seed, policy.player))
            specs = []
            for index, start in enumerate(starts):
                group_seed = derive_seed(seed, index)
                specs.append(GroupSpec(start, self.pool.seat(game, policy.seated, start, group_seed), group_seed))
            play = self.play(game, processes.own_share(specs), self.group_size)
            policy.end_play()
            groups, paid = self.rewards.add_to(game, play.groups, policy.extras)
            rollout.episodes += play.episodes
            rollout.groups += groups
            rollout.rows += play.rows
            rollout.measure(_play_measures(game, play.groups) | paid | play.measures)
            count = self._tell_starts(game, starts, groups)

    def _tell_starts(self, game: Game, starts: Sequence[Start], groups: Sequence[Group]) -> int:
        """Returns how many more it wants played."""
        if not hasattr(self.starts, "hear"):
            return 0
        numbers = {id(start): number for number, start in enumerate(starts)}
        light = [
            (
                numbers[id(group.start)],
                [replace(sample, episode=sample.episode.stored(False)) for sample in group.samples],
            )
            for group in groups
        ]
        everyone = sorted((entry for share in processes.from_all(light) for entry in share), key=lambda entry: entry[0])
        more = plain(self.starts.hear(game, [Group(starts[number], samples) for number, samples in everyone])) or 0
        if type(more) is not int or more < 0:
            raise wrong_result(f"starts {name_of(self.starts)}", "None or a count of further starts from `hear`", more)
        return more


def _play_measures(game: Game, groups: Sequence[Group]) -> dict[str, list[float]]:
    samples = [sample for group in groups for sample in group.samples for _ in range(sample.episode.weight)]
    messages = [message for sample in samples for message in sample.messages]
    return {
        "solo_reward" if game.twin else "reward": [sample.reward for sample in samples],
        "invalid_rate": [not message.valid for message in messages],
        "completions/mean_length": [message.output_tokens for message in messages],
        "completions/clipped_ratio": [message.cut for message in messages],
    }
