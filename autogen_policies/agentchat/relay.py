"""Reading a stream that may have to be walked away from."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, TypeVar

from ..runtime.frame import Entered, Frame
from ..runtime.scope import POLL_SECONDS

T = TypeVar("T")


async def relay(stream: AsyncGenerator[T, None], frame: Frame, check: Callable[[], None]) -> AsyncGenerator[T, None]:
    """The items of `stream`, which is paused while each is dealt with. `check` raises to abandon it.

    One task runs the whole stream, because tracing spans and cancel scopes stay open across its yields.
    """
    loop = asyncio.get_running_loop()
    slot: asyncio.Future[T] = loop.create_future()
    wanted = asyncio.Event()

    async def pump() -> None:
        with Entered(frame):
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
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # Lest asyncio log it as unseen.
        if not task.done():
            await asyncio.wait([task], timeout=POLL_SECONDS)
