"""What `Guard` and `TeamGuard` share: their options, their stop button and their outcomes."""

from __future__ import annotations

import asyncio
import inspect
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from ..core.errors import WiringError
from ..core.outcome import Listener, Outcome
from ..core.policy import AnyOf, Policy, as_policy, check_flag
from ..core.stop import Stop, stop_for
from ..fleet.run_log import RunLog
from ..meter.prices import PriceList, Prices

_last_caller: ContextVar[weakref.ref[Any] | None] = ContextVar("autogen_policies_last_caller", default=None)


class Stoppable(Protocol):
    """A scope, as its guard's stop button sees it."""

    def stop(self, stop: Stop, now: bool) -> None: ...


@dataclass(eq=False, repr=False)
class GuardState:
    """A guard's options, its outcomes, and the scopes that its stop button reaches."""

    tags: dict[str, Any]
    logs: list[RunLog]
    prices: PriceList
    listeners: list[Listener]
    on_stop: Callable[[Outcome], object] | None
    raises: bool
    wrap_up: str | None = None
    only_watches: bool = False
    """Whether it must leave every chat as AutoGen would, calls with no result included."""

    def __post_init__(self) -> None:
        self.outcomes = OutcomeBook()
        self.wired: weakref.WeakSet[Any] = weakref.WeakSet()
        # Re-entrant, because a signal handler may call `stop` on a thread that holds it.
        self.lock = threading.RLock()
        # Weak, because a job's scope lives for as long as any task that was given to it. True marks a chat's run.
        self.active: weakref.WeakKeyDictionary[Stoppable, bool] = weakref.WeakKeyDictionary()
        self._has_begun = False
        self._early_stop: tuple[Stop, bool] | None = None

    def attached(self) -> list[Any]:
        with self.lock:
            return list(self.wired)

    def press(self, stop: Stop, now: bool) -> None:
        with self.lock:
            if not self._has_begun:
                self._early_stop = (stop, now)
            for scope in list(self.active):
                scope.stop(stop, now)

    def enlist(self, scope: Stoppable, *, is_run: bool) -> None:
        with self.lock:
            self.outcomes.overlapped |= is_run and any(self.active.values())
            self.active[scope] = is_run
            self._has_begun = True
            if self._early_stop:
                scope.stop(*self._early_stop)
                self._early_stop = None

    def discharge(self, scope: Stoppable) -> None:
        with self.lock:
            self.active.pop(scope, None)


class BaseGuard:
    """A policy with its settings, its stop button and its outcomes, whichever AutoGen it guards."""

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
        listeners = list(on_event) if isinstance(on_event, Sequence) else [on_event] if on_event is not None else []
        if not all(map(_is_plain_function, listeners)):
            raise TypeError(f"on_event is {on_event!r}; pass a plain function that takes an event, or a list of them")
        check_flag("raises", raises)
        check_flag("log_messages", log_messages)
        if log_messages and log is None:
            raise ValueError("log_messages=True has no log to write to; pass log='runs.jsonl' too")
        logs = [] if log is None else [RunLog(log, with_messages=log_messages)]
        self.state = GuardState(dict(tags or {}), logs, PriceList(prices), listeners, on_stop, raises)
        """Shared with the guard's runs and adapters. It is no part of the public API."""

    @property
    def outcome(self) -> Outcome:
        """The last run that finished in this thread or task, or else the guard's last, unless runs overlapped."""
        return self.state.outcomes.latest()

    def outcome_of(self, result: object) -> Outcome:
        """The outcome of the run that returned `result`."""
        return self.state.outcomes.of(result)

    def stop(self, why: str = "stopped from outside", *, now: bool = False) -> None:
        """From any thread: end the active runs and jobs at their next boundary, or the first run if none has begun.

        `now=True` also abandons the model call in flight, which is charged its hold.
        """
        self.state.press(stop_for("stop_requested", {"why": str(why), "now": now}), now)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.policy!r})"

    def __deepcopy__(self, memo: object = None) -> BaseGuard:
        # A copy of the wiring must still report to the guard that the user holds.
        return self

    __copy__ = __deepcopy__


def without_policy(guard: BaseGuard) -> BaseGuard:
    """A guard that logs and prices as `guard` does, and ends no chat."""
    quiet = BaseGuard(AnyOf(()), guard.state.tags, None, False, None, False, None, None)
    quiet.state.logs, quiet.state.prices = guard.state.logs, guard.state.prices
    return quiet


def _is_plain_function(value: object) -> bool:
    return callable(value) and not any(map(inspect.iscoroutinefunction, (value, type(value).__call__)))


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
            with suppress(TypeError):  # None and a lone reply have no weak reference.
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
