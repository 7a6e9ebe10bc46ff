"""Copes with a store that has forgotten spending: a deleted file, an empty restart, an eviction, an old backup.

Holds come and go, but what an account has settled only ever grows. So when the store gives a lower figure than it gave
before, it has forgotten at least the difference. The policy counts that on top of the store's figures from then on.
The runs that were under way end, since the holds of other processes are gone too.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import NamedTuple

from ..core.text import shorten
from .address import Address
from .entries import Account, Balance, Tally
from .interface import StoreUnavailable

log = logging.getLogger("autogen_policies")


class Recollection(NamedTuple):
    """What is known of one account. Both figures only grow, so threads may update them in any order."""

    account: Account
    settled: Tally = Tally()
    forgotten: Tally = Tally()
    """The part of `settled` that the store no longer has."""


class Memory:
    """What one policy has seen settled, in the latest period of each key."""

    def __init__(self) -> None:
        self._by_key: dict[str, Recollection] = {}

    def recall(self, account: Account) -> Recollection:
        known = self._by_key.get(account.key)
        return known if known and known.account == account else Recollection(account)

    def note(self, before: Recollection, in_store: Tally) -> Recollection:
        """Take the store's figure. `before` was recalled before the store was asked, as a later one may be newer."""
        account, known = before.account, self.recall(before.account)
        forgotten = Tally.max(known.forgotten, before.settled.minus(in_store))
        settled = Tally.max(known.settled, before.settled, Tally.sum((before.forgotten, in_store)))
        noted = Recollection(account, settled, forgotten)
        if account.period >= self._by_key.get(account.key, noted).account.period:
            self._by_key[account.key] = noted
        return noted

    def corrected(self, account: Account, balance: Balance) -> Balance:
        """`balance`, with what the store has forgotten."""
        known = self.recall(account)
        return replace(balance, settled=Tally.max(known.settled, Tally.sum((known.forgotten, balance.settled))))


class Witness:
    """Notices when the store forgets something during one run, or one job."""

    def __init__(self, address: Address, memory: Memory) -> None:
        self._address, self.memory = address, memory
        self._forgotten_at_first: dict[Account, Tally] = {}
        self.loss: StoreUnavailable | None = None
        """Once set, it stays set."""

    def note(self, before: Recollection, in_store: Tally) -> Recollection:
        """As `Memory.note`. What was forgotten before this run first looked is no loss to it."""
        noted = self.memory.note(before, in_store)
        first = self._forgotten_at_first.setdefault(noted.account, noted.forgotten)
        if Tally.max(first, noted.forgotten) != first:
            self.note_loss(noted.account)
        elif noted.forgotten != before.forgotten:
            key = shorten(noted.account.key)
            log.warning(
                '%s has forgotten spending on key "%s", which this policy still counts', self._address.shown, key
            )
        return noted

    def note_loss(self, account: Account) -> None:
        if self.loss:
            return
        cause = (
            f'it has forgotten spending on key "{shorten(account.key)}", so the limit cannot be held; '
            "it was deleted, emptied, short of memory or replaced by an older copy"
        )
        self.loss = StoreUnavailable(self._address, cause, lasting=True)
        log.warning("%s", self.loss)  # The run may have another reason to end, which would hide this one.
