"""Waiting for coroutines from code that has no event loop."""

import asyncio
import functools
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


@functools.cache
def _event_loop(thread: str) -> asyncio.AbstractEventLoop:
    """On a thread of its own, since a notebook's has a loop already. As a daemon, it never delays an exit."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=thread, daemon=True).start()
    return loop


def wait_for(work: Coroutine[None, None, T], thread: str) -> T:
    """Ctrl-C cancels the work. Each `thread` keeps its loop, since an async client is bound to the first it meets."""
    future = asyncio.run_coroutine_threadsafe(work, _event_loop(thread))
    try:
        return future.result()
    finally:
        future.cancel()


async def map_concurrently(work: Callable[[T], Awaitable[R]], items: Sequence[T], most: int) -> list[R]:
    """The results in order, with `most` in flight. An error cancels the rest."""
    places = asyncio.Semaphore(most)

    async def in_turn(item: T) -> R:
        async with places:
            return await work(item)

    pending = [asyncio.create_task(in_turn(item)) for item in items]
    try:
        return await asyncio.gather(*pending)
    finally:
        for task in pending:
            task.cancel()
