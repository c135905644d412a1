"""Asking the seats that speak next how likely they are to reply with the game's answer key."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from collabtrain.episode import Episode, Message, Tokens
from collabtrain.errors import UsageError
from collabtrain.game import Game
from collabtrain.models.adapters import active_adapter
from collabtrain.models.decoding import ModelSampler
from collabtrain.models.likelihood import reply_logprobs
from collabtrain.models.tree import use_trees
from collabtrain.players import BySeat, Player, Relay, Request
from collabtrain.players.local import LocalModel
from collabtrain.rl.partners import Untrained
from collabtrain.rollout import decision_messages, dialogue_of, request_for, views


class Reading(NamedTuple):
    """The key, as one seat's reply."""

    seat: int
    tokens: Tokens
    value: float  # the key's log-probability; if it has rivals, given that the reply is one of them or the key
    is_answer: bool  # the policy would say it, and the referee would act on it, so it is no message to a partner


def readings_of(game: Game, moments: Sequence[tuple[Episode, Sequence[Player]]], tree: bool) -> list[list[Reading]]:
    """For each episode and its players: a reading by every waiting seat that has a key."""
    due = [
        (number, place, key)
        for number, (episode, _) in enumerate(moments)
        for place, seat in enumerate(episode.waiting)
        if (key := _key(game, episode, seat)) is not None
    ]
    seen = views(game, [(moments[number][0], moments[number][0].waiting[place]) for number, place, _ in due])
    questions = defaultdict(list)
    for (number, place, key), view in zip(due, seen, strict=True):
        episode, players = moments[number]
        request = request_for(game, episode, place, view, seed=0)
        reader, trained = _model_behind(players[request.seat], request)
        prompt = reader.encoder.prompt(request.chat, previous=request.previous)
        texts = dict.fromkeys([key, *_rivals(game, episode, request.seat)])
        replies = [[*reader.encoder.encode_message(text), reader.encoder.end_of_turn] for text in texts]
        if len(prompt) + max(map(len, replies)) <= reader.context:
            questions[reader].append((number, request.seat, trained and is_answering(game, episode), prompt, replies))

    readings: list[list[Reading]] = [[] for _ in moments]
    for reader, asked in questions.items():
        scored = iter(_score(reader, [(prompt, reply) for *_, prompt, replies in asked for reply in replies], tree))
        for number, seat, is_answer, prompt, replies in asked:
            logprobs = [next(scored) for _ in replies]
            totals = list(map(sum, logprobs))
            value = totals[0] - float(np.logaddexp.reduce(totals)) if totals[1:] else totals[0]
            tokens = Tokens(prompt, replies[0], logprobs[0], [True] * len(replies[0]))
            readings[number].append(Reading(seat, tokens, value, is_answer))
    return readings


def is_answering(game: Game, episode: Episode) -> bool:
    """Whether one seat speaks next, and its key would end the decision."""
    if len(episode.waiting) != 1 or (key := _key(game, episode, episode.waiting[0])) is None:
        return False
    assert episode.world is not None
    return len(game.referee(episode.world.state, (*decision_messages(episode), Message(episode.waiting[0], key)))) > 0


def require_probabilities(player: Player) -> None:
    if isinstance(player, Untrained):
        require_probabilities(player.player)
    elif not isinstance(player, LocalModel | BySeat):
        raise UsageError(
            f"Listener credit needs each reader's probabilities, but {player.name} gives none. "
            "Seat only local models, or use --credit message."
        )


def _key(game: Game, episode: Episode, seat: int) -> str | None:
    assert episode.world is not None
    key = game.answer_key(episode.world.state, seat, dialogue_of(game, episode))
    if key is not None and not (isinstance(key, str) and key.strip()):
        raise UsageError(f"The answer_key of {game.name} must return a text or None, not {key!r}.")
    return key


def _rivals(game: Game, episode: Episode, seat: int) -> Sequence[str]:
    assert episode.world is not None
    rivals = game.rival_keys(episode.world.state, seat, dialogue_of(game, episode))
    if not isinstance(rivals, list | tuple) or not all(isinstance(rival, str) and rival.strip() for rival in rivals):
        raise UsageError(f"The rival_keys of {game.name} must return a list of texts, not {rivals!r}.")
    return rivals


def _model_behind(player: Player, request: Request) -> tuple[LocalModel, bool]:
    """The model that would answer, and whether it is being trained."""
    if isinstance(player, Untrained):
        return _model_behind(player.player, request)[0], False
    if isinstance(player, BySeat):
        return _model_behind(player.players[request.seat % len(player.players)], request)
    if isinstance(player, Relay):
        return _model_behind(player.first if request.turn < player.turns else player.then, request)
    require_probabilities(player)
    assert isinstance(player, LocalModel)
    return player, True


def _score(reader: LocalModel, pairs: Sequence[tuple[list[int], list[int]]], tree: bool) -> list[list[float]]:
    temperature = reader.sampling.temperature or 1.0
    if isinstance(reader.sampler, ModelSampler) and reader.sampler.share_prefixes == tree:
        return reader.sampler.reply_logprobs(pairs, temperature)
    model = reader.model
    was_training = model.training
    model.eval()
    try:
        with active_adapter(model, reader.adapter if hasattr(model, "peft_config") else None):
            return reply_logprobs(model, pairs, temperature, tree and use_trees(model))
    finally:
        model.train(was_training)
