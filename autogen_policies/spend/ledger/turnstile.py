"""Admits a process's threads to a store's few connections, in order of arrival."""

from __future__ import annotations

import threading
import time
from collections import deque


class Turnstile:
    """A semaphore that tells a busy store from a hung one.

    With a plain lock and a timeout, some of a few hundred threads starve, and a healthy store looks unavailable.
    """

    def __init__(self, seats: int) -> None:
        self._free = seats
        self._lock = threading.Lock()
        self._line: deque[threading.Event] = deque()
        self._answered_at = 0.0

    def enter(self, patience: float | None) -> bool:
        """Take a seat. False once the store has answered nobody for `patience` seconds of waiting."""
        with self._lock:
            if self._free:
                self._free -= 1
                return True
            turn = threading.Event()
            self._line.append(turn)
        try:
            while not turn.wait(patience):
                if patience is not None and time.monotonic() - self._answered_at >= patience:
                    break
            else:
                return True
        except BaseException:
            self._step_out(turn)
            raise
        self._step_out(turn)
        return False

    def leave(self, *, answered: bool = False) -> None:
        with self._lock:
            if answered:
                self._answered_at = time.monotonic()
            if self._line:
                self._line.popleft().set()
            else:
                self._free += 1

    def _step_out(self, turn: threading.Event) -> None:
        with self._lock:
            if not turn.is_set():
                self._line.remove(turn)
                return
        self.leave()
