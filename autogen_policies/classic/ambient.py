"""The direct model calls of a job, or of the whole program."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..core.outcome import error_for
from ..core.stop import Stop
from ..runtime.chat_run import ChatRun
from ..runtime.deadline import refresh
from ..runtime.feed import ChatFeed
from ..runtime.frame import Entered, Frame, current_scope, guard_here
from ..runtime.scope import Halt
from ..runtime.threads import survivable
from . import model_calls
from .chat import ClassicFrame

_RETURNED = Stop("direct_call", "a model call outside any chat returned")


def create(original: Callable[..., Any], wrapper: Any, /, **config: Any) -> Any:
    """Around `OpenAIWrapper.create`. A call outside any chat is a run of its own, and raises if it is refused."""
    if ClassicFrame.current() is not None or (guard := guard_here()) is None:
        try:
            return model_calls.create(original, wrapper, **config)
        except Halt as halt:
            raise survivable(halt) from None
    live = ChatRun(guard, current_scope())
    payer = getattr(config.get("agent"), "name", "direct_call")

    def call() -> Any:
        live.begin()
        refresh(live)
        response = None
        with suppress(Halt), Entered(ClassicFrame(live=live, payer=payer, outer=Frame.current())):
            response = model_calls.create(original, wrapper, **config)
        # Soft budgets look at the bill only after a message.
        ChatFeed(live, (), runs_code=False).observe({"role": "user", "content": ""})
        live.end_chat(lambda: ("ended", _RETURNED))
        return response

    if (response := live.conduct(call)) is None:
        raise error_for(live.outcome)
    return response
