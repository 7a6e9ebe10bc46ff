"""What a ledger keeps. Money is whole billionths of a dollar, so that every store adds it exactly."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from ..core.usage import Amount

Per = Literal["hour", "day", "month"] | None

NANO = 10**9
LARGEST = 9 * 10**18
"""Both stores count in signed 64-bit integers."""

WHOLE_STORE = ""
"""Stands for every key in a pause. No budget's key is empty."""

PERIOD_FORMATS: dict[Per, str] = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m", None: "all"}
_PER_BY_LENGTH = {len(datetime(2000, 1, 1).strftime(pattern)): per for per, pattern in PERIOD_FORMATS.items()}


def check_key(name: str, key: object) -> str:
    # A lone surrogate cannot be sent to either store.
    if not isinstance(key, str) or not key.strip() or any("\ud800" <= char <= "\udfff" for char in key):
        raise ValueError(f"{name} is {key!r}; pass a name, as text that is not empty")
    return key


def keys_over(key: str) -> tuple[str, str, str]:
    """The keys whose pause stops `key`: the whole store's, the one before the colon of a tenant's key, and its own."""
    return WHOLE_STORE, key.partition(":")[0], key


class Account(NamedTuple):
    """One key in one period, such as "2031-05-17"."""

    key: str
    period: str

    @classmethod
    def current(cls, key: str, per: Per) -> Account:
        return cls(key, datetime.now(UTC).strftime(PERIOD_FORMATS[per]))

    @property
    def per(self) -> Per:
        return _PER_BY_LENGTH.get(len(self.period))


class Tally(NamedTuple):
    nano_usd: int = 0
    tokens: int = 0
    calls: int = 0
    unpriced_calls: int = 0
    """Calls whose cost is missing from `nano_usd`."""

    @classmethod
    def of(cls, amount: Amount) -> Tally:
        if amount.usd is None:
            return cls(0, amount.tokens, amount.calls, amount.calls)
        return cls(math.ceil(amount.usd * NANO), amount.tokens, amount.calls)

    @classmethod
    def sum(cls, tallies: Iterable[Tally]) -> Tally:
        return cls(*map(sum, zip(*tallies, strict=True)))

    @classmethod
    def max(cls, *tallies: Tally) -> Tally:
        """The highest of each figure."""
        return cls(*map(max, *tallies))

    def minus(self, other: Tally) -> Tally:
        return Tally(*map(operator.sub, self, other))

    @property
    def usd(self) -> Decimal:
        return Decimal(self.nano_usd) / NANO


class Cap(NamedTuple):
    """The most that an account may reach. None is no limit."""

    nano_usd: int | None = None
    tokens: int | None = None

    @property
    def usd(self) -> Decimal | None:
        return None if self.nano_usd is None else Decimal(self.nano_usd) / NANO

    def admits(self, tally: Tally) -> bool:
        return all(limit is None or used <= limit for limit, used in zip(self, tally, strict=False))


class Lease(NamedTuple):
    """One call's claim on an account. Its `id` makes every operation safe to repeat."""

    account: Account
    id: str


@dataclass(frozen=True)
class Balance:
    """An account at one moment."""

    limit: Cap = field(default_factory=Cap)
    """What the latest call was held under. It is for display; each call brings its own limit."""
    settled: Tally = field(default_factory=Tally)
    expired: Tally = field(default_factory=Tally)
    """Leases that nobody renewed or settled. They count as spent, in full."""
    held: Tally = field(default_factory=Tally)
    waiting: int = 0

    @property
    def spent(self) -> Tally:
        return Tally.sum((self.settled, self.expired))

    def left(self, limit: Cap) -> Cap:
        """What is neither spent nor held."""
        taken = Tally.sum((self.spent, self.held))
        return Cap(*(None if cap is None else max(0, cap - used) for cap, used in zip(limit, taken, strict=False)))


class Grant(NamedTuple):
    """A call is held."""

    settled: Tally
    """What the account had settled by then."""


class Denial(NamedTuple):
    """A call is not held."""

    balance: Balance
    ahead: int
    """How many calls wait in front of this one."""
    is_paused: bool = False


class Settlement(NamedTuple):
    """A call is charged."""

    settled: Tally
    """What the account has settled, with this call."""
    was_known: bool
    """False if the store had no such lease, open or settled."""
