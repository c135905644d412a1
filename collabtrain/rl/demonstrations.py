"""The warm start's rows: scripted play, or the best of a file of episodes."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from collabtrain.episode import Episode, Tokens, Turn, read_episodes
from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.games.registry import address_of
from collabtrain.games.tasks import derive_seed, split_of_task, task_from_json
from collabtrain.models.chat import ChatEncoder
from collabtrain.players import Failure, Player, Request, Sampling, Scripted, Wrapper
from collabtrain.rl.curriculum import Stage, read_stages
from collabtrain.rl.mix import MixEntry, shares
from collabtrain.rl.rows import to_rows
from collabtrain.rl.starts import POLICY, RandomStarts
from collabtrain.rl.types import Row
from collabtrain.rollout import replay, rollout

CHUNK = 256  # starts drawn at a time
_CONTROLS = ("silent", "muted", "swapped")  # settings whose good scores are luck


@dataclass(frozen=True)
class SftData:
    """What a warm start shows. Down to `best_share`, the fields are the flags that begin with `--warm_start_`."""

    solo_script: str
    team_script: str
    solo_share: float
    hard_share: float
    samples: int
    curriculum: Sequence[str]
    episodes: str | None
    best_share: float
    lead_in: str | None
    sampling: Sampling
    seed: int

    def solo_share_of(self, stage: Stage) -> float:
        return self.solo_share if stage.solo_share is None else stage.solo_share


class Demonstrator(Wrapper):
    """Another player, whose turns carry the tokens that the model would have written."""

    def __init__(self, player: Player, encoder: ChatEncoder, sampling: Sampling) -> None:
        super().__init__(player)
        self.encoder = encoder
        self.sampling = sampling

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        replies = zip(requests, self.player.reply(requests), strict=True)
        return [self._with_tokens(request, reply) if isinstance(reply, Turn) else reply for request, reply in replies]

    def _with_tokens(self, request: Request, turn: Turn) -> Turn:
        thinking = bool(self.sampling.thinking_budget(request))
        prompt = self.encoder.prompt(request.chat, thinking, request.previous)
        # Only messages are taught. The block is closed but left untrained, so that the model is not taught to skip it.
        closing = self.encoder.encode(self.encoder.markup.closing) if thinking else []
        ids = self.encoder.reply(turn.text)
        sampled = [False] * len(closing) + [True] * len(ids)
        return replace(turn, tokens=Tokens(prompt, closing + ids, [0.0] * len(sampled), sampled))


def demonstrations(mix: Sequence[MixEntry], encoder: ChatEncoder, sft: SftData, count: int) -> list[Row]:
    """Rows of solo and team play on training tasks: stage after stage, and shuffled within each.

    There are `count` runs of `sft.samples` rows. The samples of a start stay together, to share its prompt.
    """
    stages = read_stages(sft.curriculum, mix[0].game)
    rows = []
    for number, size in enumerate(shares(count, [stage.weight for stage in stages])):
        stage = stages[number]
        stage_rows = []
        for mixed, wanted in zip(mix, shares(size, [mixed.weight for mixed in mix]), strict=True):
            if sft.episodes:
                stage_rows += _from_file(mixed.game, encoder, sft, wanted)
                continue
            games = stage.games(mixed.game)
            for variant, share in enumerate(shares(wanted, [1] * len(games))):
                label = [number, variant] if variant else [number] if number else []
                stage_rows += _from_scripts(games[variant], stage, encoder, sft, share, label)
        firsts = list(range(0, len(stage_rows), sft.samples))
        random.Random(sft.seed).shuffle(firsts)
        rows += [row for first in firsts for row in stage_rows[first : first + sft.samples]]
    return rows


def shows_team_play(game: Game, sft: SftData) -> bool:
    if sft.episodes:
        return any(not episode.twin for episode in best_episodes(game, sft))
    return any(sft.solo_share_of(stage) < 1 for stage in read_stages(sft.curriculum, game))


def best_episodes(game: Game, sft: SftData) -> list[Episode]:
    """The best share of the solo episodes and of the team episodes in the file."""
    path = str(sft.episodes)
    env = game.env
    played = [
        episode
        for episode in read_episodes(path)
        if (episode.game, episode.level) == (address_of(game), game.level)
        and game.metric in episode.scores
        and any(turn.valid for turn in episode.turns)
        and not episode.setting.rpartition("/")[2].startswith(_CONTROLS)
    ]
    if not played:
        raise UsageError(
            f"{path} has no scored episode of {game.name}/{game.level} with a valid message. Check --level."
        )
    trainable = [episode for episode in played if split_of_task(env, task_from_json(env, episode.task)) == "train"]
    if not trainable:
        raise UsageError(
            f"{path} holds only validation and test tasks, which must stay unseen. "
            "Record training tasks with `collabtrain eval --split train`."
        )
    trainable.sort(key=lambda episode: -episode.scores[game.metric])
    best = []
    for twin in ("", *game.twins):
        ranked = [episode for episode in trainable if episode.twin == twin]
        best += ranked[: math.ceil(len(ranked) * sft.best_share)]
    return best


def _from_file(game: Game, encoder: ChatEncoder, sft: SftData, count: int) -> list[Row]:
    best = best_episodes(game, sft)
    rows = []
    for twin in map(game.alone, ("", *game.twins)):
        stored = [episode for episode in best if episode.twin == twin.twin][:count]
        for episode in replay(twin, stored, lambda player: Demonstrator(player, encoder, sft.sampling)):
            rows += _rows(twin, episode.turns)
    random.Random(sft.seed).shuffle(rows)
    return list(itertools.islice(itertools.cycle(rows), count))


def _from_scripts(
    game: Game, stage: Stage, encoder: ChatEncoder, sft: SftData, count: int, label: Sequence[int]
) -> list[Row]:
    rows: list[Row] = []
    solo_count = round(count * sft.solo_share_of(stage))
    for twin, wanted in zip(stage.twins, shares(solo_count, [1] * len(stage.twins)), strict=True):
        places = range(len(rows), len(rows) + wanted * sft.samples)
        rows += _played(game.alone(twin), stage, encoder, sft, places, label)
    return rows + _played(game, stage, encoder, sft, range(len(rows), count * sft.samples), label)


def _played(
    game: Game, stage: Stage, encoder: ChatEncoder, sft: SftData, places: range, label: Sequence[int]
) -> list[Row]:
    """A row for each of these places in a stage."""
    script = sft.solo_script if game.twin else sft.team_script
    players = [Demonstrator(Scripted(script), encoder, sft.sampling)] * game.seats
    seats = range(game.seats) if game.twin or not stage.seats else stage.seats
    lead_in = script if sft.lead_in == POLICY else sft.lead_in  # here the script stands for the policy
    source = RandomStarts(sft.hard_share, lead_in, even_situations=True)
    episodes = None if game.twin else stage.team_episodes
    rows: list[Row] = []
    while (before := len(rows)) < len(places):
        seed = derive_seed(sft.seed, "warm start", game.twin, places[before], *label)
        drawn = source.draw(game, min(episodes or CHUNK, math.ceil((len(places) - before) / sft.samples)), seed)
        starts = [start for start in drawn for _ in range(sft.samples)]
        matches = [start.match(players, derive_seed(seed, index)) for index, start in enumerate(starts)]
        if messages := stage.solo_messages if game.twin else stage.messages:
            matches = [replace(match, turns=len(match.start.turns) + messages) for match in matches]
        for start, episode in zip(starts, rollout(game, matches), strict=True):
            rows += _rows(game, [turn for turn in episode.turns[len(start.episode.turns) :] if turn.seat in seats])
        if len(rows) == before:
            raise UsageError(
                f"The script {script} gives the warm start no valid message to imitate. "
                "Choose another, or show more seats or messages in --warm_start_curriculum."
            )
        if episodes:
            break
    return list(itertools.islice(itertools.cycle(rows), len(places)))


def _rows(game: Game, turns: Sequence[Turn]) -> list[Row]:
    rows = []
    for seat in range(game.seats):
        shown = [(turn.tokens, 1.0) for turn in turns if turn.seat == seat and turn.tokens and turn.valid]
        rows += to_rows(shown, source="script")
    return rows
