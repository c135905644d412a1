"""The warm start's rows: scripted play, or the best of a file of episodes."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import replace

from collabtrain.episode import Episode, Tokens, Turn, read_episodes
from collabtrain.errors import UsageError
from collabtrain.game import Game
from collabtrain.models.chat import END_THINK, ChatEncoder
from collabtrain.players import Failure, Player, Request, Sampling, Scripted
from collabtrain.registry import address_of
from collabtrain.rl.credit import Row, to_rows
from collabtrain.rl.curriculum import Stage, read_stages
from collabtrain.rl.mix import read_mix, shares
from collabtrain.rl.starts import draw_starts
from collabtrain.rollout import replay, rollout
from collabtrain.tasks import derive_seed, split_of, task_from_json, task_id
from collabtrain.training.config import CollabConfig

CHUNK = 256  # starts drawn at a time
_CONTROLS = ("silent", "muted", "swapped")  # settings whose good scores are luck


class Demonstrator(Player):
    """Another player, whose turns carry the tokens that the model would have written."""

    def __init__(self, player: Player, encoder: ChatEncoder, sampling: Sampling) -> None:
        self.player, self.name, self.encoder, self.sampling = player, player.name, encoder, sampling

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        replies = zip(requests, self.player.reply(requests), strict=True)
        return [self._with_tokens(request, each) if isinstance(each, Turn) else each for request, each in replies]

    def _with_tokens(self, request: Request, turn: Turn) -> Turn:
        thinking = bool(self.sampling.thinking_budget(request))
        prompt = self.encoder.prompt(request.chat, thinking, request.previous)
        # Only messages are taught. The block is closed but left untrained, so that the model is not taught to skip it.
        closing = self.encoder.encode(f"\n{END_THINK}\n\n") if thinking else []
        ids = [*self.encoder.encode_message(turn.text), self.encoder.end_of_turn]
        sampled = [False] * len(closing) + [True] * len(ids)
        return replace(turn, tokens=Tokens(prompt, closing + ids, [0.0] * len(sampled), sampled))


def what_it_teaches(args: CollabConfig) -> str | None:
    if not args.warm_start_steps:
        return None
    if args.warm_start_episodes:
        taught = f"The warm start imitated the best {args.warm_start_best_share:.0%} of a file of episodes"
    else:
        solo, team = args.warm_start_solo_script, args.warm_start_team_script
        taught = f"The warm start imitated the {solo} script alone and the {team} script as a team"
        taught += ", so it induced the gap that reinforcement learning starts from" if solo != team else ""
    return f"{taught}. Its gain over the base model is supervised."


def demonstrations(game: Game, encoder: ChatEncoder, args: CollabConfig, count: int) -> list[Row]:
    """Rows of solo and team play on training tasks: stage after stage, and shuffled within each."""
    mix, stages, rows = read_mix(game, args.mix), read_stages(args.warm_start_curriculum, game), []
    for number, size in enumerate(shares(count, [stage.weight for stage in stages])):
        stage, own = stages[number], []
        for part, wanted in zip(mix, shares(size, [part.weight for part in mix]), strict=True):
            if args.warm_start_episodes:
                own += _from_file(part.game, encoder, args, wanted)
            else:
                own += _from_scripts(stage.game(part.game), stage, encoder, args, wanted, [number] * bool(number))
        random.Random(args.seed).shuffle(own)
        rows += own
    return rows


def best_episodes(game: Game, args: CollabConfig) -> list[Episode]:
    """The best share of the solo episodes and of the team episodes in `warm_start_episodes`."""
    path, env = str(args.warm_start_episodes), game.env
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
    trainable = [each for each in played if split_of(env, task_id(env, task_from_json(env, each.task))) == "train"]
    if not trainable:
        raise UsageError(
            f"{path} holds only validation and test tasks, which must stay unseen. "
            "Record training tasks with `collabtrain eval --split train`."
        )
    best = []
    for twin in ("", *game.twins):
        own = sorted((each for each in trainable if each.twin == twin), key=lambda each: -each.scores[game.metric])
        best += own[: math.ceil(len(own) * args.warm_start_best_share)]
    return best


def _from_file(game: Game, encoder: ChatEncoder, args: CollabConfig, count: int) -> list[Row]:
    best, rows = best_episodes(game, args), []
    for twin in map(game.alone, ("", *game.twins)):
        own = [episode for episode in best if episode.twin == twin.twin][:count]
        for episode in replay(twin, own, lambda player: Demonstrator(player, encoder, args.sampling)):
            rows += _rows(twin, episode.turns)
    random.Random(args.seed).shuffle(rows)
    return list(itertools.islice(itertools.cycle(rows), count))


def _from_scripts(
    game: Game, stage: Stage, encoder: ChatEncoder, args: CollabConfig, count: int, label: Sequence[int]
) -> list[Row]:
    rows: list[Row] = []
    solo_share = args.warm_start_solo_share if stage.solo_share is None else stage.solo_share
    for twin, script, wanted in [
        (game.alone(), args.warm_start_solo_script, round(count * solo_share)),
        (game, args.warm_start_team_script, count),
    ]:
        players = [Demonstrator(Scripted(script), encoder, args.sampling)] * twin.seats
        while len(rows) < wanted:
            seed = derive_seed(args.seed, "warm start", twin.twin, len(rows), *label)
            size = min(CHUNK, wanted - len(rows))
            starts = draw_starts(twin, size, seed, args.warm_start_hard_share, args.lead_in, even=True)
            matches = [start.match(players, derive_seed(seed, index)) for index, start in enumerate(starts)]
            if stage.messages and not twin.twin:
                matches = [replace(match, turns=len(match.start.turns) + stage.messages) for match in matches]
            seats, before = range(twin.seats) if twin.twin or not stage.seats else stage.seats, len(rows)
            for start, episode in zip(starts, rollout(twin, matches), strict=True):
                rows += _rows(twin, [turn for turn in episode.turns[len(start.episode.turns) :] if turn.seat in seats])
            if len(rows) == before:
                raise UsageError(
                    f"The script {script} gives the warm start no valid message to imitate. "
                    "Choose another, or show more seats or messages in --warm_start_curriculum."
                )
        del rows[wanted:]
    return rows


def _rows(game: Game, turns: Sequence[Turn]) -> list[Row]:
    by_seat = [
        [(turn.tokens, 0.0) for turn in turns if turn.seat == seat and turn.tokens and turn.valid]
        for seat in range(game.seats)
    ]
    return [row for own in by_seat for row in to_rows(own)]
