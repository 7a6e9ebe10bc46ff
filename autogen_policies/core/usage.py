"""What a run has spent. Money is a Decimal until a user reads it."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple, Protocol

from .text import dollars


class Amount(NamedTuple):
    """A quantity of spending. `usd` is None when some of it has no price."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    calls: int = 0
    usd: Decimal | None = Decimal(0)

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def plus(self, other: Amount) -> Amount:
        return Amount(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.calls + other.calls,
            None if self.usd is None or other.usd is None else self.usd + other.usd,
        )


class Charge(NamedTuple):
    """One model call. `message_index` is the message that the chat was working towards."""

    message_index: int
    agent: str
    model: str
    amount: Amount
    estimated: bool = False


@dataclass(frozen=True)
class Usage:
    """Totals over model calls. `usd` is None, never zero, when a model has no price."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    calls: int = 0
    usd: float | None = 0.0
    estimated: bool = False
    by_agent: Mapping[str, Usage] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @classmethod
    def of(cls, charges: Iterable[Charge]) -> Usage:
        meter = LiveMeter()
        for charge in charges:
            meter.add(charge)
        return meter.usage()

    def to_dict(self) -> dict[str, Any]:
        return {**self._totals(), "by_agent": {agent: usage._totals() for agent, usage in self.by_agent.items()}}

    def _totals(self) -> dict[str, Any]:
        names = ("tokens", "prompt_tokens", "completion_tokens", "calls", "usd", "estimated")
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        parts = [f"{self.calls:,} call{'' if self.calls == 1 else 's'}", f"{self.tokens:,} tokens"]
        if self.usd is not None:
            parts.append(dollars(self.usd))
        return ", ".join(parts) + (" (estimated)" if self.estimated else "")


def _as_usage(total: Amount, estimated: bool, by_agent: Mapping[str, Usage]) -> Usage:
    usd = None if total.usd is None else float(total.usd)
    return Usage(total.prompt_tokens, total.completion_tokens, total.calls, usd, estimated, by_agent)


class Meter(Protocol):
    """The source of a run's spending. A replay's meter works it out only when asked."""

    def total(self) -> Amount: ...

    def budgeted(self, agents: Collection[str] | None) -> Amount:
        """What counts against a `Budget` on these agents, or with None on all."""

    def charges(self) -> tuple[Charge, ...]: ...


class LiveMeter:
    """Adds up model calls as they are settled, from any thread. In a `job`, budgets go by that job's meter."""

    def __init__(self, job: LiveMeter | None = None, *, itemised: bool = True) -> None:
        """Unless it is `itemised` it keeps only totals, so that it does not grow."""
        self._itemised = itemised
        self._lock = threading.Lock()
        self._job = job
        self._charges: list[Charge] = []
        self._total = Amount()
        self._by_agent: dict[str, Amount] = {}
        self._estimated: set[str] = set()

    def add(self, charge: Charge) -> None:
        with self._lock:
            if self._itemised:
                self._charges.append(charge)
            self._total = self._total.plus(charge.amount)
            earlier = self._by_agent.get(charge.agent)
            self._by_agent[charge.agent] = earlier.plus(charge.amount) if earlier else charge.amount
            if charge.estimated:
                self._estimated.add(charge.agent)

    def total(self) -> Amount:
        return self._total

    def budgeted(self, agents: Collection[str] | None) -> Amount:
        meter = self._job or self
        if agents is None:
            return meter._total
        return reduce(Amount.plus, filter(None, map(meter._by_agent.get, agents)), Amount())

    def usage(self) -> Usage:
        with self._lock:
            by_agent = {agent: _as_usage(own, agent in self._estimated, {}) for agent, own in self._by_agent.items()}
            return _as_usage(self._total, bool(self._estimated), by_agent)

    def charges(self) -> tuple[Charge, ...]:
        return tuple(self._charges)
