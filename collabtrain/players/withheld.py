"""Play with messages withheld, which gives a floor and a muted seat to a game that has no script for them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from collabtrain.episode import Message, Turn
from collabtrain.players import Failure, Player, Request, Wrapper

WITHHELD = "(no message)"


class Withheld(Wrapper):
    """A player who reads `WITHHELD` for whatever those seats say. The referee still gets what it scores."""

    def __init__(self, player: Player, seats: Collection[int]) -> None:
        super().__init__(player)
        self.seats = seats

    def reply(self, requests: Sequence[Request]) -> Sequence[Turn | Failure]:
        asked = [self._as_heard(request) for request in requests if self._matters(request)]
        replies = iter(self.player.reply(asked) if asked else ())
        return [next(replies) if self._matters(request) else Turn(WITHHELD) for request in requests]

    def _matters(self, request: Request) -> bool:
        return request.seat not in self.seats or request.seat not in request.game.advisers

    def _as_heard(self, request: Request) -> Request:
        view = request.game.unheard(request.view, request.seat, self.seats, WITHHELD)
        # Each keeps its place, since games count messages. Whether it was valid would tell something, so that goes too.
        dialogue = tuple(
            Message(message.seat, WITHHELD) if message.seat in self.seats and message.seat != request.seat else message
            for message in request.dialogue
        )
        return replace(request, view=view, dialogue=dialogue)


def withholding(players: Sequence[Player], seats: Collection[int]) -> tuple[Player, ...]:
    """By seat. A player in several seats stays one player, so that it still gets one batch a round."""
    wrapped = {player: Withheld(player, seats) for player in players}
    return tuple(wrapped[player] for player in players)
