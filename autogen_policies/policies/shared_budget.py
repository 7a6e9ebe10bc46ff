"""The fuse on what many runs spend together."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, NamedTuple
from uuid import UUID

from ..core.context import RunContext
from ..core.errors import WiringError
from ..core.message import Message
from ..core.policy import Check, Policy, check_count, check_quantity
from ..core.stop import Stop
from ..core.usage import Amount
from ..ledger import ledger_at
from ..ledger.address import Address, parse_address
from ..ledger.entries import LARGEST, NANO, PERIOD_FORMATS, Account, Per, Tally, check_key
from ..ledger.interface import Ledger, StoreUnavailable, with_retries
from ..ledger.memory import Memory, Witness
from ..ledger.shared_allowance import SharedAllowance, cap_of, shared_stop, unavailable_stop
from ..meter.allowance import Limits
from .budget import Budget


class Remaining(NamedTuple):
    """What is left of a shared budget. A unit that has no limit is None."""

    usd: float | None
    tokens: int | None


@dataclass(frozen=True, repr=False)
class SharedBudget(Policy):
    """One hard budget for every run, in any process, that uses the same store, `key` and `per`.

    `url` is "sqlite:///spend.db" for one host, or "redis://host:6379/0" for many. `per` is "hour", "day" or "month"
    in UTC, or None for a budget that never renews. Each model call holds its worst case first, and waits its turn
    while other calls hold the room; `max_output`, the output limit for requests that set none, keeps holds small.
    A worker that dies is charged its whole hold. When the store cannot be reached, no call is made.
    If the store loses its data, this object still counts the spending that it has seen.

    With `key_tag`, the key is "KEY:VALUE", where VALUE is that tag of the guard: one policy, a budget for each tenant.
    """

    url: str
    _: KW_ONLY
    key: str = "default"
    key_tag: str | None = None
    usd: float | None = None
    tokens: int | None = None
    per: Per = "day"
    max_output: int | None = None

    sees_nested_chats = True
    can_start_afresh = False

    def __post_init__(self) -> None:
        _ = self._address, self._memory  # Made now, so that two threads cannot each make their own.
        check_key("key", self.key)
        if self.key_tag is not None:
            check_key("key_tag", self.key_tag)
            if ":" in self.key:  # Else key "a" with tenant "b:c" would share the budget of key "a:b" with tenant "c".
                raise ValueError(f"key is {self.key!r}; with key_tag, pass a key that has no colon")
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
        ledger, key = ledger_at(self._address), self._key_for(run.tags)
        if not run.enforcing:
            watcher = _Watcher(ledger, key, self.per, self._limits, run.spent)
            run.refresh_with(watcher.read)
            return watcher.check
        run.limit_spending(SharedAllowance(ledger, key, self.per, self._limits, self.max_output, self._memory))
        return lambda message: None

    def remaining(self, tags: Mapping[str, Any] | None = None) -> Remaining:
        """What is neither spent nor held in this period. It waits for the store, and raises `OSError` if that fails."""
        account = Account.current(self._key_for(tags or {}), self.per)
        balance = with_retries(partial(ledger_at(self._address).balance, account))
        left = self._memory.corrected(account, balance).left(cap_of(self._limits))
        return Remaining(None if left.usd is None else float(left.usd), left.tokens)

    def __repr__(self) -> str:
        return super().__repr__().replace(repr(self.url), repr(self._address.shown), 1)

    @cached_property
    def _address(self) -> Address:
        return parse_address(self.url)

    @cached_property
    def _memory(self) -> Memory:
        return Memory()

    @property
    def _limits(self) -> Limits:
        usd = {} if self.usd is None else {"usd": Decimal(math.floor(Decimal(str(self.usd)) * NANO)) / NANO}
        return usd | ({} if self.tokens is None else {"tokens": self.tokens})

    def _key_for(self, tags: Mapping[str, Any]) -> str:
        if self.key_tag is None:
            return self.key
        if self.key_tag not in tags:
            raise WiringError(f"{self!r} needs the tag {self.key_tag!r}; pass tags={{{self.key_tag!r}: ...}}")
        value = tags[self.key_tag]
        # The text of anything else, such as None or an object, may be the same for two tenants.
        text = str(value) if type(value) in (int, UUID) else value
        try:
            return ":".join((self.key, check_key(f"the tag {self.key_tag!r}", text)))
        except ValueError as error:
            raise WiringError(str(error)) from None

    def _as_soft_budget(self, run: RunContext) -> Check:
        reached = Budget(usd=self.usd, tokens=self.tokens, hard=False).start(run)

        def check(message: Message) -> Stop | None:
            stop = reached(message)
            return stop and replace(stop, code="shared_budget", details={**stop.details, "key": self.key})

        return check


class _Reading(NamedTuple):
    """An account's spending, as the store last gave it."""

    account: Account
    recorded: Tally
    others: Tally
    """What was recorded at the period's first reading, less what this run had spent by then."""


class _Watcher:
    """Fires once the key's spending, with this run's on top, has reached a limit. Only `read` touches the store."""

    def __init__(self, ledger: Ledger, key: str, per: Per, limits: Limits, spent: Callable[[], Amount]) -> None:
        self._ledger, self._key, self._per, self._limits, self._spent = ledger, key, per, limits, spent
        self._witness = Witness(ledger.address, Memory())
        self._reading: _Reading | None = None
        self._found: Stop | None = None

    def read(self) -> None:
        if self._found:  # So a store that hangs delays the chat only once.
            return
        account, own = Account.current(self._key, self._per), Tally.of(self._spent())
        before = self._witness.memory.recall(account)
        try:
            balance = self._ledger.balance(account)
        except StoreUnavailable as error:
            self._found = unavailable_stop(self._ledger, error)
            return
        self._witness.note(before, balance.settled)
        if self._witness.loss:
            self._found = unavailable_stop(self._ledger, self._witness.loss)
        elif self._reading and self._reading.account == account:
            self._reading = self._reading._replace(recorded=balance.spent)
        else:
            self._reading = _Reading(account, balance.spent, balance.spent.minus(own))

    def check(self, message: Message) -> Stop | None:
        if not self._found and self._reading and (reached := self._reached(self._reading)):
            self._found = reached
        return self._found

    def _reached(self, reading: _Reading) -> Stop | None:
        # The store has this run's calls only if another policy enforces the key, so they cannot just be added.
        with_ours = Tally.sum((reading.others, Tally.of(self._spent())))
        for unit, limit in self._limits.items():
            used = max(getattr(reading.recorded, unit), getattr(with_ours, unit))
            if used >= limit:
                return shared_stop(reading.account, unit, limit, used, "reached")
        return None
