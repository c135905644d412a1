"""Asking the players of many episodes: all in one batch, or each episode by itself."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from collabtrain.episode import Turn
from collabtrain.players import Failure, Player, Request, ask

MOST_AT_ONCE = 256  # episodes

Questions = Sequence[tuple[Player, Request]]
Answer = tuple[int, Request, Turn | Failure]  # with the place of its episode


class Asking:
    """If every player is `concurrent`, no episode waits for another's message. Only `reply` runs on other threads."""

    def __init__(self, players: Collection[Player]) -> None:
        self._threads = ThreadPoolExecutor(MOST_AT_ONCE) if all(player.concurrent for player in players) else None
        self.waiting: dict[int, Future[list[Answer]]] = {}  # by the episode's place

    def answers(self, by_episode: Mapping[int, Questions]) -> list[Answer]:
        """All of an episode's come together, from this call or from a later one."""
        if self._threads is None:
            return _answers(by_episode)
        for questions in by_episode.values():
            for _, request in questions:
                _ = request.chat  # the game writes it on this thread, and it is kept
        for place, questions in by_episode.items():
            self.waiting[place] = self._threads.submit(_answers, {place: questions})
        done = wait(self.waiting.values(), return_when=FIRST_COMPLETED).done
        finished = [place for place, future in self.waiting.items() if future in done]
        return [answer for place in finished for answer in self.waiting.pop(place).result()]

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)


def _answers(by_episode: Mapping[int, Questions]) -> list[Answer]:
    places = [place for place, questions in by_episode.items() for _ in questions]
    due = [question for questions in by_episode.values() for question in questions]
    return [(place, request, reply) for place, (_, request), reply in zip(places, due, ask(due), strict=True)]
