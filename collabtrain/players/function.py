"""A function from a chat to a text, as a player."""

import copy
import inspect
import pkgutil
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from collabtrain.episode import Turn
from collabtrain.errors import UsageError, first_line
from collabtrain.games.faults import with_line
from collabtrain.games.game import Chat
from collabtrain.models.reasoning import split_thinking
from collabtrain.players import Failure, Player, PlayerError, Request, Sampling
from collabtrain.players.limits import cut_to
from collabtrain.players.referee import ReadingRequest
from collabtrain.players.waiting import map_concurrently, wait_for
from collabtrain.records.fingerprint import source_digest

ChatFunction = Callable[[Chat], str | Awaitable[str]]
GIVE_UP = 8  # errors in a row, after which the rest of a batch is not asked


class FunctionPlayer(Player):
    """A plain function is called for one chat after another, and an `async` one for `concurrency` at once."""

    def __init__(self, function: ChatFunction, name: str | None, sampling: Sampling, concurrency: int = 16) -> None:
        if concurrency < 1:
            raise UsageError("concurrency must be above 0.")
        self.function = function
        self.sampling = sampling
        self.concurrency = concurrency
        self.digest = source_digest([function, _settings_of(function)])
        self.name = name or _name_of(function, self.digest)
        self._errors_in_a_row: list[Failure] = []
        try:
            inspect.signature(function).bind([])
        except ValueError:  # a built-in that has no signature
            pass
        except TypeError as error:
            raise UsageError(f"The player {self.name} must take one argument, the chat: {error}.") from error

    def describe(self) -> dict[str, Any]:
        return {"player_digest": self.digest, "name": self.name, "max_new_tokens": self.sampling.max_new_tokens}

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        chats = [copy.deepcopy(request.chat) for request in requests]  # the function may change what it is given
        self._errors_in_a_row = []
        texts = list(map(self._call, chats))
        if any(map(inspect.isawaitable, texts)):
            texts = wait_for(map_concurrently(self._await, texts, self.concurrency), "functions")
        return [self._reply(request, text) for request, text in zip(requests, texts, strict=True)]

    def _call(self, chat: Chat) -> Any:
        """A text, a `Failure`, or something to await."""
        if len(self._errors_in_a_row) >= GIVE_UP:
            return self._errors_in_a_row[-1]
        try:
            result = self.function(chat)
        except Exception as error:  # a user's code may raise anything
            return self._failure(f"raised {with_line(error)}", error)
        return result if inspect.isawaitable(result) else self._checked(result)

    async def _await(self, result: Any) -> str | Failure:
        if not inspect.isawaitable(result):
            return result
        if len(self._errors_in_a_row) >= GIVE_UP and inspect.iscoroutine(result):
            result.close()
            return self._errors_in_a_row[-1]
        try:
            return self._checked(await result)
        except (Exception, SystemExit) as error:  # an exit would end the loop's thread, and we would wait for ever
            return self._failure(f"raised {with_line(error)}", error)

    def _checked(self, result: object) -> str | Failure:
        if not isinstance(result, str):
            return self._failure(f"returned {result!a:.80}. Return the message as a str.")
        self._errors_in_a_row.clear()
        return result

    def _failure(self, what: str, cause: BaseException | None = None) -> Failure:
        error = PlayerError(f"The player {self.name} {what}")
        error.__cause__ = cause
        self._errors_in_a_row.append(Failure("error", lost=True, final=True, error=error))
        return self._errors_in_a_row[-1]

    def _reply(self, request: Request, text: str | Failure) -> Turn | Failure:
        if isinstance(text, Failure):
            if text.error and type(request) not in (Request, ReadingRequest):  # a judge's question has no rollout
                raise text.error
            return text
        thinking, message = split_thinking(text)
        turn = Turn(message, thinking)
        # Other limits only save a model's time, which a function has already spent.
        is_rule = request.is_turn and request.game.limit_is_rule(request.view, request.seat, request.dialogue)
        if is_rule or self.sampling.max_new_tokens:
            return cut_to(turn, self.sampling.message_budget(request))
        return turn


def import_player(address: str) -> object:
    """What `module:name` stands for."""
    try:
        return pkgutil.resolve_name(address)
    except Exception as error:  # importing runs the user's module
        raise UsageError(
            f"Cannot load the player {address}: {first_line(error).rstrip('.')}. Give module:function, with the "
            "module's folder on PYTHONPATH, or else scripted:NAME or openai:MODEL@BASE_URL."
        ) from error


def _settings_of(function: ChatFunction) -> dict[str, str | float]:
    """Of a callable object or a method's, such as a model's name or a temperature. Counts and logs are left out."""
    attributes = getattr(getattr(function, "__self__", function), "__dict__", {})
    return {name: value for name, value in attributes.items() if isinstance(value, str | float)}


def _name_of(function: ChatFunction, digest: str) -> str:
    """Lambdas, closures, partials and objects share their names, so they also get a part of their digest."""
    named = function if hasattr(function, "__qualname__") else type(function)
    name = f"{named.__module__}:{named.__qualname__}"
    return name if inspect.isfunction(function) and "<" not in name else f"{name}#{digest[:6]}"
