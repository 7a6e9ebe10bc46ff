"""`guard.job()`: one budget, one deadline and one stop button for a block of many chats."""

from __future__ import annotations

import uuid
from collections.abc import Iterator

from ..core.outcome import Outcome
from ..core.policy import Policy, Watched
from ..core.stop import Reason
from ..core.usage import Usage
from ..policies.approve import Approve
from ..policies.budget import Budget
from ..policies.counts import Timeout
from ..policies.shared_budget import SharedBudget
from . import background, hosts
from .audience import parts_of
from .base import BaseGuard
from .block import Block
from .frame import Entered, current_scope


class Job:
    """A block, `with` or `async with`, in which each chat is a run and all draw on the guard's money and time."""

    def __init__(self, guard: BaseGuard) -> None:
        self._guard = guard
        self._entered: tuple[Block, Entered] | None = None

    @property
    def id(self) -> str:
        """The `job_id` of its outcomes and their log lines."""
        return str(self._scope.job_id)

    @property
    def outcomes(self) -> list[Outcome]:
        """One for each chat or direct model call that has finished, in that order."""
        return list(self._scope.outcomes)

    @property
    def usage(self) -> Usage:
        """The whole block's spending so far."""
        return self._scope.meter.usage()

    @property
    def reason(self) -> Reason | None:
        """Why the job was ended, or None if its money, its time and the stop button have not ended it."""
        scope = self._scope
        if scope.is_open:
            scope.halted()
        return scope.verdict.reason if scope.verdict else None

    def __enter__(self) -> Job:
        if self._entered:
            raise RuntimeError("a job is one block; call guard.job() again for another")
        hosts.install()
        totals = list(_totals(self._guard.policy))
        scope = Block(self._guard, current_scope(), totals=totals, job_id=uuid.uuid4().hex)
        self._entered = scope, Entered(scope)
        self._entered[1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._entered
        self._entered[1].__exit__()
        self._linger()
        self._scope.close(quietly=any(exception))

    async def __aenter__(self) -> Job:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        try:
            if self._scope.attempts:
                await background.off_loop(self._linger)
        finally:
            self.__exit__(*exception)

    def _linger(self) -> None:
        """A stream that was dropped inside the block belongs on its bill."""
        for attempt in self._scope.attempts.copy():
            attempt.linger()

    @property
    def _scope(self) -> Block:
        if self._entered is None:
            raise RuntimeError("this job has not begun; use it as `with guard.job() as job:`")
        return self._entered[0]


def _totals(policy: Policy) -> Iterator[Policy]:
    """The parts of `policy` that hold for a job as a whole. A slow call or tool ends only its own chat."""
    for part in parts_of(policy):
        if isinstance(part, Timeout):
            yield Timeout(part.seconds, interrupt_tools=part.interrupt_tools)
        elif isinstance(part, Approve | Budget | SharedBudget) or (
            isinstance(part, Watched) and isinstance(part.policy, Budget)
        ):
            yield part
