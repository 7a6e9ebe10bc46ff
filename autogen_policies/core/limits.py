"""Limits that act between messages: on a model call before it is sent, and on time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Protocol

from .stop import Stop
from .usage import Amount


class Quote(NamedTuple):
    """The worst case of one model call, as a function of its output limit."""

    prompt_tokens: int
    most_output: int
    least_output: int
    """Below this the call is not worth making, or cannot be held to the limit."""
    choices: int = 1
    prompt_usd: Decimal | None = None
    usd_per_output_token: Decimal | None = None
    reserve: Amount = Amount()
    """What must still be left afterwards, for the wrap-up. It is not held."""
    hidden_output: int = 0
    """The most that may be billed on top of the output limit, such as some models' reasoning."""
    calls: int = 1
    """Zero for a purchase that is no model call."""

    def amount(self, output: int) -> Amount:
        written = (output + self.hidden_output) * self.choices
        if self.prompt_usd is None or self.usd_per_output_token is None:
            return Amount(self.prompt_tokens, written, self.calls, None)
        return Amount(self.prompt_tokens, written, self.calls, self.prompt_usd + written * self.usd_per_output_token)


class Hold(Protocol):
    """Money set aside for one call."""

    @property
    def output_tokens(self) -> int:
        """The highest output limit that the hold covers."""

    def settle(self, spent: Amount) -> Stop | None:
        """Replace the hold with what was spent; `Amount()` releases it. Called once. A Stop ends the run."""


class SpendLimit(Protocol):
    """A hard cap on one run's model calls. Calls may be held from several threads at once."""

    @property
    def limits(self) -> Mapping[str, int | Decimal]:
        """The caps by unit; each unit is an attribute of `Amount`."""

    @property
    def needs_price(self) -> bool: ...

    @property
    def limits_output(self) -> bool:
        """False when the size of a call does not matter, as with a cap on calls alone."""

    @property
    def max_output(self) -> int | None: ...

    def hold(self, quote: Quote, pause: Callable[[float], bool]) -> Hold | Stop:
        """Hold as much of `quote` as fits, or refuse. `pause(seconds)` waits, and is False once the run must stop."""

    def absorb(self, other: SpendLimit) -> bool:
        """Enforce `other` too, and return True, if both draw on one account, which a call must be charged to once."""

    def paused(self) -> Stop | None:
        """The reason why no tool or code may start now, if there is one. This may wait for a store."""

    def exhausted(self) -> Stop:
        """The reason to give when this limit cut a reply short."""


@dataclass(frozen=True)
class TimeLimit:
    seconds: float | None
    per_call: float | None
    per_tool: float | None
    interrupt_tools: bool


def out_of_time(scope: str, limit: float) -> Stop:
    """`scope` is "run", "call" or "tool"."""
    subject = {"run": "the run", "call": "a model call", "tool": "a tool"}[scope]
    return Stop("timeout", f"{subject} reached its limit of {limit:g} s", {"scope": scope, "limit": limit})


class Stopwatch:
    """A scope's wall time. It stands still while a part waits for a person and no other part is working."""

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
