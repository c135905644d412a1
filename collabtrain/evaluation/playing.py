"""Playing an evaluation's episodes, in batches that the processes share."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from collabtrain import processes
from collabtrain.episode import Episode, Turn
from collabtrain.errors import UsageError
from collabtrain.evaluation.diagnosis import diagnose, has_diagnosis
from collabtrain.evaluation.lineups import Lineup
from collabtrain.evaluation.program_controls import ProgramControls
from collabtrain.games.faults import GameError
from collabtrain.games.game import Game
from collabtrain.games.program_game import OTHERS, ProgramGame
from collabtrain.games.tasks import derive_seed, draw_tasks, task_id
from collabtrain.players import Failure, Player, Request, Wrapper
from collabtrain.rollout import Match, begin, rollout, swap_seat
from collabtrain.terminal import say

Task = Any  # a game's own pytree
ATTEMPTS = 6  # at each message


class Retrying(Wrapper):
    """A player in an evaluation. It is asked again for the replies that were lost, until each has had `ATTEMPTS`.

    An episode goes on from the message that was lost, with the same seed. Starting it anew would favour short episodes,
    which have fewer messages to lose, and another seed would favour the replies that get through.
    """

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        requests = [replace(request, evaluated=True) for request in requests]
        replies = list(self.player.reply(requests))
        for _ in range(ATTEMPTS - 1):
            failures = {index: reply for index, reply in enumerate(replies) if isinstance(reply, Failure)}
            lost = [index for index, failure in failures.items() if failure.lost and not failure.final]
            if not lost:
                break
            for index, reply in zip(lost, self.player.reply([requests[index] for index in lost]), strict=True):
                replies[index] = reply
        return replies


def tasks_to_play(game: Game, split: str, seed: int, episodes: int, swapped: bool) -> list[Task]:
    """A split's first tasks. A swapped seat is shown the next task, so it gets one more if the split can spare it."""
    if swapped:
        try:
            return draw_tasks(game.env, split, seed, episodes + 1)
        except UsageError:
            pass  # if the split is too small even without it, the next draw says so
    return draw_tasks(game.env, split, seed, episodes)


@dataclass(frozen=True)
class Schedule:
    """Every lineup on the first `episodes` of `tasks`, `samples` times each."""

    lineups: Mapping[str, Lineup]
    tasks: Sequence[Task]
    episodes: int
    samples: int
    seed: int
    batch_size: int
    judge: Player | None = None
    drifting: Player | None = None  # whose KL from its base model joins the team's scores
    referee: Player | None = None

    def batches(self, done: Sequence[Episode]) -> Iterator[list[Episode]]:
        """The episodes that are not among those `done`. Every process gets the whole of each batch."""
        game = self.lineups["team"].game
        identifiers = [task_id(game.env, task) for task in self.tasks[: self.episodes]]
        plays = list(itertools.product(range(len(identifiers)), range(self.samples)))
        played = {episode.id: episode for episode in done}
        controls = None
        for planned, lineup in self.lineups.items():
            for setting in controls.settings(planned) if controls else [planned]:
                due = [play for play in plays if _episode_id(setting, identifiers[play[0]], play[1]) not in played]
                for batch in self._batches(setting, lineup, due, controls):
                    played |= {episode.id: episode for episode in batch}
                    yield batch
            if planned == "team" and isinstance(game, ProgramGame):
                team = [played[_episode_id("team", identifiers[index], sample)] for index, sample in plays]
                controls = ProgramControls(team)
                if not controls.agents and all(episode.ending == "answered" for episode in team):
                    raise UsageError(
                        "The program answered every row without a call, so no score would be the player's. "
                        "Have its agents use the client that it is given, and no client of its own."
                    )
                for name in sorted(set(game.agents) - {OTHERS, *controls.agents}):
                    say(f"The program never called the agent {name!r}. It called: {', '.join(controls.agents)}.")

    def _batches(
        self, setting: str, lineup: Lineup, plays: Sequence[tuple[int, int]], controls: ProgramControls | None
    ) -> Iterator[list[Episode]]:
        size = self.batch_size * processes.process_count()
        for first in range(0, len(plays), size):
            own = processes.own_share(plays[first : first + size])
            shares = processes.from_all(self._play(setting, lineup, own, controls))
            yield [episode for episodes, _ in shares for episode in episodes]
            for _, failure in shares:  # only now, with the rest of the batch stored
                if failure:
                    raise failure

    def _play(
        self, setting: str, lineup: Lineup, plays: Sequence[tuple[int, int]], controls: ProgramControls | None
    ) -> tuple[list[Episode], GameError | None]:
        # A player in several seats stays one player, so that it still gets one batch a round.
        retrying = {player: Retrying(player) for player in lineup.players}
        players = [retrying[player] for player in lineup.players]
        starts = begin(lineup.game, [self.tasks[index] for index, _ in plays])
        referee = self.referee and Retrying(self.referee)
        matches = []
        for start, (index, sample) in zip(starts, plays, strict=True):
            start = replace(start, id=_episode_id(setting, start.task_id, sample), setting=setting)
            if lineup.swapped_seat is not None:
                start = swap_seat(start, lineup.swapped_seat, self.tasks[(index + 1) % len(self.tasks)])
            # The seed is the same in every setting, which sharpens the paired differences.
            seed = derive_seed(self.seed, start.task_id, sample)
            team_id = _episode_id("team", start.task_id, sample)
            control = controls.control(setting, start.task_id, team_id) if controls else None
            matches.append(Match(start, players, seed, referee=referee, scores_overflow=False, control=control))
        ended, failure = _salvaged(lambda: rollout(lineup.game, matches, rewindable=has_diagnosis(lineup.game)))
        if self.drifting and setting == "team":
            ended = [_with_drift(episode, self.drifting, lineup) for episode in ended]
        judge = Retrying(self.judge) if self.judge and setting != "silent" else None
        diagnosed, later_failure = _salvaged(lambda: diagnose(lineup.game, ended, judge))
        return [episode.stored(tokens=False) for episode in diagnosed], failure or later_failure


def _salvaged(work: Callable[[], list[Episode]]) -> tuple[list[Episode], GameError | None]:
    try:
        return work(), None
    except GameError as error:
        episodes, error.episodes = list(error.episodes), ()  # their states need not travel to other processes
        return episodes, error


def _episode_id(setting: str, task: str, sample: int) -> str:
    return f"{setting}/{task}/{sample}"


def _with_drift(episode: Episode, player: Player, lineup: Lineup) -> Episode:
    if episode.lost:
        return episode
    by_token = player.drift([turn for turn in episode.turns if lineup.players[turn.seat] is player])
    return replace(episode, scores=episode.scores | {"kl_from_base": fmean(by_token)}) if by_token else episode
