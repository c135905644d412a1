"""One run of a program: a task on the event loop, whose client's requests wait here for their replies."""

import asyncio
import contextvars
import enum
import numbers
import signal
import socket
import sysconfig
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
import openai

from collabtrain.episode import Turn
from collabtrain.errors import UsageError, first_line
from collabtrain.programs.event_loop import run_until_done
from collabtrain.programs.protocol import Order, read_order, response_to

TICKS = 20  # in which a run's time is counted
SPINS = 50  # of the event loop, in which the further calls of a `gather` arrive
PATIENCE_SECONDS = 0.1  # for a further call, before those that wait are answered
CLEANUP_SECONDS = 1.0  # for the `finally` clauses of runs that were stopped

_LIBRARIES = (str(Path(__file__).parents[1]), *(sysconfig.get_path(name) for name in ("stdlib", "purelib")))
# Of a service that the program itself uses. Any other error, even a database's, may come from what a model wrote.
_OUTAGES = (
    *(ConnectionError, socket.gaierror, httpx2.NetworkError, httpx2.TimeoutException),
    *(openai.APIConnectionError, openai.RateLimitError, openai.InternalServerError),
)
_current: contextvars.ContextVar["Run"] = contextvars.ContextVar("run")


class Waiting(NamedTuple):
    order: Order
    reply: asyncio.Future[list[Turn]]


class Run:
    """It ends with an `answer`, with a `fault`, or with a `refusal` that stops the job."""

    def __init__(
        self, program: Callable[[openai.AsyncOpenAI], Awaitable[object]], max_calls: int, seconds: float
    ) -> None:
        self.program = program
        self.max_calls = max_calls
        self.seconds = seconds
        self.ending = ""
        self.answer = ""
        self.fault = ""
        self.frames = traceback.StackSummary()  # of the fault
        self.trace = ""  # as Python prints it, with its causes
        self.is_outage = False  # whether a service that is down caused the fault
        self.refusal: UsageError | None = None
        self.waiting: list[Waiting] = []
        self.replies: list[tuple[Waiting, list[Turn]]] = []  # that it gets when it resumes
        self.task: asyncio.Task[None] | None = None
        self.going: set[asyncio.Task[Any]] = set()  # that task and those that it started, until each is done
        self._settled: asyncio.Future[None] | None = None
        self._calls = 0
        self._ticks = 0

    @property
    def line(self) -> str:
        """Where in the user's own code the fault was, if that is known."""
        own = [frame for frame in self.frames if not frame.filename.startswith(_LIBRARIES)]
        own = [frame for frame in own if "collabenvs" not in Path(frame.filename).parts]
        return f" ({own[-1].filename}, line {own[-1].lineno}, in {own[-1].name})" if own else ""

    @property
    def is_busy(self) -> bool:
        return not self.ending and not self.waiting

    def resume(self) -> asyncio.Future[None]:
        """Done once the run has ended, or waits for a reply."""
        self._settled = asyncio.get_running_loop().create_future()
        self.task = self.task or self.own(asyncio.create_task(self._main()))
        for call, turns in self.replies:
            if not call.reply.done():
                call.reply.set_result(turns)
        self.replies.clear()
        if self.ending:
            self._settle()
        return self._settled

    def own(self, task: asyncio.Task[Any]) -> asyncio.Task[Any]:
        self.going.add(task)
        task.add_done_callback(self.going.discard)
        return task

    def take_calls(self) -> list[Waiting]:
        calls, self.waiting = self.waiting, []
        return [call for call in calls if not call.reply.cancelled()]

    def stop(self, ending: str, fault: str = "") -> None:
        if not self.ending:
            self.ending, self.fault = ending, fault
        for call in self.take_calls():
            call.reply.cancel()
        if self.task:
            self.task.cancel()
        self._settle()

    def tick(self) -> bool:
        """Counts some of its time, and says whether that has run out."""
        self._ticks += 1
        if self._ticks > TICKS:
            self.stop("time limit", f"it neither called nor returned for {self.seconds:g} seconds (program_timeout)")
        return self._ticks > TICKS

    def _settle(self) -> None:
        if self._settled and not self._settled.done():
            self._settled.set_result(None)

    async def _main(self) -> None:
        _current.set(self)
        asyncio.get_running_loop().set_task_factory(_new_task)  # type: ignore[arg-type]
        try:
            answer = await self.program(self._client())
        except (Exception, asyncio.CancelledError, SystemExit) as error:  # a user's code may raise anything
            if isinstance(error, SystemExit) and error.code == 128 + signal.SIGTERM:  # the job is being stopped
                raise
            self.trace = "".join(traceback.format_exception(error))
            cause = _first_of_group(error)
            self.frames = traceback.extract_tb(cause.__traceback__)
            self.is_outage = not self.ending and _is_outage(error)
            self.stop("error", f"it raised {type(cause).__name__}: {first_line(cause)}")
        else:
            if isinstance(answer, enum.Enum):  # whose own text is "Label.REFUND"
                answer = answer.value
            if isinstance(answer, str | numbers.Number):
                self.answer = str(answer)
                self.stop("answered")
            else:
                self.stop("error", f"it returned {answer!r:.60}, and not its answer as a text")
        finally:  # as `asyncio.run` does, or they would run on during later episodes
            for task in self.going - {self.task}:
                task.cancel()

    def _client(self) -> openai.AsyncOpenAI:
        connection = httpx2.AsyncClient(transport=httpx2.MockTransport(self._serve), trust_env=False)
        address = "http://collabtrain.invalid/v1"
        client = openai.AsyncOpenAI(base_url=address, api_key="none", max_retries=0, http_client=connection)
        client._platform = "Unknown"  # or a thread looks it up, and the first calls arrive in any order
        return client

    async def _serve(self, request: httpx2.Request) -> httpx2.Response:
        """A run that is stopped is cancelled, since a program may catch an error and go on."""
        try:
            order = read_order(request)
            self._calls += order.choices
        except UsageError as error:
            self.refusal = error
            self.stop("error")
        if self._calls > self.max_calls:
            self.stop("call limit", f"it made more than {self.max_calls} calls (max_calls)")
        if self.ending:
            raise asyncio.CancelledError
        self._ticks = 0
        self.waiting.append(Waiting(order, asyncio.get_running_loop().create_future()))
        self._settle()
        return response_to(order, await self.waiting[-1].reply)


def _new_task(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:
    task = asyncio.Task(work, loop=loop, **options)
    run = _current.get(None)
    return run.own(task) if run else task


def _first_of_group(error: BaseException) -> BaseException:
    """A `TaskGroup` wraps the error that says what went wrong."""
    return _first_of_group(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _is_outage(error: BaseException) -> bool:
    """Libraries wrap such an error in one of their own, so its causes count too."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and (cause := _first_of_group(cause)) not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    return any(isinstance(each, _OUTAGES) for each in chain)


def advance(runs: Sequence[Run], seconds: float, others_wait: bool) -> None:
    """Until each has ended or waits for a reply. `seconds` is their time limit.

    A run that waits for a reply, among these or the others, may hold a lock that the rest need. So they are left busy
    once none of them gets further, and their time counts only while no call waits.
    """

    async def settle() -> None:
        clock = asyncio.get_running_loop().time
        busy, ticked = {run.resume(): run for run in runs}, clock()
        while busy := {settled: run for settled, run in busy.items() if not run.waiting and not settled.done()}:
            done, pending = await asyncio.wait(busy, timeout=min(PATIENCE_SECONDS, seconds / TICKS))
            if others_wait or any(run.waiting for run in runs):
                if not done:
                    break
            elif clock() - ticked >= seconds / TICKS:
                ticked = clock()
                for settled in pending:  # one tick, however long another run has blocked the loop
                    busy[settled].tick()
        for _ in range(SPINS):
            await asyncio.sleep(0)

    run_until_done(settle(), seconds / TICKS, _interrupt)


def finish(runs: Sequence[Run], seconds: float) -> None:
    """Stops those that are still going."""

    async def stop() -> None:
        for run in runs:
            run.stop("error")
        if going := [task for run in runs for task in run.going]:
            await asyncio.wait(going, timeout=CLEANUP_SECONDS)

    run_until_done(stop(), seconds / TICKS, _interrupt)


def _interrupt() -> None:
    """Charges the run whose code holds the thread, as in `time.sleep` or an endless loop."""
    run = _current.get(None)
    if run and run.tick():
        raise asyncio.CancelledError
