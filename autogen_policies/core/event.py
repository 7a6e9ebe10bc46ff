"""What a listener is told while a run goes on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from .outcome import Outcome
from .stop import Reason
from .usage import Usage

Kind = Literal["started", "message", "call", "failed", "refused", "watched", "nudged", "ended"]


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
    reported: Mapping[str, int] = MappingProxyType({})
    """The counts that the provider itself gave, by genai-prices' names for them. `usage` may be an estimate."""
    finish_reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Event:
    """One thing that happened in a run, `seconds` after it began. `usage` is the run's so far."""

    kind: Kind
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
