"""Asking the seats that speak next how likely they are to reply with the game's answer key."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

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
        reply = [*reader.encoder.encode_message(key), reader.encoder.end_of_turn]
        if len(prompt) + len(reply) <= reader.context:
            questions[reader].append((number, request.seat, trained and is_answering(game, episode), prompt, reply))

    readings: list[list[Reading]] = [[] for _ in moments]
    for reader, asked in questions.items():
        pairs = [(prompt, reply) for *_, prompt, reply in asked]
        for (number, seat, is_answer, prompt, reply), logprobs in zip(asked, _score(reader, pairs, tree), strict=True):
            readings[number].append(Reading(seat, Tokens(prompt, reply, logprobs, [True] * len(reply)), is_answer))
    return readings


def is_answering(game: Game, episode: Episode) -> bool:
    """Whether every seat that speaks next has a key, and those would end the decision."""
    answers = [Message(seat, key) for seat in episode.waiting if (key := _key(game, episode, seat)) is not None]
    if not answers or len(answers) < len(episode.waiting):
        return False
    assert episode.world is not None
    return len(game.referee(episode.world.state, (*decision_messages(episode), *answers))) > 0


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
