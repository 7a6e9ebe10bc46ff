"""Where the calling thread or task stands: in which run, which chat, and whose turn."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..guarding import background

if TYPE_CHECKING:
    from .chat import Chat
    from .turn import Turn


@dataclass(frozen=True)
class Frame:
    chat: Chat
    payer: str
    """The agent whom a model call made here is billed to."""
    turn: Turn | None = None


_frame: ContextVar[Frame | None] = ContextVar("autogen_policies_frame", default=None)

in_unguarded_reply: ContextVar[bool] = ContextVar("autogen_policies_in_unguarded_reply", default=False)
"""Lets a seam tell that it is being used in a chat that no guard knew of."""


def current() -> Frame | None:
    frame = _frame.get()
    # A task that a tool started may outlive the run. It is then free, unless it is abandoned work.
    if frame is not None and frame.chat.session.closed and not background.is_under_way():
        return None
    return frame


@contextmanager
def entered(frame: Frame) -> Iterator[None]:
    token = _frame.set(frame)
    try:
        yield
    finally:
        _frame.reset(token)
