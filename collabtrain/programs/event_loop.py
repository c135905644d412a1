"""The event loop of programs. It runs on the caller's thread, where their modules made their connections."""

import asyncio
import functools
import signal
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()


class _OwnThreads(Executor):
    """In a pool, threads that hang would hold up every later run, and the job's exit."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(function(*args, **kwargs))
            except BaseException as error:  # the run that awaits it gets it
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future


class _PausingLoop(asyncio.SelectorEventLoop):
    """Its clock stands still while the models answer, so that no time-out of a program depends on the batch."""

    _elapsed = 0.0
    _since: float | None = None

    def time(self) -> float:
        return self._elapsed if self._since is None else self._elapsed + time.monotonic() - self._since

    def run_in_executor(self, executor: Any, *work: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        return super().run_in_executor(executor or _OwnThreads(), *work)

    def run_forever(self) -> None:
        self._since = time.monotonic()
        try:
            super().run_forever()
        finally:
            self._elapsed, self._since = self.time(), None


@functools.cache
def _loop() -> _PausingLoop:
    """Always the same one, since a module's locks and pools are bound to the first that they meet."""
    return _PausingLoop()


def run_until_done(work: Coroutine[None, None, None], seconds: float, on_tick: Callable[[], None]) -> None:
    """On the main thread, `on_tick` interrupts whatever is running, every so many seconds."""
    with _lock:
        task = _loop().create_task(work)
        try:
            if _has_running_loop():  # as in a notebook; a thread can run only one
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(_loop().run_until_complete, task).result()
            else:
                with _ticking(seconds, on_tick):
                    _loop().run_until_complete(task)
        finally:
            task.cancel()


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@contextmanager
def _ticking(seconds: float, on_tick: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "setitimer"):
        yield
        return
    handler = signal.signal(signal.SIGALRM, lambda number, frame: on_tick())
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
