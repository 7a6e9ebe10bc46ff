"""One run's hard budget: hold a call's worst case, then settle to the real figure."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from ..core.limits import Hold, Quote, SpendLimit
from ..core.stop import Stop, stop_for
from ..core.usage import Amount

Limits = Mapping[str, int | Decimal]
"""Caps by unit; each unit is an attribute of `Amount`."""

_PAUSE_SECONDS = 0.02


def affordable_output(quote: Quote, unit: str, limit: int | Decimal, used: int | Decimal) -> int | None:
    """The highest output limit at which `quote` fits under `limit`, or None when even its least does not."""
    left = limit - used
    if reserve := getattr(quote.reserve, unit):
        # A wrap-up may not starve the work that it is to sum up.
        left -= reserve if unit == "calls" else min(reserve, Decimal(limit) / 2)
    base = getattr(quote.amount(0), unit)
    step = getattr(quote.amount(1), unit) - base
    if base + step * quote.least_output > left:
        return None
    return quote.most_output if not step else min(quote.most_output, int((left - base) / step))


def budget_stop(unit: str, limit: int | Decimal, used: int | Decimal, event: str) -> Stop:
    """`event` is "reached", "refused" or "cut"."""
    number = float if unit == "usd" else int
    return stop_for("budget", {"unit": unit, "limit": number(limit), "spent": number(used), "event": event})


class Allowance:
    """A `SpendLimit` kept in memory."""

    def __init__(self, limits: Limits, max_output: int | None) -> None:
        self.max_output = max_output
        self.needs_price = "usd" in limits
        self.limits_output = max_output is not None or any(unit != "calls" for unit in limits)
        self.limits = limits
        self._lock = threading.Lock()
        self.spent = Amount()
        self._holds: list[_Hold] = []
        self._tightest = next(iter(limits))

    def hold(self, quote: Quote, pause: Callable[[float], bool]) -> Hold | Stop:
        may_wait = True
        while True:
            with self._lock:
                alone = self._fit(quote, self.spent)
                if alone is None:
                    return self._stop("refused")
                committed = self.spent
                for other in self._holds:
                    committed = committed.plus(other.amount)
                # Calls in flight mostly settle for less than they hold, so waiting beats cutting this one short.
                output = self._fit(quote, committed) if self._holds else alone
                if output is not None and (output == alone or not may_wait):
                    self._holds.append(_Hold(self, output, quote.amount(output)))
                    return self._holds[-1]
                if not may_wait:
                    return self._stop("refused")
            may_wait = pause(_PAUSE_SECONDS)

    def absorb(self, other: SpendLimit) -> bool:
        return False

    def paused(self) -> Stop | None:
        return None

    def exhausted(self) -> Stop:
        return self._stop("cut")

    def _settle(self, hold: _Hold, spent: Amount) -> None:
        with self._lock:
            self._holds.remove(hold)
            self.spent = self.spent.plus(spent)

    def _fit(self, quote: Quote, used: Amount) -> int | None:
        output = quote.most_output
        for unit, limit in self.limits.items():
            fits = affordable_output(quote, unit, limit, getattr(used, unit))
            if fits is None or fits < output:
                self._tightest = unit
                if fits is None:
                    return None
                output = fits
        return output

    def _stop(self, event: str) -> Stop:
        unit = self._tightest
        return budget_stop(unit, self.limits[unit], getattr(self.spent, unit), event)


@dataclass(eq=False)
class _Hold:
    allowance: Allowance
    output_tokens: int
    amount: Amount

    def settle(self, spent: Amount) -> Stop | None:
        self.allowance._settle(self, spent)
        return None
