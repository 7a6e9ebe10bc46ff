"""`guard.job()`: one budget, one deadline and one stop button for a block of many chats."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..core.context import RunContext
from ..core.errors import log
from ..core.outcome import Outcome
from ..core.policy import AnyOf, Check, Policy, Watched
from ..core.stop import Reason
from ..core.usage import Usage
from ..policies.approve import Approve
from ..policies.budget import Budget
from ..policies.shared_budget import SharedBudget
from ..policies.timeout import Timeout
from .audience import parts_of
from .base import BaseGuard
from .chat_run import ChatRun
from .frame import Entered, Frame


class Job:
    """A block, `with` or `async with`, in which each chat is a run and all draw on the guard's money and time."""

    def __init__(self, guard: BaseGuard) -> None:
        self._guard = guard
        self._entered: tuple[ChatRun, Entered] | None = None

    @property
    def id(self) -> str:
        """The `job_id` of its outcomes and their log lines."""
        return self._live.id

    @property
    def outcomes(self) -> list[Outcome]:
        """One for each chat or direct model call that has finished, in that order."""
        return list(self._live.outcomes_inside)

    @property
    def usage(self) -> Usage:
        """The whole block's spending so far."""
        return self._live.meter.usage()

    @property
    def reason(self) -> Reason | None:
        """Why the job was ended, or None if its money, its time and the stop button have not ended it."""
        if self._live.is_open:
            self._live.halted()
        return self._live.verdict.reason if self._live.verdict else None

    def __enter__(self) -> Job:
        if self._entered:
            raise RuntimeError("a job is one block; call guard.job() again for another")
        outer = Frame.current()
        live = ChatRun(self._guard, outer.live if outer else None, job_limits=AnyOf(tuple(_limits(self._guard.policy))))
        self._entered = live, Entered(Frame(live=live, payer="", outer=outer))
        try:
            live.begin()
        except BaseException:
            live.close()
            raise
        self._entered[1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._entered
        self._entered[1].__exit__()
        self._live.close()
        if not any(exception) and not self._live.has_had_a_run:
            log.warning("a job of %r ended with no chat begun inside it, so it guarded nothing", self._guard)

    async def __aenter__(self) -> Job:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__(*exception)

    @property
    def _live(self) -> ChatRun:
        if self._entered is None:
            raise RuntimeError("this job has not begun; use it as `with guard.job() as job:`")
        return self._entered[0]


def _limits(policy: Policy) -> Iterator[Policy]:
    """The parts of `policy` that hold for a job as a whole. A slow call or tool ends only its own chat."""
    for part in parts_of(policy):
        if isinstance(part, Budget | SharedBudget) or (isinstance(part, Watched) and isinstance(part.policy, Budget)):
            yield part
        elif isinstance(part, Timeout):
            yield Timeout(part.seconds, interrupt_tools=part.interrupt_tools)
        elif isinstance(part, Approve):
            yield _GateOnly(part)


@dataclass(frozen=True)
class _GateOnly(Policy):
    """An `Approve` that reaches the chats of other guards too, and ends only the chat that needs an approval."""

    gate: Approve

    def start(self, run: RunContext) -> Check:
        self.gate.start(run)
        return lambda message: None
