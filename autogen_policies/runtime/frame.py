"""Which run the calling thread or task works for. Agents and clients may be shared, so nothing is kept on them."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from ..meter.wire.model_call import ModelCall
from . import background
from .chat_run import ChatRun

F = TypeVar("F", bound="Frame")


@dataclass(kw_only=True, slots=True, eq=False)
class Frame:
    """A place in a run, which each adapter extends with its chat and its turn."""

    live: ChatRun
    payer: str
    """The agent whom a model call made here is billed to."""
    outer: Frame | None
    call: ModelCall | None = None
    """The call of a model client that is under way here."""

    @classmethod
    def current(cls: type[F]) -> F | None:
        """The innermost frame of this class, but none from outside a job.

        Work that outlives its run leaves it, unless it was abandoned.
        """
        frame = innermost.get()
        while frame is not None:
            live = frame.live
            if live.is_open or (background.is_under_way() and not live.is_job and live.is_in_this_process):
                if isinstance(frame, cls):
                    return frame
                if live.is_job:
                    break
            frame = frame.outer
        return None

    def outwards(self, kind: type[F]) -> Iterator[F]:
        """This frame and those around it, if they are of this class."""
        frame: Frame | None = self
        while frame is not None:
            if isinstance(frame, kind):
                yield frame
            frame = frame.outer


class Entered:
    """A block in which `frame` is current. Never yield from a generator inside it: the consumer would see the frame."""

    def __init__(self, frame: Frame | None) -> None:
        self._frame = frame

    def __enter__(self) -> None:
        self._token = innermost.set(self._frame)

    def __exit__(self, *exception: object) -> None:
        innermost.reset(self._token)


innermost: ContextVar[Frame | None] = ContextVar("autogen_policies_frame", default=None)
