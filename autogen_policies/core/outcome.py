"""What a run reports: its outcome, as a value and as an exception, and the events that a listener is told."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from .errors import WiringError
from .message import Call
from .policy import Policy
from .stop import Reason
from .usage import Charge, Usage

Status = Literal["success", "fuse", "stopped", "error", "ended"]
EventKind = Literal["started", "message", "call", "failed", "refused", "watched", "nudged", "ended"]

renderers: dict[str, Callable[[Outcome], str]] = {}
"""Filled by the package, because the core may not import the views."""


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """The result of one run. Only a success has an `answer`; every run has a `reason`."""

    status: Status
    reason: Reason
    messages: list[dict[str, Any]]
    watched: tuple[Reason, ...]
    nudges: tuple[Reason, ...]
    policy: Policy
    run_id: str
    turns: int
    seconds: float
    tags: Mapping[str, Any]
    _answer: Any
    _partial: Callable[[], str] = field(compare=False)
    _charges: Callable[[], tuple[Charge, ...]] = field(compare=False)
    job_id: str | None = None
    pending: tuple[Call, ...] = ()
    """The calls that wait for approval, each with an `id` by which `resume` can be given the answer."""
    resumed_from: str | None = None
    """The id of the run that this one went on from."""
    _checkpoint: Callable[[], dict[str, Any]] | None = None

    @property
    def answer(self) -> Any:
        """The result of a success. Raises `Incomplete` for any other ending."""
        if self.status != "success":
            raise error_for(self)
        return self._answer

    @cached_property
    def partial(self) -> str:
        """The wrap-up; without one, what the answer would have been, or else the last message with substance."""
        return self._partial()

    @cached_property
    def charges(self) -> tuple[Charge, ...]:
        """Each model call, in the order in which it was settled."""
        return self._charges()

    @cached_property
    def usage(self) -> Usage:
        return Usage.of(self.charges)

    def checkpoint(self) -> dict[str, Any]:
        """JSON-friendly data from which `guard.resume` goes on, in any process. It holds the chat's text."""
        if self._checkpoint is None:
            raise WiringError("only the outcome of a live run has a checkpoint, not that of a replay or a log")
        return self._checkpoint()

    def to_dict(self, *, quotes: bool = True) -> dict[str, Any]:
        """JSON-friendly data, without the transcript or the answer. With `quotes=False` no reason quotes the chat."""
        return {
            "run_id": self.run_id,
            "status": self.status,
            "reason": self.reason.to_dict(quotes=quotes),
            "watched": [reason.to_dict(quotes=quotes) for reason in self.watched],
            "nudges": [reason.to_dict(quotes=quotes) for reason in self.nudges],
            "usage": self.usage.to_dict(),
            "turns": self.turns,
            "seconds": self.seconds,
            "tags": dict(self.tags),
            **({} if self.job_id is None else {"job_id": self.job_id}),
            **({} if self.resumed_from is None else {"resumed_from": self.resumed_from}),
        }

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}; {self.usage}"

    def __repr__(self) -> str:
        return f"<Outcome {_without_quotes(self)}>"

    def _repr_html_(self) -> str:
        return renderers["html"](self)


class Incomplete(Exception):
    """The run did not end in a success, so it has no answer."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return _without_quotes(self.outcome)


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


def _without_quotes(outcome: Outcome) -> str:
    """Exceptions and reprs end up in logs and error trackers, where nobody has asked for the chat's text."""
    return f"{outcome.status}: {outcome.reason.without_quotes()}; {outcome.usage}"


def error_for(outcome: Outcome) -> Incomplete:
    if outcome.reason.code in ("tool_loop", "error_loop", "stall"):
        return LoopDetectedError(outcome)
    if outcome.reason.code in ("budget", "shared_budget"):
        return BudgetExceededError(outcome)
    return Incomplete(outcome)


class SettledCall(NamedTuple):
    """One model call. `model` is the name that was asked for, and `served` the one in the response, if any."""

    provider: str
    model: str
    served: str | None
    usage: Usage
    seconds: float
    id: str
    """The same for each run that announces the call, as nested runs do."""
    operation: str = "chat"
    host: str | None = None
    port: int | None = None
    error: str | None = None
    """The HTTP status or the exception's type, if it failed."""
    reported: Mapping[str, int] = {}
    """The counts that the provider itself gave, by genai-prices' names for them. `usage` may be an estimate."""
    finish_reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Event:
    """One thing that happened in a run, `seconds` after it began. `usage` is the run's so far."""

    kind: EventKind
    run_id: str
    tags: Mapping[str, Any]
    seconds: float
    usage: Usage
    speaker: str | None = None
    index: int | None = None
    reason: Reason | None = None
    outcome: Outcome | None = None
    call: SettledCall | None = None


Listener = Callable[[Event], object]
