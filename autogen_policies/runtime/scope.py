"""A scope is a stretch of work under limits: a chat's run, a job, or a launched program.

Scopes nest, and the limits of each hold for everything inside it. A scope knows whether new work may begin (`halted`)
and whether work under way must be given up (`check`). It knows nothing of messages.
"""

from __future__ import annotations

import os
import time
from concurrent import futures
from enum import IntEnum
from typing import NamedTuple, Protocol

from ..core.context import Gate, Requirements
from ..core.errors import WiringError
from ..core.judge import Ruling, Verdict
from ..core.limits import SpendLimit, Stopwatch, TimeLimit, out_of_time
from ..core.outcome import Status
from ..core.stop import Stop
from ..core.usage import LiveMeter
from ..meter.allowance import Allowance
from ..meter.pricer import Pricer
from .base import BaseGuard

# Waits poll, because no one event covers all that ends them: a deadline that can pause, an outer scope, Ctrl-C.
POLL_SECONDS = 0.05


class Halt(BaseException):
    """Unwinds to the nearest turn once the run must stop. Not an Exception, which AutoGen's tool runner would eat."""


class Unsettled(Protocol):
    """An attempt at a model call that may still hold money."""

    def linger(self) -> None:
        """If it is an open stream, wait a moment for its bill."""

    def abandon(self) -> futures.Future[None]: ...


class Urgency(IntEnum):
    """How much a request to stop forbids, beyond the chat's next turn."""

    NOTHING_MORE = 0
    CLOSING_CALLS = 1
    WORK_UNDER_WAY = 2


class InForce(NamedTuple):
    """The limits of a scope and of those around it, each with the scope that it ends."""

    spend: list[tuple[Scope, SpendLimit]]
    time: list[tuple[Scope, TimeLimit]]
    gates: list[tuple[Scope, Gate]]
    is_metered: bool
    deadline: float | None
    """This scope's own, in seconds on its stopwatch."""

    @property
    def shared(self) -> list[tuple[Scope, SpendLimit]]:
        """The limits on spending that other processes draw on too, and can pause."""
        return [(scope, limit) for scope, limit in self.spend if not isinstance(limit, Allowance)]


class Scope:
    """Limits on money and time, a meter, and a request to stop. Any thread may call it."""

    def __init__(
        self,
        guard: BaseGuard,
        parent: Scope | None,
        ruling: Ruling,
        requirements: Requirements,
        meter: LiveMeter,
        stopwatch: Stopwatch,
    ) -> None:
        self.guard = guard
        self.chain: tuple[Scope, ...] = (self, *(parent.chain if parent else ()))
        self.ruling = ruling
        self.requirements = requirements
        self.meter = meter
        self.stopwatch = stopwatch
        self.pricer = Pricer(guard.state.prices, requirements)
        self.limits = self._in_force(parent)
        self.attempts: set[Unsettled] = set()
        self.pid = os.getpid()
        self.is_open = True
        """False once it has ended, and for a run, in a forked child. Not a property, since every wrapper reads it."""
        self._requested: tuple[Status, Stop] | None = None
        self._urgency = Urgency.NOTHING_MORE

    @property
    def parent(self) -> Scope | None:
        return self.chain[1] if len(self.chain) > 1 else None

    @property
    def verdict(self) -> Verdict | None:
        return self.ruling.verdict

    @property
    def is_in_this_process(self) -> bool:
        return self.pid == os.getpid()

    def limits_on(self, agent: str) -> list[tuple[Scope, SpendLimit]]:
        """Every limit on that agent's calls. Raises if one of them cannot be kept from this process."""
        limits = [(scope, limit) for scope, limit in self.limits.spend if scope.requirements.applies(limit, agent)]
        if any(isinstance(limit, Allowance) and not scope.is_in_this_process for scope, limit in limits):
            raise WiringError(
                "this process was forked under a hard Budget, which only its parent can keep; "
                "use a SharedBudget, or start the program with `autogen-policies run --total-usd`"
            )
        return limits

    def refresh(self) -> None:
        """Let the policies that watch a store read it. This may block."""
        for work in self.requirements.refreshes:
            work()

    def request_stop(self, status: Status, stop: Stop) -> None:
        """End at the next boundary, unless the message on its way is a success."""
        self._requested = self._requested or (status, stop)

    def halt(self, status: Status, stop: Stop) -> Halt:
        """End at the latest message, and give the exception with which to leave the work in hand."""
        self._has_verdict()
        self.ruling.halt(status, stop)
        return Halt()

    def stop(self, stop: Stop, now: bool) -> None:
        """The stop button. It also forbids the summary and the wrap-up."""
        self.request_stop("stopped", stop)
        self._urgency = max(self._urgency, Urgency.WORK_UNDER_WAY if now else Urgency.CLOSING_CALLS)

    def abandon_work(self) -> None:
        self._urgency = Urgency.WORK_UNDER_WAY

    def halted(self) -> bool:
        """Whether new work must not begin. The first True fixes the reason."""
        if (parent := self.parent) and parent.halted():
            self.ruling.halt(*parent.passed_down())
            return True
        return self._has_verdict()

    def passed_down(self) -> tuple[Status, Stop]:
        """How the scopes inside this one end, once it has halted."""
        assert self.verdict is not None
        reason = self.verdict.reason
        return self.verdict.status, Stop(reason.code, reason.sentence, reason.details, quotes=reason.quotes)

    def check(self) -> None:
        """Raise `Halt` if work that has begun is to be abandoned."""
        if any(scope.abandons_work() for scope in self.chain):
            self.halted()
            raise Halt

    def abandons_work(self) -> bool:
        return self._urgency is Urgency.WORK_UNDER_WAY or self.is_out_of_time()

    def is_out_of_time(self) -> bool:
        return self.limits.deadline is not None and self.stopwatch.elapsed() >= self.limits.deadline

    def pause(self, seconds: float) -> bool:
        """Sleep, unless or until the scope halts; then return False."""
        for _ in range(int(seconds / POLL_SECONDS)):
            if self.halted():
                return False
            time.sleep(POLL_SECONDS)
        time.sleep(seconds % POLL_SECONDS)
        return not self.halted()

    def _has_verdict(self) -> bool:
        if self.ruling.verdict is None:
            if self._requested:
                self.ruling.halt(*self._requested)
            elif self.limits.deadline is not None and self.is_out_of_time():
                self.ruling.halt("fuse", out_of_time("run", self.limits.deadline))
        return self.ruling.verdict is not None

    def _in_force(self, parent: Scope | None) -> InForce:
        own, outer = self.requirements, parent.limits if parent else InForce([], [], [], False, None)
        # Outer limits are asked first, so that a budget which a job shares with its chat ends the job too.
        spend = [entry for entry in outer.spend if not any(each.absorb(entry[1]) for each in own.spend_limits)]
        return InForce(
            spend=spend + [(self, limit) for limit in own.spend_limits],
            time=[(self, limit) for limit in own.time_limits] + outer.time,
            gates=[(self, gate) for gate in own.gates] + [entry for entry in outer.gates if entry[1] not in own.gates],
            is_metered=own.metering or outer.is_metered,
            deadline=min(filter(None, (limit.seconds for limit in own.time_limits)), default=None),
        )
