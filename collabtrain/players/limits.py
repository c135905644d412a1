"""A level's token limit suits a model that was trained under it. In an evaluation, any other model gets more."""

import re
from collections.abc import Iterable
from dataclasses import replace

from collabtrain.episode import Turn
from collabtrain.games.game import Game, message_tokens_of
from collabtrain.players import Player, Request, Sampling

_LIMITS = {"message_tokens", "full_message_tokens", "untrained_tokens"}


def most_tokens(player: Player, sampling: Sampling, request: Request) -> int:
    """A message's limit where the context has room for it. It is never less than `sampling.message_budget`."""
    budget = sampling.message_budget(request)
    game = request.game
    if not request.evaluated or sampling.max_new_tokens or request.seat == game.seats or player.learnt(game):
        return budget
    if game.limit_is_rule(request.view, request.seat, request.dialogue):
        return budget
    return max(budget, untrained_tokens_of(game))


def limit_for_untrained(game: Game, players: Iterable[Player]) -> int | None:
    """For an evaluation's record. None if each of these players has the level's limit, or one of its own."""
    if untrained_tokens_of(game) <= message_tokens_of(game):
        return None
    for player in players:
        description = player.describe_in(game)
        sampling = description.get("seats", [description])[0].get("sampling")
        if sampling and not sampling.get("max_new_tokens") and not player.learnt(game):
            return untrained_tokens_of(game)
    return None


def cut_to(turn: Turn, limit: int) -> Turn:
    """For a player whose tokenizer we lack: a word or a mark counts as a token."""
    ends = [piece.end() for piece in re.finditer(r"[\w']+|[^\w\s]+", turn.text)]
    return replace(turn, text=turn.text[: ends[limit - 1]], cut=True) if len(ends) > limit else turn


def until_stop(text: str, stop: Iterable[str]) -> tuple[str, bool]:
    """A reply up to the first of a program's stop sequences, and whether it has one."""
    ends = [text.index(sequence) for sequence in stop if sequence in text]
    return text[: min(ends, default=None)], bool(ends)


def untrained_tokens_of(game: Game) -> int:
    """A subclass that sets a limit of its own does not inherit the larger one: its author may mean it as a rule."""
    author = next(kind for kind in type(game).__mro__ if _LIMITS & vars(kind).keys())
    return vars(author).get("untrained_tokens", 0)
