"""The fuse on what many runs spend together."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from decimal import Decimal
from functools import cached_property

from ..core.context import RunContext
from ..core.message import Message
from ..core.policy import Check, Policy
from ..core.settings import check_count, check_quantity
from ..core.stop import Stop
from ..core.usage import Amount
from ..spend.allowance import Limits
from ..spend.ledger import ledger_at
from ..spend.ledger.address import Address, parse_address
from ..spend.ledger.entries import LARGEST, NANO, PERIOD_FORMATS, Account, Per, Tally
from ..spend.ledger.interface import Ledger, StoreUnavailable
from ..spend.ledger.shared_allowance import SharedAllowance, shared_stop, unavailable_stop
from .budget import Budget


@dataclass(frozen=True, repr=False)
class SharedBudget(Policy):
    """One hard budget for every run, in any process, that uses the same store, `key` and `per`.

    `url` is "sqlite:///spend.db" for one host, or "redis://host:6379/0" for many. `per` is "hour", "day" or "month"
    in UTC, or None for a budget that never renews. Each model call holds its worst case first, and waits its turn
    while other calls hold the room; `max_output`, the output limit for requests that set none, keeps holds small.
    A worker that dies is charged its whole hold. When the store cannot be reached, no call is made.
    """

    url: str
    _: KW_ONLY
    key: str = "default"
    usd: float | None = None
    tokens: int | None = None
    per: Per = "day"
    max_output: int | None = None

    sees_nested_chats = True
    can_start_afresh = False

    def __post_init__(self) -> None:
        _ = self._address
        if not isinstance(self.key, str) or not self.key.strip() or not _is_unicode(self.key):
            raise ValueError(f"key is {self.key!r}; pass the budget's name, as text that is not empty")
        check_quantity("usd", self.usd)
        check_count("tokens", self.tokens)
        check_count("max_output", self.max_output)
        if self.per not in tuple(PERIOD_FORMATS):
            raise ValueError(f"per is {self.per!r}; pass 'hour', 'day' or 'month', or None for all time")
        if self.usd is None and self.tokens is None:
            raise ValueError("SharedBudget has no limit; pass usd= or tokens=")
        for name, value, most in (("usd", self.usd, LARGEST // NANO), ("tokens", self.tokens, LARGEST)):
            if value is not None and value > most:
                raise ValueError(f"{name} is {value!r}; pass at most {most:,}, or None for no limit")

    @property
    def is_hard_budget(self) -> bool:
        return True

    def start(self, run: RunContext) -> Check:
        run.require_metering(prices=self.usd is not None)
        if not run.live:
            return self._as_soft_budget(run)
        ledger = ledger_at(self._address)
        if not run.enforcing:
            return _Watcher(ledger, self, run.spent)
        run.limit_spending(SharedAllowance(ledger, self.key, self.per, self._limits, self.max_output))
        return lambda message: None

    def __repr__(self) -> str:
        return super().__repr__().replace(repr(self.url), repr(self._address.shown), 1)

    @cached_property
    def _address(self) -> Address:
        return parse_address(self.url)

    @property
    def _limits(self) -> Limits:
        usd = {} if self.usd is None else {"usd": Decimal(math.floor(Decimal(str(self.usd)) * NANO)) / NANO}
        return usd | ({} if self.tokens is None else {"tokens": self.tokens})

    def _as_soft_budget(self, run: RunContext) -> Check:
        reached = Budget(usd=self.usd, tokens=self.tokens, hard=False).start(run)

        def check(message: Message) -> Stop | None:
            stop = reached(message)
            return stop and replace(stop, code="shared_budget", details={**stop.details, "key": self.key})

        return check


class _Watcher:
    """Fires once the key's spending, with this run's on top, has reached a limit. It only reads."""

    def __init__(self, ledger: Ledger, policy: SharedBudget, spent: Callable[[], Amount]) -> None:
        self._ledger, self._policy, self._spent = ledger, policy, spent
        self._looked_at: tuple[Account, Tally] | None = None
        self._others: dict[str, int | Decimal] = {}
        self._found: Stop | None = None

    def __call__(self, message: Message) -> Stop | None:
        # After a finding the store is left alone, so one that hangs delays the chat only once.
        self._found = self._found or self._look()
        return self._found

    def _look(self) -> Stop | None:
        account, own = Account.current(self._policy.key, self._policy.per), Tally.of(self._spent())
        if self._looked_at == (account, own):
            return None
        if self._looked_at and self._looked_at[0] != account:
            self._others.clear()
        self._looked_at = account, own
        try:
            recorded = self._ledger.balance(account).spent
        except StoreUnavailable as error:
            return unavailable_stop(self._ledger, error)
        for unit, limit in self._policy._limits.items():
            # The store has this run's calls only if another policy enforces the key, so they cannot just be added.
            others = self._others.setdefault(unit, getattr(recorded, unit) - getattr(own, unit))
            used = max(getattr(recorded, unit), others + getattr(own, unit))
            if used >= limit:
                return shared_stop(account, unit, limit, used, "reached")
        return None


def _is_unicode(text: str) -> bool:
    return not any("\ud800" <= char <= "\udfff" for char in text)
