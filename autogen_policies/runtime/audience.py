"""Who hears of a run: its guard, and the guards of the job and the program that it is part of."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import TypeVar

from ..core.outcome import Outcome
from ..core.policy import AnyOf, Policy, Watched
from .base import BaseGuard

T = TypeVar("T")


class Audience:
    """The guards that get one run's events, log line and outcome, each once. The run's own guard comes first."""

    def __init__(self, guards: Iterable[BaseGuard | None]) -> None:
        self.guards = [guard for guard in dict.fromkeys(guards) if guard is not None]
        self.tags = {key: value for guard in reversed(self.guards) for key, value in guard._tags.items()}
        self.listeners = _distinct(listener for guard in self.guards for listener in guard._listeners)
        self._callbacks = _distinct(guard._on_stop for guard in self.guards if guard._on_stop)

    def write_logs(self, outcome: Outcome, nested_in: list[str]) -> None:
        """One line in each file, however many guards name it. This may block."""
        for run_log in {guard._log.path: guard._log for guard in reversed(self.guards) if guard._log}.values():
            run_log.write(outcome, nested_in)

    def keep(self, outcome: Outcome, results: Iterable[object]) -> None:
        """On the caller's thread, which is how `guard.outcome` finds it."""
        for guard in self.guards:
            guard._outcomes.add(outcome, results)

    def call_back(self, outcome: Outcome) -> None:
        """Safe to repeat. Raises what an `on_stop` raises."""
        while self._callbacks:
            self._callbacks.pop(0)(outcome)


def _distinct(functions: Iterable[T]) -> list[T]:
    """Not by a dict: the `append` of a list cannot be hashed."""
    given = list(functions)
    return [function for place, function in enumerate(given) if function not in given[:place]]


def with_fuses_of(program: BaseGuard | None, guard: BaseGuard) -> Policy:
    """The policy of `guard` and the fuses of `program`. When the work is done is for the chat's own guard to say."""
    if program is None or program is guard:
        return guard.policy
    parts = parts_of(program.policy)
    fuses = (part for part in parts if isinstance(part, Watched) or not any(leaf.is_success for leaf in part.leaves()))
    return reduce(Policy.__or__, fuses, guard.policy)


def parts_of(policy: Policy) -> tuple[Policy, ...]:
    return policy.policies if isinstance(policy, AnyOf) else (policy,)
