"""The one path of a model call, for both AutoGens: hold, send, retry, settle.

The path runs on a daemon thread while its caller waits. So the caller can walk away from a hung provider or store,
an event loop is never blocked, and Ctrl-C, which only the main thread gets, cannot part a hold from its settlement.
"""

from __future__ import annotations

import asyncio
import queue
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...runtime import background
from ...runtime.chat_run import ChatRun
from ...runtime.deadline import Deadline
from ...runtime.scope import POLL_SECONDS, Halt
from ..providers import UNKNOWN
from ..receipt import Receipt
from ..requests import ModelRequest
from ..tokens import byte_count
from .attempt import Attempt

Emit = Callable[[Any], None]
Send = Callable[[dict[str, Any], Receipt, Emit], Any]
"""Sends the params, and fills in the receipt. It emits each chunk of a stream, and returns the response if any."""
AsyncSend = Callable[[dict[str, Any], Receipt, Emit], Coroutine[Any, Any, Any]]


class ModelCall:
    """One call of a model client, which may make several requests. `model` and `per_thousand` are its config's."""

    def __init__(self, live: ChatRun, model: str | None = None, per_thousand: object = None) -> None:
        self.model = model
        self.per_thousand = per_thousand
        self.asked: ModelRequest | None = None
        """What a client with an SDK of its own was asked, in OpenAI's shapes."""
        self._live = live
        self._flights: list[_Flight] = []

    @property
    def was_seen(self) -> bool:
        return bool(self._flights)

    @property
    def cut_short(self) -> bool:
        return bool(self._flights) and self._flights[-1].receipt.cut_short

    @property
    def cut_by_us(self) -> bool:
        return any(last.receipt.cut_by == "limit" and last.attempt.bound.limit_is_ours for last in self._flights[-1:])

    def send(self, request: ModelRequest, send: Send, *, on_this_thread: bool = False) -> Iterator[Any]:
        """The chunks, and then, once the request is settled, the response."""
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def hand_back(*args: Any) -> Future[Any]:
            inbox.put(errand := _Errand(partial(send, *args), Future()))
            return errand.future

        flight = self._new_flight(request, inbox.put)
        try:
            background.start(partial(flight.fly, flight.through(hand_back) if on_this_thread else send))
            while not flight.is_over(item := _next_in(inbox)):
                if isinstance(item, _Errand):
                    item.run()
                elif item is not _NOTHING_YET:
                    yield item
        finally:
            flight.abandon()

    async def a_send(self, request: ModelRequest, send: AsyncSend) -> AsyncGenerator[Any, None]:
        """The same, for a `send` that must run on this event loop."""
        loop, inbox = asyncio.get_running_loop(), asyncio.Queue[Any]()
        flight = self._new_flight(request, lambda item: loop.call_soon_threadsafe(inbox.put_nowait, item))
        on_loop = flight.through(lambda *args: asyncio.run_coroutine_threadsafe(send(*args), loop))
        try:
            background.start(partial(flight.fly, on_loop))
            while not flight.is_over(item := await _a_next_in(inbox)):
                if item is not _NOTHING_YET:
                    yield item
        finally:
            flight.abandon()

    def charge_unseen(self, request: ModelRequest, receipt: Receipt) -> None:
        """The client has answered without a request through its SDK. All that is left is to charge for it."""
        written = receipt.completion_tokens or sum(map(byte_count, receipt.written)) or 1
        attempt = Attempt(
            self._live, request._replace(provider=UNKNOWN, params={**request.params, "max_tokens": written})
        )
        with suppress(Halt):
            attempt.hold()
        attempt.settle(receipt)

    def pass_on(self) -> None:
        """The client hands its request to another, where it is metered, so this one holds nothing."""
        for flight in self._flights:
            flight.attempt.release()

    def abandon(self) -> None:
        """Charge whatever was begun and not seen through."""
        for flight in self._flights:
            flight.abandon()

    def _new_flight(self, request: ModelRequest, post: Callable[[Any], object]) -> _Flight:
        self._flights.append(flight := _Flight(self._live, request, post))
        return flight


class _Flight:
    """One request and its retries. The caller's thread uses `is_over` and `abandon`; the rest is the worker's."""

    def __init__(self, live: ChatRun, request: ModelRequest, post: Callable[[Any], object]) -> None:
        self.attempt = Attempt(live, request)
        self.receipt = Receipt()
        self._live, self._request, self._post = live, request, post
        self._deadline: Deadline | None = None
        self._elsewhere: Future[Any] | None = None
        self._held_back: list[Any] = []
        self._has_emitted = self._is_done = False

    def is_over(self, item: object) -> bool:
        if isinstance(item, _End):
            self._is_done = True
            if item.error:
                raise item.error
            return True
        # Checked even while chunks keep coming: a trickle is no reason to miss a deadline.
        if item is _NOTHING_YET or self._deadline:
            (self._deadline or self._live).check()
        return False

    def abandon(self) -> None:
        if not self._is_done:
            self._is_done = True
            self.attempt.abandon()
            if self._elsewhere:
                self._elsewhere.cancel()

    def fly(self, send: Send) -> None:
        try:
            response = self._send_until_answered(send)
            for live in self._live.chain:
                live.refresh()
        except BaseException as error:
            self._post(_End(error))
        else:
            for item in (*self._held_back, *([] if response is None else [response]), _End(None)):
                self._post(item)

    def through(self, start: Callable[..., Future[Any]]) -> Send:
        """A `Send` that `start` begins on another thread, or on an event loop."""

        def send(*args: Any) -> Any:
            self._elsewhere = start(*args)
            if self._is_done:
                self._elsewhere.cancel()
            return self._elsewhere.result()

        return send

    def _send_until_answered(self, send: Send) -> Any:
        retries = 0
        while not self._is_done:
            attempt = self.attempt
            try:
                params = attempt.hold()
                self._deadline = Deadline(self._live, "call")
                try:
                    response = send(params, self.receipt, self._emit)
                except Exception as error:
                    self._deadline = None
                    if self._has_emitted or self._is_done:
                        raise
                    retries += self._wait_to_retry(error, retries)
                else:
                    self._deadline = None
                    attempt.settle(self.receipt)
                    return response
            except BaseException:
                attempt.forfeit()
                raise
            self.attempt, self.receipt = Attempt(self._live, self._request), Receipt()
        raise Halt

    def _wait_to_retry(self, error: Exception, retries: int) -> bool:
        """Raises `error` if there is to be no retry. False for one that does not count, as our own mistake."""
        failure = self._request.provider.read_error(error, retries)
        if failure.may_be_billed or failure.bills_prompt:
            self.attempt.forfeit(prompt_only=failure.bills_prompt)
        else:
            self.attempt.release()
        if failure.rejection and self.attempt.learn_from(failure.rejection):
            return False
        if failure.wait is None or retries >= self._request.max_retries:
            raise error
        if not self._live.pause(failure.wait):
            raise Halt from error
        return True

    def _emit(self, chunk: Any) -> None:
        if self._is_done:
            raise Halt
        self._has_emitted = True
        # A reader of structured output gives up at the cut, before the chunk that has the usage.
        self._held_back.append(chunk) if self.receipt.cut_short else self._post(chunk)


@dataclass(slots=True)
class _End:
    """The worker's last word."""

    error: BaseException | None


@dataclass(slots=True)
class _Errand:
    """Work that the worker hands back to the caller's thread."""

    work: Callable[[], Any]
    future: Future[Any]

    def run(self) -> None:
        try:
            self.future.set_result(self.work())
        except Exception as error:
            self.future.set_exception(error)


_NOTHING_YET = object()


def _next_in(inbox: queue.SimpleQueue[Any]) -> Any:
    try:
        return inbox.get(timeout=POLL_SECONDS)
    except queue.Empty:
        return _NOTHING_YET


async def _a_next_in(inbox: asyncio.Queue[Any]) -> Any:
    # Not `wait_for`, which before Python 3.12 can swallow a cancellation.
    tick = asyncio.get_running_loop().call_later(POLL_SECONDS, inbox.put_nowait, _NOTHING_YET)
    try:
        return await inbox.get()
    finally:
        tick.cancel()
