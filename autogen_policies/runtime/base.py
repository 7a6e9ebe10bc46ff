"""What `Guard` and `TeamGuard` share."""

from __future__ import annotations

import inspect
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from ..core.event import Listener
from ..core.outcome import Outcome
from ..core.policy import Policy, as_policy
from ..core.settings import check_flag
from ..core.stop import Stop
from ..fleet.run_log import RunLog
from ..meter.prices import PriceList, Prices
from .outcomes import OutcomeBook


class Stoppable(Protocol):
    """A run in progress, as its guard's stop button sees it."""

    is_job: bool

    def stop(self, stop: Stop, now: bool) -> None: ...


class BaseGuard:
    """A policy with its settings, its stop button and its outcomes, whichever AutoGen it guards."""

    _covers_classic_chats = False
    """Whether its jobs guard the classic chats that have no guard."""
    _only_watches = False
    """Whether it must leave every chat as AutoGen would, calls with no result included."""

    def __init__(
        self,
        policy: Policy,
        tags: Mapping[str, Any] | None,
        log: str | os.PathLike[str] | None,
        log_messages: bool,
        on_stop: Callable[[Outcome], object] | None,
        raises: bool,
        prices: Prices | None,
        on_event: Listener | Sequence[Listener] | None,
    ) -> None:
        self.policy = as_policy(policy)
        if tags is not None and not (isinstance(tags, Mapping) and all(isinstance(key, str) for key in tags)):
            raise TypeError(f"tags is {tags!r}; pass a dict with string keys, such as {{'prompt': 'v2'}}")
        if log is not None and not isinstance(log, str | os.PathLike):
            raise TypeError(f"log is {log!r}; pass the path of a file, such as 'runs.jsonl'")
        if on_stop is not None and not _is_plain_function(on_stop):
            raise TypeError(f"on_stop is {on_stop!r}; pass a plain function, not async, that takes the outcome")
        self._listeners = (
            list(on_event) if isinstance(on_event, Sequence) else [on_event] if on_event is not None else []
        )
        if not all(map(_is_plain_function, self._listeners)):
            raise TypeError(f"on_event is {on_event!r}; pass a plain function that takes an event, or a list of them")
        check_flag("raises", raises)
        check_flag("log_messages", log_messages)
        if log_messages and log is None:
            raise ValueError("log_messages=True has no log to write to; pass log='runs.jsonl' too")
        self._tags = dict(tags or {})
        self._log = None if log is None else RunLog(log, with_messages=log_messages)
        self._on_stop = on_stop
        self._raises = raises
        self._prices = PriceList(prices)
        self._outcomes = OutcomeBook()
        self._wrap_up: str | None = None
        self._wired: weakref.WeakSet[Any] = weakref.WeakSet()
        # Re-entrant, because a signal handler may call `stop` on a thread that holds it.
        self._lock = threading.RLock()
        self._active: set[Stoppable] = set()
        self._has_begun = False
        self._early_stop: tuple[Stop, bool] | None = None

    @property
    def outcome(self) -> Outcome:
        """The last run that finished in this thread or task, or else the guard's last, unless runs overlapped."""
        return self._outcomes.latest()

    def outcome_of(self, result: object) -> Outcome:
        """The outcome of the run that returned `result`."""
        return self._outcomes.of(result)

    def stop(self, why: str = "stopped from outside", *, now: bool = False) -> None:
        """From any thread: end the active runs and jobs at their next boundary, or the first run if none has begun.

        `now=True` also abandons the model call in flight, which is charged its hold.
        """
        stop = Stop("stop_requested", str(why), {"why": str(why), "now": now})
        with self._lock:
            if not self._has_begun:
                self._early_stop = (stop, now)
            for run in self._active.copy():
                run.stop(stop, now)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.policy!r})"

    def __deepcopy__(self, memo: object = None) -> BaseGuard:
        # A copy of the wiring must still report to the guard that the user holds.
        return self

    __copy__ = __deepcopy__

    def _attached(self) -> list[Any]:
        with self._lock:
            return list(self._wired)

    def _enlist(self, run: Stoppable) -> None:
        with self._lock:
            self._outcomes.overlapped |= not run.is_job and any(not each.is_job for each in self._active)
            self._active.add(run)
            self._has_begun = True
            if self._early_stop:
                run.stop(*self._early_stop)
                self._early_stop = None

    def _discharge(self, run: Stoppable) -> None:
        with self._lock:
            self._active.discard(run)


def _is_plain_function(value: object) -> bool:
    return callable(value) and not any(map(inspect.iscoroutinefunction, (value, type(value).__call__)))
