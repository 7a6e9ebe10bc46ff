"""Work that can be walked away from.

Daemon threads, not an executor: both `asyncio.run` and the interpreter wait for an executor's threads on exit.
"""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def start(work: Callable[[], T]) -> Future[T]:
    """Run `work` on a thread of its own, with the caller's context variables."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True, name="autogen-policies").start()
    return future


async def off_loop(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(start(work))
