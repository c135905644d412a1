"""A person at the terminal."""

from collections.abc import Mapping, Sequence

from collabtrain.episode import Turn
from collabtrain.errors import UsageError
from collabtrain.games.game import Chat
from collabtrain.players import Player, Request
from collabtrain.terminal import say


class Human(Player):
    """Reads exactly the conversation that a model would. A line that ends in a backslash goes on."""

    name = "human"

    def __init__(self) -> None:
        self._shown: Chat = []

    def describe(self) -> Mapping[str, str]:
        return {"name": self.name}

    def reply(self, requests: Sequence[Request]) -> list[Turn]:
        return [self._reply(request) for request in requests]

    def _reply(self, request: Request) -> Turn:
        chat = request.chat
        same = next(
            (index for index, (a, b) in enumerate(zip(chat, self._shown, strict=False)) if a != b), len(self._shown)
        )
        for message in chat[min(same, len(chat) - 1) :]:
            say(("You: " if message["role"] == "assistant" else "\n") + message["content"])
        try:
            text = input(f"seat {request.seat}> ")
            while text.endswith("\\"):
                text = text[:-1] + "\n" + input("... ")
        except EOFError:
            raise UsageError("The input ended before the episode did.") from None
        self._shown = [*chat, {"role": "assistant", "content": text.strip()}]
        return Turn(text.strip())
