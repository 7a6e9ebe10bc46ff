"""How a run ended."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from .errors import error_for
from .stop import Reason
from .usage import Charge, Usage

if TYPE_CHECKING:
    from .policy import Policy

Status = Literal["success", "fuse", "stopped", "error", "ended"]


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """The result of one run. Only a success has an `answer`; every run has a `reason`."""

    status: Status
    reason: Reason
    partial: str
    messages: list[dict[str, Any]]
    watched: tuple[Reason, ...]
    nudges: tuple[Reason, ...]
    policy: Policy
    run_id: str
    turns: int
    seconds: float
    tags: Mapping[str, Any]
    _answer: Any
    _charges: Callable[[], tuple[Charge, ...]] = field(compare=False)

    _render_html: ClassVar[Callable[[Outcome], str]]
    """Set by the package, because the core may not import the views."""

    @property
    def answer(self) -> Any:
        """The result of a success. Raises `Incomplete` for any other ending."""
        if self.status != "success":
            raise error_for(self)
        return self._answer

    @cached_property
    def charges(self) -> tuple[Charge, ...]:
        """Each model call, in the order in which it was settled."""
        return self._charges()

    @cached_property
    def usage(self) -> Usage:
        return Usage.of(self.charges)

    def to_dict(self) -> dict[str, Any]:
        """The outcome as JSON-friendly data, without the transcript or the answer."""
        return {
            "run_id": self.run_id,
            "status": self.status,
            "reason": self.reason.to_dict(),
            "watched": [reason.to_dict() for reason in self.watched],
            "nudges": [reason.to_dict() for reason in self.nudges],
            "usage": self.usage.to_dict(),
            "turns": self.turns,
            "seconds": self.seconds,
            "tags": dict(self.tags),
        }

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}; {self.usage}"

    def __repr__(self) -> str:
        return f"<Outcome {self}>"

    def _repr_html_(self) -> str:
        return Outcome._render_html(self)
