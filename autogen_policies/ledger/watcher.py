"""A shared budget that is only watched: it reads the store, and holds nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..core.message import Message
from ..core.stop import Stop
from ..core.usage import Amount
from ..meter.allowance import Limits
from .entries import Account, Per, Tally
from .high_water import HighWater
from .interface import Ledger, StoreUnavailable
from .shared_allowance import shared_stop, unavailable_stop


class _Reading(NamedTuple):
    """An account's spending, as the store last gave it."""

    account: Account
    recorded: Tally
    others: Tally
    """What was recorded at the period's first reading, less what this run had spent by then."""


class Watcher:
    """Fires once the key's spending, with this run's on top, has reached a limit. Only `read` touches the store."""

    def __init__(self, ledger: Ledger, key: str, per: Per, limits: Limits, spent: Callable[[], Amount]) -> None:
        self._ledger, self._key, self._per, self._limits, self._spent = ledger, key, per, limits, spent
        self._seen = HighWater(ledger.address)
        self._reading: _Reading | None = None
        self._found: Stop | None = None

    def read(self) -> None:
        if self._found:  # So a store that hangs delays the chat only once.
            return
        account, own = Account.current(self._key, self._per), Tally.of(self._spent())
        mark = self._seen.mark(account)
        try:
            balance = self._ledger.balance(account)
        except StoreUnavailable as error:
            self._found = unavailable_stop(self._ledger, error)
            return
        self._seen.compare(account, mark, balance.settled)
        if self._seen.loss:
            self._found = unavailable_stop(self._ledger, self._seen.loss)
        elif self._reading and self._reading.account == account:
            self._reading = self._reading._replace(recorded=balance.spent)
        else:
            others = Tally(*(total - ours for total, ours in zip(balance.spent, own, strict=True)))
            self._reading = _Reading(account, balance.spent, others)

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
