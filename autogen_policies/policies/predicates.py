"""Policies made from a user's function of the message dict."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..core.context import RunContext
from ..core.message import Message
from ..core.policy import Check, Policy
from ..core.stop import Stop

_ASYNC = "predicate is an async function, whose result is always truthy; pass a plain function"


@dataclass(frozen=True, repr=False)
class _When(Policy):
    predicate: Callable[[dict[str, Any]], object]

    def __post_init__(self) -> None:
        if not callable(self.predicate):
            raise TypeError(f"predicate is {self.predicate!r}; pass a function that takes the message dict")
        if inspect.iscoroutinefunction(self.predicate):
            raise TypeError(_ASYNC)

    def _holds(self, message: Message) -> bool:
        # Content is always text, so that `"DONE" in message["content"]` is safe on a tool call.
        verdict = self.predicate({**message.raw, "content": message.text})
        if inspect.iscoroutine(verdict):  # A lambda or an object can hide an async function.
            verdict.close()
            raise TypeError(_ASYNC)
        return bool(verdict)

    def _stop(self, code: str) -> Stop:
        name = getattr(self.predicate, "__name__", type(self.predicate).__name__)
        return Stop(code, f"the predicate {name} held", {"predicate": name})


class DoneWhen(_When):
    """Succeed when `predicate(message)` is truthy. It is not asked about the task."""

    is_success = True
    is_stateless = True

    def start(self, run: RunContext) -> Check:
        return lambda message: self._stop("done_when") if message.kind != "task" and self._holds(message) else None


class StopWhen(_When):
    """Stop when `predicate(message)` is truthy, the task included."""

    def start(self, run: RunContext) -> Check:
        return lambda message: self._stop("stop_when") if self._holds(message) else None
