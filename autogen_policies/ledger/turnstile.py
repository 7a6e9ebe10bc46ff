"""Admits a process's threads to a store's few connections, in order of arrival."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class Hung(Exception):
    """The store answered nobody for as long as a thread was willing to wait."""


class Turnstile:
    """A semaphore that tells a busy store from a hung one.

    With a plain lock and a timeout, some of a few hundred threads starve, and a healthy store looks unavailable.

    Its whole state is one list, whose first `seats` entries are admitted. Each change to it is a single step, so
    Ctrl-C cannot leave it half changed. An entry is a lock on which its thread sleeps until another releases it.
    """

    def __init__(self, seats: int) -> None:
        self._seats = seats
        self._line: list[threading.Lock] = []
        self._answered_at = 0.0

    def run(self, work: Callable[[], T], patience: float | None) -> T:
        """Do `work` in a seat. Raises `Hung` once no work has succeeded for `patience` seconds of waiting."""
        entry = threading.Lock()
        try:
            try:
                self.enter(entry, patience)
                result = work()
                self._answered_at = time.monotonic()
                return result
            finally:
                self.leave(entry)
        except BaseException:
            self.leave(entry)  # An interrupt may have cut the first one short.
            raise

    def enter(self, entry: threading.Lock, patience: float | None) -> None:
        self._line.append(entry)
        while entry not in self._line[: self._seats]:
            was_woken = entry.acquire(timeout=-1 if patience is None else patience)
            if not was_woken and patience is not None and time.monotonic() - self._answered_at >= patience:
                raise Hung

    def leave(self, entry: threading.Lock) -> None:
        """Safe to repeat."""
        if entry in self._line:
            self._line.remove(entry)
        for admitted in self._line[: self._seats]:
            with suppress(RuntimeError):  # Its thread was not asleep.
                admitted.release()
