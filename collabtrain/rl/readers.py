"""The seats that speak next, and the game's answer key as each would write it."""

from collections.abc import Sequence
from typing import NamedTuple

from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.scorer import PromptAndReply, Scorer
from collabtrain.episode import Episode, Message
from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.players import BySeat, Player
from collabtrain.players.local import LocalModel
from collabtrain.rl.partners import Untrained
from collabtrain.rollout import decision_messages, dialogue_of, request_for, views


class Reader(NamedTuple):
    model: LocalModel
    is_trained: bool


class Reading(NamedTuple):
    """The key, as one seat's reply."""

    seat: int
    reader: Reader
    key: str
    ids: PromptAndReply

    @property
    def fits(self) -> bool:
        return self.ids.fits(self.reader.model.context)


def readings_of(game: Game, moments: Sequence[tuple[Episode, Sequence[Player]]]) -> list[list[Reading]]:
    """For each episode and its players: a reading by every waiting seat that has a key."""
    readings: list[list[Reading]] = []
    for episode, players in moments:
        readings.append([])
        for place, seat in enumerate(episode.waiting):
            if (key := key_of(game, episode, seat)) is None:
                continue
            (view,) = views(game, [(episode, seat)])
            request = request_for(game, episode, place, view, seed=0)
            reader = model_behind(players[seat], seat)
            encoder = reader.model.encoder
            ids = PromptAndReply(encoder.prompt(request.chat, previous=request.previous), encoder.reply(key))
            readings[-1].append(Reading(seat, reader, key, ids))
    return readings


def is_answering(game: Game, episode: Episode) -> bool:
    """Whether every seat that speaks next has a key, and those would end the decision."""
    answers = [Message(seat, key) for seat in episode.waiting if (key := key_of(game, episode, seat)) is not None]
    if not answers or len(answers) < len(episode.waiting):
        return False
    assert episode.world is not None
    return len(game.referee(episode.world.state, (*decision_messages(episode), *answers))) > 0


def model_behind(player: Player, seat: int = 0) -> Reader:
    """The model that answers for a player in that seat."""
    if isinstance(player, Untrained):
        return Reader(model_behind(player.player, seat).model, is_trained=False)
    if isinstance(player, BySeat):
        return model_behind(player.players[seat % len(player.players)], seat)
    if not isinstance(player, LocalModel):
        raise UsageError(
            f"Listener credit needs each reader's probabilities, but {player.name} gives none. "
            "Seat only local models, or use --credit twin or message."
        )
    return Reader(player, is_trained=True)


def trained_model(player: Player, seat: int) -> LocalModel | None:
    """The policy's model for that seat. None for a partner of any kind."""
    return None if isinstance(player, Untrained) else model_behind(player, seat).model


def scorer_of(model: LocalModel) -> Scorer | None:
    """None if it draws its tokens from a user's `Sampler`."""
    if not isinstance(model.sampler, ModelSampler):
        return None
    return Scorer(model.sampler, model.encoder, model.sampling.temperature, model.context)


def key_of(game: Game, episode: Episode, seat: int) -> str | None:
    assert episode.world is not None
    key = game.answer_key(episode.world.state, seat, dialogue_of(game, episode))
    if key is not None and not (isinstance(key, str) and key.strip()):
        raise UsageError(f"The answer_key of {game.name} must return a text or None, not {key!r}.")
    return key
