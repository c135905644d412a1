"""One game's share of a training step: starts, explore, value, advantage, and the rows for the loss."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from collabtrain import processes
from collabtrain.engine.scorer import Scorer
from collabtrain.games.game import Game
from collabtrain.games.tasks import derive_seed
from collabtrain.players import Player
from collabtrain.rl.checks import checked_advantages, checked_starts, checked_values, name_of, plain, wrong_result
from collabtrain.rl.credit import Credit
from collabtrain.rl.explore import Explore
from collabtrain.rl.partners import Pool
from collabtrain.rl.rewards import Rewards
from collabtrain.rl.rows import sample_rows
from collabtrain.rl.starts import Starts
from collabtrain.rl.twin import Twin
from collabtrain.rl.types import Group, GroupSpec, Play, Row, Start
from collabtrain.rl.values import Value

MAX_DRAWS = 100  # in one step, for a `hear` that is never content


@dataclass(frozen=True)
class Policy:
    """The model as a step meets it."""

    player: Player  # on the trainer's own sampler
    scorer: Scorer
    seated: Mapping[str, Player]  # it and its earlier selves, by their names in the pool
    keywords: Mapping[str, object] = field(default_factory=dict)  # for TRL-style reward functions
    twin: Twin | None = None


@dataclass(frozen=True)
class Step:
    game: Game
    starts: Starts
    explore: Explore
    value: Value
    rewards: Rewards
    credit: Credit
    pool: Pool
    group_size: int
    solo_share: float = 0.0

    def play(self, policy: Policy, count: int, seed: int, number: int = 0) -> Play:
        """This process's share of `count` starts, in the rollout with that number. All processes call this."""
        play = Play()
        for game, specs in self._starts(policy, count, seed, number, play):
            while specs:
                groups = self.explore.sample(game, specs, self.group_size, play)
                groups = self._value(game, groups, policy, play)
                specs = self.explore.go_on(game, groups, play)
        advantages = self.credit.advantages(self.game, play.groups)
        play.rows = self._rows(advantages, play)
        return play

    def _starts(
        self, policy: Policy, count: int, seed: int, number: int, play: Play
    ) -> Iterator[tuple[Game, list[GroupSpec]]]:
        """The team's starts and then the solo twin's, with their players. Each draw is played before the next."""
        solo_count = _whole_share(count * self.solo_share, number)
        draws = [(self.game, count - solo_count, seed)]
        if solo_count:
            draws.append((self.game.alone(), solo_count, derive_seed(seed, "solo")))
        for game, wanted, first_seed in draws:
            for draw in range(MAX_DRAWS):
                if not wanted:
                    break
                draw_seed = derive_seed(first_seed, "again", draw) if draw else first_seed
                drawn = self.starts.draw(game, wanted, draw_seed, policy.player)
                starts = checked_starts(self.starts, game, wanted, drawn)
                specs = []
                for index, start in enumerate(starts):
                    group_seed = derive_seed(draw_seed, index)
                    players = self.pool.seat(game, policy.seated, start, group_seed)
                    specs.append(GroupSpec(start, players, group_seed, twin=policy.twin))
                played_before = len(play.groups)
                yield game, list(processes.own_share(specs))
                wanted = self._tell_starts(game, starts, play.groups[played_before:])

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

    def _value(self, game: Game, groups: Sequence[Group], policy: Policy, play: Play) -> list[Group]:
        """The groups, with each sample's value and the user's rewards as its `reward`."""
        by_group = checked_values(self.value, groups, self.value.values(game, groups, policy.scorer))
        valued = []
        for group, values in zip(groups, by_group, strict=True):
            samples = [replace(sample, reward=value) for sample, value in zip(group.samples, values, strict=True)]
            valued.append(replace(group, samples=samples))
        valued = self.rewards.add_to(game, valued, policy.keywords, play)
        play.groups += [group.sampled for group in valued]
        play.measure(getattr(self.value, "measures", {}))
        return valued

    def _rows(self, advantages: object, play: Play) -> list[Row]:
        rows = []
        for group, by_sample in zip(play.groups, checked_advantages(self.credit, play.groups, advantages), strict=True):
            group_rows = []
            for sample, by_message in zip(group.samples, by_sample, strict=True):
                group_rows += sample_rows(sample, by_message)
            play.measure(_group_measures(group, group_rows))
            rows += group_rows
        play.measure(getattr(self.credit, "measures", {}))
        for sample in play.supervised:
            rows += sample_rows(sample, [sample.reward])
        return rows


def _whole_share(share: float, number: int) -> int:
    """A whole number for the rollout with that number, such that the rollouts so far add up to their shares."""
    return math.ceil(round((number + 1) * share, 6)) - math.ceil(round(number * share, 6))


def _group_measures(group: Group, rows: Sequence[Row]) -> dict[str, list[float]]:
    messages = [message for sample in group.samples for message in sample.messages * sample.episode.weight]
    # The sampled tokens' mean surprisal estimates the entropy, also where a group ties and is never trained.
    surprisals = []
    for row in rows:
        surprisals += [
            -logprob for logprob, trained in zip(row.logprobs, row.trained, strict=True) if trained
        ] * row.weight
    return {
        "value": group.rewards,
        "entropy": surprisals,
        "frac_reward_zero_std": [group.tied],
        "frac_teaching_groups": [any(any(row.advantages) for row in rows)],
        "invalid_rate": [not message.valid for message in messages],
        "completions/mean_length": [message.output_tokens for message in messages],
        "completions/clipped_ratio": [message.cut for message in messages],
    }
