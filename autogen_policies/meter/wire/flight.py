"""The one path of a model request: hold, send, read, settle, and send again if a change of ours has spoiled it.

The path runs apart from its caller, who only waits: on a daemon thread for a sync caller, and as a task for an async
one, with holds and stores on a thread. So the caller can walk away from a hung provider or store, an event loop is
never blocked, and Ctrl-C, which only the main thread gets, cannot part a hold from its settlement. A stream is read
as fast as it comes, so one that its caller drops is still settled, and keeps no other call waiting.

The path is written once, as a coroutine. For a sync caller nothing in it ever suspends.
"""

from __future__ import annotations

import asyncio
import inspect
import queue
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from ...core.errors import WiringError
from ...core.outcome import Incomplete, error_for
from ...core.stop import stop_for
from ...runtime import background
from ...runtime.background import Deadline, refresh
from ...runtime.chat_run import ChatRun
from ...runtime.frame import current_scope, guard_here
from ...runtime.scope import POLL_SECONDS, Halt
from ...runtime.threads import CallRefused, survivable
from ..dialects import CHAT, COMPLETIONS, found, last
from ..rates import Params
from ..receipt import EventLines
from ..requests import ModelRequest
from .attempt import Attempt

T = TypeVar("T")

# How long a stream that its caller has closed is read on, for a bill that is far less than its hold.
_DRAIN_SECONDS = 10
_NOTHING_YET = object()

is_under_sdk = ContextVar("autogen_policies_is_under_sdk", default=False)
_is_sending = ContextVar("autogen_policies_is_sending", default=False)
_tasks: dict[asyncio.Task[None], asyncio.AbstractEventLoop] = {}


class PastRetries(BaseException):
    """Carries an error of ours past an SDK that would retry it, and then report a broken connection."""


def is_watched() -> bool:
    """False outside every scope, and for the library below one whose request is being metered."""
    return current_scope() is not None and not _is_sending.get()


def past_retries(error: BaseException) -> BaseException:
    is_ours = isinstance(error, Incomplete | WiringError | CallRefused)
    return PastRetries(error) if is_ours and is_under_sdk.get() else error


@dataclass(slots=True)
class Answer:
    """A library's response. It has a `body`, as bytes or as parsed JSON, or else it is a stream of `chunks`."""

    response: Any
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None
    chunks: Any = None
    events_in: Callable[[Any], Iterable[Any]] | None = None
    """The JSON events in a chunk, unless the chunks are the bytes of lines."""
    close: Callable[[], Any] = lambda: None


Send = Callable[[Params], Any]
"""Sends the params once, and gives an `Answer`. It is async for an async caller."""


@dataclass(slots=True)
class _End:
    """The last thing that the path posts to its caller."""

    error: BaseException | None


class DirectRun:
    """The run of its own that a call gets when it is made in a job or a launched program, outside any chat."""

    def __init__(self) -> None:
        guard = guard_here()
        assert guard is not None
        self.live = ChatRun(guard, current_scope())

    def conduct(self, call: Callable[[], T]) -> T:
        try:
            self.begin()
            result = call()
        except BaseException as error:
            if refusal := self.failed(error):
                raise refusal from None
            raise
        self.end()
        return result

    def begin(self) -> None:
        self.live.begin()
        refresh(self.live)

    def end(self) -> None:
        live = self.live

        def finish() -> None:
            # Soft budgets look at the bill only after a message.
            live.observe({"role": "user", "content": ""}, live.reader)
            live.end_chat(lambda: ("ended", stop_for("direct_call")))

        live.conduct(finish)

    def failed(self, error: BaseException) -> BaseException | None:
        """End the run. If the call was refused, give the `Incomplete` to raise in the place of `error`."""
        self.live.halted() if isinstance(error, Halt) else self.live.fail(error)
        self.live.close()
        return error_for(self.live.outcome) if isinstance(error, Halt) else None


class Flight:
    """One request. Its caller gets a whole answer, or the end of a stream, only once the request is settled."""

    def __init__(self, place: ChatRun | DirectRun, request: ModelRequest, is_autogens: bool) -> None:
        self.request = request
        self._direct = place if isinstance(place, DirectRun) else None
        self._live = place.live if isinstance(place, DirectRun) else place
        self.attempt = Attempt(self._live, request)
        self._is_autogens = is_autogens
        self._deadline: Deadline | None = None
        self._task: asyncio.Task[None] | None = None
        self._blocked_loop: asyncio.AbstractEventLoop | None = None
        self._dropped_at: float | None = None
        self._answered: Attempt | None = None
        self._is_abandoned = self._is_over = False

    @property
    def answered(self) -> Attempt:
        """The attempt whose reply the caller got."""
        return self._answered or self.attempt

    def fetch(self, send: Send) -> Answer:
        answer: Answer = next(rest := self._results(send))
        return answer if answer.chunks is None else replace(answer, chunks=rest)

    async def a_fetch(self, send: Send) -> Answer:
        answer: Answer = await anext(rest := self._a_results(send))
        if answer.chunks is not None:
            return replace(answer, chunks=rest)
        await rest.aclose()
        return answer

    def abandon(self) -> None:
        """Charge whatever was begun and not seen through."""
        if not self._is_over and not self._is_abandoned:
            self._is_abandoned = True
            self.attempt.give_up()
            if self._task and not self._task.get_loop().is_closed():
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    # The caller's side.

    def _results(self, send: Send) -> Generator[Any, None, None]:
        """The answer, and then each chunk if it is a stream."""
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with suppress(RuntimeError):
            self._blocked_loop = asyncio.get_running_loop()
        try:
            background.start(partial(next, self._fly(send, inbox.put).__await__(), None))
            while not self._ends_with(item := _next_in(inbox)):
                if item is not _NOTHING_YET:
                    yield item
        except GeneratorExit:
            self._drop()
            raise
        except BaseException as error:
            self.abandon()
            if (refusal := self._refusal(error)) is not error:
                raise refusal from None
            raise

    async def _a_results(self, send: Send) -> AsyncGenerator[Any, None]:
        loop, inbox = asyncio.get_running_loop(), asyncio.Queue[Any]()
        self._task = loop.create_task(self._fly(send, inbox.put_nowait))
        _tasks[self._task] = loop
        self._task.add_done_callback(_tasks.pop)
        try:
            while not self._ends_with(item := await _a_next_in(inbox)):
                if item is not _NOTHING_YET:
                    yield item
        except GeneratorExit:
            self._drop()
            raise
        except BaseException as error:
            self.abandon()
            refusal = await self._blocking(self._refusal, error) if self._direct else self._refusal(error)
            if refusal is not error:
                raise refusal from None
            raise

    def _ends_with(self, item: object) -> bool:
        if isinstance(item, _End):
            if item.error:
                raise item.error
            return True
        # Checked even while chunks keep coming: a trickle is no reason to miss a deadline.
        if not self._is_over and (item is _NOTHING_YET or self._deadline):
            (self._deadline or self._live).check()
        if self._direct and self._is_over and not self._live.is_open:
            self._live.audience.keep(self._live.outcome, None)  # `guard.outcome` goes by the thread or task.
        return False

    def _drop(self) -> None:
        self._dropped_at, self.attempt.is_dropped = time.monotonic(), True

    def _refusal(self, error: BaseException) -> BaseException:
        """What to raise for `error`. A direct call's run ends here, which may wait for a store."""
        if self._direct:
            return past_retries(self._direct.failed(error) or error)
        return past_retries(survivable(error) if isinstance(error, Halt) else error)

    # The path.

    async def _fly(self, send: Send, post: Callable[[Any], object]) -> None:
        failure: BaseException | None = None
        kept: list[Any] = []
        try:
            if self._direct:
                await self._blocking(self._direct.begin)
            kept = await self._send_until_answered(send, post)
            if self._direct:
                await self._blocking(self._direct.end)
        except BaseException as error:
            self.attempt.give_up(type(error).__name__)
            failure, kept = error, []
            if self._direct and self.attempt.stream_ended and not self._is_abandoned:  # Nobody may be reading.
                background.start(partial(self._direct.failed, error))
            if isinstance(error, GeneratorExit):
                raise
        self._is_over = True
        for item in (*kept, _End(failure)):
            post(item)

    async def _send_until_answered(self, send: Send, post: Callable[[Any], object]) -> list[Any]:
        """Returns what is left to hand to the caller. `cut` is a reply that will do if no better one is afforded."""
        cut: Answer | None = None
        while True:
            attempt, cut_at = self.attempt, (self.answered.bound.limit or 0) if cut else 0
            try:
                if self._is_abandoned:
                    raise Halt
                params = await self._blocking(attempt.hold, cut_at, partial(_is_free, self._blocked_loop))
            except Halt:
                if cut is None or self._is_abandoned:
                    raise
                return [cut]
            self._deadline = Deadline(self._live, "call")
            try:
                answer = await self._send(send, params)
            except Exception as error:
                self._deadline = None
                if not await self._blocking(attempt.broke, error):
                    raise
            else:
                attempt.headers = answer.headers
                if answer.chunks is not None:
                    return await self._relay(answer, params, post)
                self._deadline = None
                if answer.status >= 300:
                    text = answer.body.decode(errors="replace") if isinstance(answer.body, bytes) else str(answer.body)
                    if not await self._blocking(attempt.refused, answer.status, text):
                        self._answered = attempt
                        return [answer]
                else:
                    (attempt.receipt.read_body if isinstance(answer.body, bytes) else attempt.receipt.read)(answer.body)
                    self._answered, cut = attempt, answer
                    if not await self._blocking(attempt.settle):
                        return [answer]
            self.attempt = Attempt(self._live, self.request)

    async def _send(self, send: Send, params: Params) -> Answer:
        _is_sending.set(True)
        try:
            answer: Answer = await send(params) if self._task else send(params)
            return answer
        finally:
            _is_sending.set(False)

    async def _relay(self, answer: Answer, sent: Params, post: Callable[[Any], object]) -> list[Any]:
        attempt, receipt, kept = self.attempt, self.attempt.receipt, []
        lines = EventLines(
            receipt, partial(self._edited, sent) if self.request.dialect in (CHAT, COMPLETIONS) else None
        )
        attempt.stream_ended = threading.Event()
        post(answer)
        try:
            async for chunk in _each_of(answer.chunks):
                if answer.events_in is None:
                    chunk = lines.feed(chunk)
                for event in answer.events_in(chunk) if answer.events_in else ():
                    receipt.read(event)
                # A reader stops at "[DONE]", and one of structured output at the cut. By then we must have settled.
                kept.append(chunk) if lines.is_done or receipt.cut_by else post(chunk)
                if self._is_abandoned or (self._is_not_worth_reading() and not lines.is_done):
                    await self._blocking(lambda: attempt.give_up(None).result())
                    return []
                if lines.is_done and not attempt.stream_ended.is_set():
                    await self._blocking(attempt.settle)
                    while kept and not self._direct:
                        post(kept.pop(0))
        finally:
            self._deadline = None
            if inspect.isawaitable(closing := answer.close()):
                await closing
        kept += filter(None, [lines.finish()])
        if not attempt.stream_ended.is_set():
            await self._blocking(attempt.settle)
        return kept

    def _is_not_worth_reading(self) -> bool:
        if self._dropped_at is None:
            return False
        return not self.attempt.holds_output or time.monotonic() - self._dropped_at > _DRAIN_SECONDS

    def _edited(self, sent: Params, event: dict[str, Any]) -> dict[str, Any] | None:
        """A stream's event that has its usage, as the caller can take it."""
        said = found(event, "choices.*.finish_reason choices.*.text choices.*.delta.content choices.*.delta.tool_calls")
        if self._is_autogens:
            # Gateways put an empty choice beside the usage, from which AutoGen would take that the reply never ended.
            return {**event, "choices": []} if event.get("choices") and not any(said) else event
        # Code that did not ask for the usage may read `choices[0]` of every chunk.
        wanted = "stream_options.include_usage"
        return None if not event.get("choices") and last(sent, wanted) != last(self.request.params, wanted) else event

    async def _blocking(self, work: Callable[..., T], *arguments: Any) -> T:
        return await background.off_loop(partial(work, *arguments)) if self._task else work(*arguments)


def _is_free(blocked: asyncio.AbstractEventLoop | None) -> bool:
    """A sync caller who blocks an event loop would wait for ever behind a request that needs that loop."""
    return blocked is None or blocked not in _tasks.copy().values()


async def _each_of(chunks: Any) -> AsyncGenerator[Any, None]:
    if isinstance(chunks, AsyncIterable):
        async for chunk in chunks:
            yield chunk
    else:
        for chunk in chunks:
            yield chunk


def _next_in(inbox: queue.SimpleQueue[Any]) -> Any:
    try:
        return inbox.get(timeout=POLL_SECONDS)
    except queue.Empty:
        return _NOTHING_YET


async def _a_next_in(inbox: asyncio.Queue[Any]) -> Any:
    if not inbox.empty():
        return inbox.get_nowait()
    # Not `wait_for`, which before Python 3.12 can swallow a cancellation.
    tick = asyncio.get_running_loop().call_later(POLL_SECONDS, inbox.put_nowait, _NOTHING_YET)
    try:
        return await inbox.get()
    finally:
        tick.cancel()
