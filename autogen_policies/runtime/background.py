"""Work that can be walked away from, and waiting for it as long as the run's time limits allow.

Daemon threads, not an executor: both `asyncio.run` and the interpreter wait for an executor's threads on exit.
"""

from __future__ import annotations

import asyncio
import contextvars
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Literal, TypeVar

from ..core.limits import out_of_time
from .scope import POLL_SECONDS, Halt, Scope

T = TypeVar("T")


_IDLE_SECONDS = 1

_Work = tuple[contextvars.Context, Callable[[], Any], Future[Any]]

# The inboxes of idle threads. Starting a thread for each model call would cost more than all the checks together.
_idle: list[queue.SimpleQueue[_Work]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


current_work: contextvars.ContextVar[Future[Any] | None] = contextvars.ContextVar("autogen_policies_work", default=None)


def start(work: Callable[[], T]) -> Future[T]:
    """Run `work` at once on another thread, with the caller's context variables."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        thread = threading.Thread(target=_serve, args=(inbox,), daemon=True, name="autogen-policies")
        contextvars.Context().run(thread.start)  # It serves every run, so it must belong to none.
    inbox.put((contextvars.copy_context(), work, future))
    return future


async def off_loop(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(start(work))


def cancel_quietly(task: asyncio.Future[Any]) -> None:
    """Cancel a task whose result nobody may read, so that asyncio does not log its exception as unseen."""
    task.cancel()
    task.add_done_callback(lambda _: task.cancelled() or task.exception())


def is_under_way() -> bool:
    """Whether the caller is, or was started by, background work that has not finished."""
    future = current_work.get()
    return future is not None and not future.done()


def _serve(inbox: queue.SimpleQueue[_Work]) -> None:
    while True:
        try:
            _do(*inbox.get(timeout=_IDLE_SECONDS), inbox)
        except queue.Empty:
            with suppress(ValueError):  # Someone has just taken this inbox, so work is on its way.
                _idle.remove(inbox)
                return


def _do(
    context: contextvars.Context, work: Callable[[], T], future: Future[T], inbox: queue.SimpleQueue[_Work]
) -> None:
    try:
        context.run(current_work.set, future)
        result = context.run(work)
    except BaseException as error:
        _idle.append(inbox)
        future.set_exception(error)
    else:
        _idle.append(inbox)
        future.set_result(result)


class Deadline:
    """The time left for one piece of work, which begins now. Its methods raise `Halt` to abandon the work."""

    def __init__(self, live: Scope, scope: Literal["call", "tool", "run"]) -> None:
        self._live = live
        self._scope = scope
        self._began = live.stopwatch.elapsed() if live.limits.time else 0

    def call(self, work: Callable[[], T]) -> T:
        """Run `work` on another thread."""
        future = start(work)
        while futures.wait([future], POLL_SECONDS).not_done:
            self.check()
        return future.result()

    async def wait_for(self, work: Awaitable[T]) -> T:
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
                self.check()
        finally:
            cancel_quietly(task)
        return task.result()

    def check(self) -> None:
        if self.overran():
            self._live.halted()
            raise Halt
        self._live.check()

    def overran(self) -> bool:
        """Whether the work has passed `per_call` or `per_tool`; if so, the run is told to stop."""
        for live, limit in self._live.limits.time:
            allowed = {"call": limit.per_call, "tool": limit.per_tool}.get(self._scope)
            if allowed is not None and self._live.stopwatch.elapsed() - self._began >= allowed:
                live.request_stop("fuse", out_of_time(self._scope, allowed))
                return True
        return False


def waits_for_tools(live: Scope) -> bool:
    return any(not limit.interrupt_tools for _, limit in live.limits.time)


def interrupts_tools(live: Scope) -> bool:
    """Whether a tool that is not async must leave the chat's thread, so that it can be abandoned."""
    return any(limit.seconds or limit.per_tool for _, limit in live.limits.time) and not waits_for_tools(live)


def refresh(live: Scope) -> None:
    """As a run begins, let the policies that watch a store read it, for as long as the run's time allows."""
    if live.requirements.refreshes:
        with suppress(Halt):
            Deadline(live, "run").call(live.refresh)


async def a_refresh(live: Scope) -> None:
    if live.requirements.refreshes:
        await off_loop(lambda: refresh(live))
