"""Notices a store that has forgotten spending: a deleted file, an empty restart, an eviction, a lagging replica."""

from __future__ import annotations

import logging
import operator

from ..core.text import shorten
from .address import Address
from .entries import Account, Tally
from .interface import StoreUnavailable

_NOTHING = Tally()

log = logging.getLogger("autogen_policies")


class HighWater:
    """The most that one run has seen settled. Holds come and go, but what an account has settled only ever grows."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._marks: dict[Account, Tally] = {}
        self.loss: StoreUnavailable | None = None
        """Set for good once an account has gone backwards: from then on, the store's totals are too low."""

    def mark(self, account: Account) -> Tally:
        return self._marks.get(account, _NOTHING)

    def raise_to(self, account: Account, settled: Tally) -> None:
        self._marks[account] = Tally(*map(max, self.mark(account), settled))

    def compare(self, account: Account, mark: Tally, settled: Tally) -> None:
        """Take the store's figure, beside the mark as it stood before the store was asked."""
        if any(map(operator.lt, settled, mark)):
            self.note_loss(account)
        elif settled != mark:
            self.raise_to(account, settled)

    def note_loss(self, account: Account) -> None:
        if self.loss:
            return
        cause = (
            f'it has forgotten spending on key "{shorten(account.key)}", so the limit cannot be held; '
            "it was deleted, emptied, short of memory or replaced by an older copy"
        )
        self.loss = StoreUnavailable(self._address, cause, lasting=True)
        log.warning("%s", self.loss)  # The run may have another reason to end, and new runs will notice nothing.
