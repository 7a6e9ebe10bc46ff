"""A launched process's side: one guard over all of it, from the moment that it has imported a host."""

from __future__ import annotations

import atexit
import copy
import importlib.util
import json
import operator
import os
import signal
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent import futures
from dataclasses import replace
from functools import partial, reduce
from types import ModuleType
from typing import Any, cast

from ..core.context import RunContext
from ..core.errors import WiringError
from ..core.message import Message
from ..core.outcome import Event, Listener
from ..core.policy import AllOf, AnyOf, Authored, Check, Nudged, Policy, Watched, store
from ..core.stop import Stop
from ..fleet.run_log import RunLog
from ..meter import wire
from ..policies.policy_data import from_data
from ..policies.triggers import Finished
from ..runtime import background, hosts
from ..runtime.base import BaseGuard
from ..runtime.chat_run import terminate_open_runs
from ..runtime.frame import Frame, guard_the_program
from .journal import RUNS, Settings

Note = Callable[[str], None]
Report = Callable[[str, object], object]

# These are imported at the first model call, which is too late to say that the package is only half installed.
_NEEDED_LATER = ("genai_prices", "tiktoken")
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_LAST_SECONDS = 5

_program: _Program | None = None
_lock = threading.RLock()


def guard_host(host: ModuleType, folders: Sequence[str], report: Report) -> None:
    """Raises if the process, or this release of the host, cannot be guarded."""
    global _program
    with _lock:
        _program = _program or _Program(folders, report)
    wire.install()
    if host.__name__ in hosts.HOSTS:
        hosts.instrument(host)
    if threading.current_thread() is threading.main_thread():
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _end_runs_and_die)


def is_in_a_metered_call() -> bool:
    frame = Frame.current()
    return frame is not None and frame.call is not None


class _Program:
    """The guard of a whole process. Under several launchers, it keeps the policy and the logs of each."""

    def __init__(self, folders: Sequence[str], report: Report) -> None:
        for name in _NEEDED_LATER:
            if importlib.util.find_spec(name) is None:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        self._report = report
        self._reported: set[tuple[str, object]] = set()
        launches = [Settings.load(folder) for folder in folders]
        watching = partial(_only_watching, note=partial(self._report_once, "note"))
        policies = (watching(from_data(each.policy)) if each.watch else from_data(each.policy) for each in launches)
        listeners: list[Listener] = [self._on_event]
        if any(each.otel for each in launches):
            from ..otel import Telemetry

            listeners.append(Telemetry())
        tags = {key: value for each in reversed(launches) for key, value in each.tags.items()}
        raises = any(each.raises for each in launches)
        guard = BaseGuard(reduce(operator.or_, policies), tags, None, False, None, raises, None, listeners)
        guard.state.logs += [RunLog(os.path.join(folder, RUNS), with_messages=False) for folder in folders]
        guard.state.logs += [RunLog(each.log, each.log_messages) for each in launches if each.log]
        guard.state.only_watches = all(each.watch for each in launches)
        self._names = guard_the_program(guard).names
        atexit.register(terminate_open_runs)  # Chats on daemon threads would die with no outcome.
        _keep_signals_across_forks()

    def _on_event(self, event: Event) -> None:
        if event.kind in ("started", "ended"):
            self._report_once("chats", os.getpid())
            for name in self._names.had.copy():
                self._report_once("had", json.dumps(name))
            for name, complaint in self._names.lacking.copy().items():
                self._report_once("lacking", f"{json.dumps(name)}\t{complaint}")
        if event.kind in ("refused", "ended") and event.reason and event.reason.code == "shared_budget":
            self._report_once("reached", event.reason.details.get("key"))

    def _report_once(self, kind: str, text: object) -> None:
        if (kind, text) not in self._reported:
            self._report(kind, text)
            self._reported.add((kind, text))


def _end_runs_and_die(number: int, frame: object) -> None:
    if signal.getsignal(number) is not _end_runs_and_die:
        return  # The program's own handler is calling the one that it replaced, which used to be none.
    signal.signal(number, signal.SIG_IGN)
    try:
        # On another thread, and not for long: this one may have been stopped with a lock in hand.
        futures.wait([background.start(terminate_open_runs)], _LAST_SECONDS)
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _keep_signals_across_forks() -> None:
    """Python drops a handled signal that reaches a child while it is being forked, so `terminate()` would miss."""
    masks = threading.local()

    def block() -> None:
        masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.before)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=unblock)


def _only_watching(policy: Policy, note: Note) -> Policy:
    """For `--watch`. Each part is watched by itself, so that the first to fire does not hide the others."""
    if isinstance(policy, AnyOf):
        return AnyOf(tuple(_only_watching(part, note) for part in policy.policies))
    lenient = _lenient(policy, note)
    # Finished stops nothing, and `report` and `suggest` need to know which runs went well.
    return lenient if isinstance(lenient, Watched | Finished) else lenient.watch()


def _lenient(policy: Policy, note: Note) -> Policy:
    """The same policy, which reports what it would have raised."""
    if isinstance(policy, AnyOf | AllOf):
        return replace(policy, policies=tuple(_lenient(part, note) for part in policy.policies))
    if isinstance(policy, Watched | Nudged | Authored):
        return replace(policy, policy=_lenient(policy.policy, note))
    twin = copy.copy(policy)  # Of the same type, so that the log still shows the user's policy.
    store(twin, start=partial(_Trial, policy, note))
    return twin


class _Trial:
    """One policy's check in one run. It also serves as that policy's context, to keep its demands from the run."""

    def __init__(self, policy: Policy, note: Note, run: RunContext) -> None:
        self._policy, self._note, self._run = policy, note, run
        self._lacks_a_price: Callable[[], bool] = lambda: False
        self._check: Check = lambda message: None
        self._problem: Exception | None = None
        try:
            self._check = policy.start(cast(RunContext, self))
        except WiringError as error:
            self._problem = error
        self._has_given_up = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._run, name)

    def require_metering(self, *, prices: bool, by: Collection[str] | None = None) -> None:
        self._lacks_a_price = lambda: prices and self._run.budgeted(by).usd is None

    def __call__(self, message: Message) -> Stop | None:
        if self._has_given_up:
            return None
        try:
            self._check_wiring()
            return self._check(message)
        except WiringError as error:
            self._has_given_up = True
            self._note(f"without --watch this would have raised: {error}")
            return Stop("cannot_watch", str(error))

    def _check_wiring(self) -> None:
        if self._problem:
            raise self._problem
        if self._lacks_a_price():
            raise WiringError(f"{self._policy!r} cannot be kept: a model has no known price; limit tokens instead")
