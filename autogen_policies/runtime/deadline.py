"""Waiting for a model call or a tool, for as long as the run's time limits allow."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent import futures
from contextlib import suppress
from typing import Literal, TypeVar

from ..core.limits import out_of_time
from . import background
from .chat_run import ChatRun
from .scope import POLL_SECONDS, Halt, Scope

T = TypeVar("T")


class Deadline:
    """The time left for one piece of work, which begins now. Its methods raise `Halt` to abandon the work."""

    def __init__(self, live: Scope, scope: Literal["call", "tool", "run"]) -> None:
        self._live = live
        self._scope = scope
        self._began = live.stopwatch.elapsed() if live.limits.time else 0

    def call(self, work: Callable[[], T]) -> T:
        """Run `work` on another thread."""
        future = background.start(work)
        while futures.wait([future], POLL_SECONDS).not_done:
            self.check()
        return future.result()

    async def wait_for(self, work: Awaitable[T]) -> T:
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
                self.check()
        finally:
            task.cancel()
            task.add_done_callback(lambda _: task.cancelled() or task.exception())  # Lest asyncio log it as unseen.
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


def waits_for_tools(live: ChatRun) -> bool:
    return any(not limit.interrupt_tools for _, limit in live.limits.time)


def interrupts_tools(live: ChatRun) -> bool:
    """Whether a tool that is not async must leave the chat's thread, so that it can be abandoned."""
    return any(limit.seconds or limit.per_tool for _, limit in live.limits.time) and not waits_for_tools(live)


def refresh(live: ChatRun) -> None:
    """As a run begins, let the policies that watch a store read it, for as long as the run's time allows."""
    if live.requirements.refreshes:
        with suppress(Halt):
            Deadline(live, "run").call(live.refresh)


async def a_refresh(live: ChatRun) -> None:
    if live.requirements.refreshes:
        await background.off_loop(lambda: refresh(live))
