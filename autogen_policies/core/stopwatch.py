"""A run's wall time, less the time spent waiting for a person."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._began = clock()
        self._pauses = 0
        self._paused_at = 0.0
        self._time_paused = 0.0

    def restart(self) -> None:
        self._began = self._clock()

    def wall_time(self) -> float:
        return self._clock() - self._began

    def elapsed(self) -> float:
        with self._lock:
            return (self._paused_at if self._pauses else self._clock()) - self._began - self._time_paused

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            if not self._pauses:
                self._paused_at = self._clock()
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                if not self._pauses:
                    self._time_paused += self._clock() - self._paused_at
