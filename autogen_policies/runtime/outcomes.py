"""Which outcome belongs to whom, when one guard serves many chats."""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from ..core.errors import WiringError
from ..core.outcome import Outcome

_last_caller: ContextVar[weakref.ref[Any] | None] = ContextVar("autogen_policies_last_caller", default=None)


class OutcomeBook:
    """A guard's outcomes. Each is kept only while its thread, task or result lives, so a guard does not grow."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._by_caller: weakref.WeakKeyDictionary[object, Outcome] = weakref.WeakKeyDictionary()
        self._by_result: dict[int, tuple[weakref.ref[Any], Outcome]] = {}
        self._last: Outcome | None = None
        self.overlapped = False

    def add(self, outcome: Outcome, results: Iterable[object]) -> None:
        with self._lock:
            self._last = outcome
            task, thread = _current_task(), threading.current_thread()
            # A caller that hands its next chat to a task, as `wait_for` does, must not read its previous outcome.
            if (inherited := _last_caller.get()) and (starter := inherited()):
                self._by_caller.pop(starter, None)
            _last_caller.set(weakref.ref(task or thread))
            self._by_caller[task or thread] = outcome
            if task:
                # The thread's last run is now one that may belong to any of its tasks.
                self._by_caller.pop(thread, None)
        for result in results:
            with suppress(TypeError):  # Nothing to look up by, such as None or a lone reply.
                forget = partial(self._by_result.pop, id(result))
                self._by_result[id(result)] = (weakref.ref(result, forget), outcome)

    def latest(self) -> Outcome:
        with self._lock:
            own = self._by_caller.get(_current_task() or threading.current_thread())
        if own is not None:
            return own
        if self.overlapped:
            raise LookupError(
                "runs of this guard have overlapped, and none has finished in this thread or task; "
                "use guard.outcome_of(result) or on_stop=, or make a guard for each request"
            )
        if self._last is None:
            raise WiringError(
                "this guard has not finished a run; call guard.attach(...) on the team, then start the chat"
            )
        return self._last

    def of(self, result: object) -> Outcome:
        # What AG2's `run()` returns is made before the run, and shares only its stream of events with it.
        key = getattr(result, "iostream", result)
        entry = self._by_result.get(id(key))
        if entry is None or entry[0]() is not key:
            raise LookupError(f"this {type(result).__name__} is not the result of a run of this guard, or not yet")
        return entry[1]


def _current_task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
