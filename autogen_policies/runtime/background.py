"""Work that can be walked away from.

Daemon threads, not an executor: both `asyncio.run` and the interpreter wait for an executor's threads on exit.
"""

from __future__ import annotations

import asyncio
import contextvars
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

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
