"""The package's exceptions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .outcome import Outcome
    from .usage import Usage


class WiringError(ValueError):
    """A policy cannot work as it is wired. The message names the cure."""


class Incomplete(Exception):
    """The run did not end in a success, so it has no answer."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome


class LoopDetectedError(Incomplete):
    """The run was stopped for going round in circles."""

    @property
    def pattern(self) -> Any:
        """What repeated."""
        return self.outcome.reason.details.get("pattern")

    @property
    def repeats(self) -> int:
        return int(self.outcome.reason.details.get("repeats", 0))


class BudgetExceededError(Incomplete):
    """The run was stopped by a budget."""

    @property
    def spent(self) -> Usage:
        return self.outcome.usage


def error_for(outcome: Outcome) -> Incomplete:
    if outcome.reason.code in ("tool_loop", "error_loop", "stall"):
        return LoopDetectedError(outcome)
    if outcome.reason.code in ("budget", "shared_budget"):
        return BudgetExceededError(outcome)
    return Incomplete(outcome)
