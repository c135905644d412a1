"""Playing lost episodes again.

An episode goes on from the message that was lost, with the same seed. Starting it anew would favour short episodes,
which have fewer messages to lose, and another seed would favour the replies that get through.
"""

from collections.abc import Sequence
from dataclasses import replace

from collabtrain.episode import Turn
from collabtrain.players import Failure, Player, Request
from collabtrain.players.admission import cache_room

ATTEMPTS = 6  # at each message


class Retrying(Player):
    """A player in an evaluation. It is asked again for the replies that were lost, until each has had `ATTEMPTS`."""

    def __init__(self, player: Player) -> None:
        self.player = player
        self.name = player.name

    @property
    def cache_tokens(self) -> int | None:
        return cache_room([self.player])

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        requests = [replace(request, evaluated=True) for request in requests]
        replies = list(self.player.reply(requests))
        for _ in range(ATTEMPTS - 1):
            lost = [index for index, reply in enumerate(replies) if _may_pass(reply)]
            if not lost:
                break
            for index, reply in zip(lost, self.player.reply([requests[index] for index in lost]), strict=True):
                replies[index] = reply
        return replies


def _may_pass(reply: Turn | Failure) -> bool:
    return isinstance(reply, Failure) and reply.lost and not reply.final


def retrying(players: Sequence[Player]) -> list[Player]:
    """By seat. A player in several seats stays one player, so that it still gets one batch a round."""
    wrapped = {player: Retrying(player) for player in players}
    return [wrapped[player] for player in players]
