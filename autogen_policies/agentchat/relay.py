"""Reading a stream that may have to be walked away from."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from ..guarding.live_run import POLL_SECONDS, Halt
from . import frame as frames
from .frame import Frame

T = TypeVar("T")


async def relay(stream: AsyncGenerator[T, None], frame: Frame, check: Callable[[], None]) -> AsyncGenerator[T, None]:
    """The items of `stream`, which is paused while each is dealt with. `check` raises to abandon it.

    One task runs the whole stream, because tracing spans and cancel scopes stay open across its yields.
    """
    loop = asyncio.get_running_loop()
    slot: asyncio.Future[T] = loop.create_future()
    wanted = asyncio.Event()

    async def pump() -> None:
        with frames.entered(frame):
            async with aclosing(stream):
                async for item in stream:
                    wanted.clear()
                    slot.set_result(item)
                    await wanted.wait()

    task = asyncio.create_task(pump())
    try:
        while True:
            either: list[asyncio.Future[Any]] = [task, slot]
            await asyncio.wait(either, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if slot.done():
                yield slot.result()
                slot = loop.create_future()
            elif task.done():
                task.result()
                return
            check()
            wanted.set()
    finally:
        task.cancel()
        task.add_done_callback(_ignore_ending)
        if not task.done():
            await asyncio.wait([task], timeout=POLL_SECONDS)


async def unless_abandoned(work: Callable[[], Awaitable[None]], frame: Frame) -> None:
    """For work that is neither a model call nor a tool, and so has only the run's own deadline."""

    async def as_stream() -> AsyncGenerator[None, None]:
        await work()
        yield

    async for _ in relay(as_stream(), frame, frame.session.check):
        pass


def _ignore_ending(task: asyncio.Task[None]) -> None:
    with suppress(Halt, Exception, asyncio.CancelledError):
        task.result()
