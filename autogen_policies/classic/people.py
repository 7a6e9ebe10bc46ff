"""Prompts for a person: the wait is outside any Timeout, and what was typed says why a chat ended."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from . import frame as frames
from .internals import Agent


def ask(original: Callable[..., str], agent: Agent, *args: Any, **kwargs: Any) -> str:
    frame = frames.current()
    if frame is None or frame.turn is None:
        return original(*args, **kwargs)
    with frame.chat.session.waiting_for_a_person():
        frame.turn.typed = original(*args, **kwargs)
    return frame.turn.typed


async def a_ask(original: Callable[..., Awaitable[str]], agent: Agent, *args: Any, **kwargs: Any) -> str:
    frame = frames.current()
    if frame is None or frame.turn is None:
        return await original(*args, **kwargs)
    with frame.chat.session.waiting_for_a_person():
        frame.turn.typed = await original(*args, **kwargs)
    return frame.turn.typed
