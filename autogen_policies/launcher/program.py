"""A launched process's side: one guard over all of it, from the moment that it has imported AutoGen."""

from __future__ import annotations

import atexit
import importlib.util
import operator
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import reduce

from ..classic.guard import Guard
from ..core.event import Listener
from ..fleet.run_log import RunLog
from ..policies.policy_data import from_data
from ..runtime import background
from ..runtime.chat_run import terminate_open_runs
from ..runtime.frame import guard_the_program
from .journal import JournalWriter
from .settings import Settings
from .watching import only_watching

# These are imported at the first model call, which is too late to say that the package is only half installed.
_NEEDED_LATER = ("genai_prices", "tiktoken")
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_LAST_SECONDS = 5


class ProgramGuard(Guard):
    """The guard of a whole process. Under several launchers, it keeps the policy and the log of each."""

    def __init__(self, journals: Sequence[str], report: Callable[[str], None]) -> None:
        launches = [Settings.load(os.path.dirname(path)) for path in journals]
        self._journal = JournalWriter(report)
        logs = {each.log: RunLog(each.log, each.log_messages) for each in launches if each.log}
        policies = (
            only_watching(from_data(each.policy), report) if each.watch else from_data(each.policy) for each in launches
        )
        listeners: list[Listener] = [self._journal.on_event]
        if any(each.otel for each in launches):
            from ..otel import Telemetry

            listeners.append(Telemetry())
        tags = {key: value for each in reversed(launches) for key, value in each.tags.items()}
        super().__init__(reduce(operator.or_, policies), tags=tags, on_stop=self._journal.on_stop, on_event=listeners)
        self.state.logs = list(logs.values())
        self.state.only_watches = all(each.watch for each in launches)


def guard_this_process(journals: Sequence[str], report: Callable[[str], None]) -> None:
    for name in _NEEDED_LATER:
        if importlib.util.find_spec(name) is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    guard_the_program(ProgramGuard(journals, report))
    atexit.register(terminate_open_runs)  # Chats on daemon threads would die with no outcome.
    if threading.current_thread() is threading.main_thread():
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _end_runs_and_die)
        _keep_signals_across_forks()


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
