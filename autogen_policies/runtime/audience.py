"""The guards that a run reports to: its own, and those of the jobs and the launched program around it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import reduce
from typing import TypeVar

from ..core.context import Requirements
from ..core.judge import Judge
from ..core.outcome import Outcome
from ..core.policy import AnyOf, Policy, Watched
from ..core.usage import Charge, LiveMeter
from ..fleet.live import LiveRecord
from .base import BaseGuard
from .block import blocks_around, check_name, tags_of
from .scope import Scope

T = TypeVar("T")


class Audience:
    """The guards that give one run its policy, and get its events, log line and outcome. Its own comes first."""

    def __init__(self, guard: BaseGuard, parent: Scope | None) -> None:
        self.blocks = blocks_around(parent)
        self.guards = list(dict.fromkeys([guard, *(block.guard for block in self.blocks)]))
        self.tags = tags_of(guard, parent)
        self.raises = guard.state.raises or any(block.guard.state.raises for block in self.blocks if not block.job_id)
        # One line in each log, however many guards name it.
        logs = {log.path: log for each in reversed(self.guards) for log in each.state.logs}
        self._records = [LiveRecord(log) for log in logs.values()]
        self.listeners = _distinct(listener for each in self.guards for listener in each.state.listeners)
        self._fuses = [fuse for block in self.blocks if block.guard is not guard for fuse in block.fuses]
        self.policy = reduce(Policy.__or__, self._fuses, guard.policy)
        # Inside the guard's own job, its budgets count the job's spending, not just this run's.
        job_meter = next((block.meter for block in self.blocks if block.guard is guard and block.totals), None)
        self.meter = _RecordedMeter(job_meter, self._records)
        self.results: list[object] = []
        """Beside what the chat returns, the objects by which `outcome_of` finds the run."""
        self._callbacks = _distinct(each.state.on_stop for each in self.guards if each.state.on_stop)
        self._releases: list[Callable[[], None]] = []

    @property
    def policy_to_judge(self) -> Policy:
        """Without the budgets that a job watches, which would otherwise fire again in each of its chats."""
        for_jobs = {id(part) for block in self.blocks for part in block.totals if isinstance(part, Watched)}
        return AnyOf(tuple(part for part in parts_of(self.policy) if id(part) not in for_jobs))

    def attached(self) -> list[object]:
        """Whatever is attached to any of the guards, whether or not it is in this chat."""
        return [agent for guard in self.guards for agent in guard.state.attached()]

    def check_names(self, kind: str, own: Requirements, known: Callable[[object], Collection[str] | None]) -> None:
        """A chat must have what its own policy names. What a block's policy names need only be in some chat."""
        for block in self.blocks:
            for name, policy in block.requirements.names(kind).items():
                block.names.note(kind, name, policy, known(policy))
        for name, policy in own.names(kind).items():
            names = known(policy)
            is_joined = any(policy is leaf for fuse in self._fuses for leaf in fuse.leaves())
            givers = [block for block in self.blocks if (block.fuses if is_joined else block.guard is self.guards[0])]
            for block in givers:
                block.names.note(kind, name, policy, names)
            if names is not None and name not in names:
                if not givers:
                    check_name(kind, name, policy, names)
                own.absent_agents.update([name] if kind == "agent" else ())

    def saw(self, kind: str, names: Collection[str]) -> None:
        """A chat nested in the run has these agents or tools."""
        for block in self.blocks:
            for name in (name for name in names if (kind, name) in block.names.lacking):
                block.names.note(kind, name, None, names)

    def enlist(self, run: Scope) -> None:
        for block in self.blocks:
            block.was_used = True
            self._releases.append(block.keep_going())
        for guard in self.guards:
            guard.state.enlist(run, is_run=True)

    def open_records(self, judge: Judge, **links: object) -> None:
        """`links` are the fields of the run's log line that tie it to a job and to other runs."""
        for record in self._records:
            record.open(judge, self.meter, self.policy, links)

    def heard(self) -> None:
        for record in self._records:
            record.note_message()

    def is_told_to_stop(self) -> bool:
        """Whether the `stop` command has named this run."""
        return bool(self._records) and any(record.is_told_to_stop() for record in self._records)

    def sealed(self, run: Scope, outcome: Outcome, nested_in: list[str]) -> None:
        """Write the run's line in each log. This may block."""
        for guard in self.guards:
            guard.state.discharge(run)
        for block in self.blocks:
            block.outcomes += [outcome] if block.job_id else []
        for record in self._records:
            record.close(outcome, nested_in)
        while self._releases:
            self._releases.pop()()

    def keep(self, outcome: Outcome, result: object) -> None:
        """Call this on the thread that started the chat, since `guard.outcome` looks outcomes up by thread."""
        for guard in self.guards:
            guard.state.outcomes.add(outcome, [result, *self.results])

    def call_back(self, outcome: Outcome) -> None:
        """Safe to repeat. Raises what an `on_stop` raises."""
        while self._callbacks:
            self._callbacks.pop(0)(outcome)


class _RecordedMeter(LiveMeter):
    """A run's meter, which brings its live records up to date at each charge."""

    def __init__(self, job: LiveMeter | None, records: list[LiveRecord]) -> None:
        super().__init__(job)
        self._records = records

    def add(self, charge: Charge) -> None:
        super().add(charge)
        for record in self._records:
            record.update(charge.amount.prompt_tokens)


def parts_of(policy: Policy) -> tuple[Policy, ...]:
    return policy.policies if isinstance(policy, AnyOf) else (policy,)


def _distinct(functions: Iterable[T]) -> list[T]:
    """A dict cannot do this, because a listener such as `events.append` has no hash."""
    given = list(functions)
    return [function for place, function in enumerate(given) if function not in given[:place]]
