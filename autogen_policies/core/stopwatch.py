"""A scope's wall time, less the time in which everything in it was waiting for a person."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager


class Stopwatch:
    """It stands still while someone in it waits for a person and none of the runs inside it is working."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._began = clock()
        self._outer: Sequence[Stopwatch] = ()
        self._working: set[object] = set()
        self._waiting: set[object] = set()
        self._paused_at: float | None = None
        self._time_paused = 0.0

    def start(self, within: Sequence[Stopwatch]) -> None:
        """Count from now, as work of the scopes that have those stopwatches."""
        self._began, self._outer = self._clock(), within
        for outer in within:
            outer.note(self, is_waiting=False)

    def finish(self) -> None:
        with self._lock:
            within, self._outer = self._outer, ()
        for outer in within:
            outer.note(self, is_waiting=None)

    def wall_time(self) -> float:
        return self._clock() - self._began

    def elapsed(self) -> float:
        with self._lock:
            return (self._clock() if self._paused_at is None else self._paused_at) - self._began - self._time_paused

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.note(wait := object(), is_waiting=True)
        try:
            yield
        finally:
            self.note(wait, is_waiting=None)

    def note(self, part: object, is_waiting: bool | None) -> None:
        """A part of the scope now waits, works, or with None is over."""
        with self._lock:
            self._working.discard(part)
            self._waiting.discard(part)
            if is_waiting is not None:
                (self._waiting if is_waiting else self._working).add(part)
            stands_still = bool(self._waiting) and not self._working
            if stands_still == (self._paused_at is not None):
                return
            now = self._clock()
            self._time_paused += 0 if self._paused_at is None else now - self._paused_at
            self._paused_at = now if stands_still else None
            for outer in self._outer:
                outer.note(self, stands_still)
