"""Looks after this process's leases in the background: renews the open ones, and repeats settlements that failed."""

from __future__ import annotations

import logging
import os
import threading
import time

from .entries import Lease, Tally
from .interface import MEMORY_SECONDS, Ledger

LEASE_SECONDS = 10.0
"""How long a dead worker's hold can keep other calls waiting."""

_RENEWALS_PER_LEASE = 5
# A repeat is safe only while the store would remember that an earlier attempt got through.
_GIVE_UP_SECONDS = MEMORY_SECONDS * 0.75

log = logging.getLogger("autogen_policies")


class _Keeper:
    """A thread for each store, so that one that hangs cannot let another's leases expire. It ends when idle."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.open: set[Lease] = set()
        self.owed: dict[Lease, tuple[Tally, float]] = {}

    def run(self) -> None:
        while True:
            # Not time.sleep, which users' tests often replace.
            threading.Event().wait(LEASE_SECONDS / _RENEWALS_PER_LEASE)
            with _lock:
                leases, owed = list(self.open), dict(self.owed)
                if not leases and not owed:
                    del _keepers[self.ledger]
                    return
            try:
                self._serve(leases, owed)
            except Exception as error:  # If this thread died, no lease on the store would be renewed again.
                log.debug("%s; trying again shortly", error)

    def _serve(self, leases: list[Lease], owed: dict[Lease, tuple[Tally, float]]) -> None:
        try:
            if leases:
                self.ledger.renew(leases, LEASE_SECONDS)
        finally:
            for lease, (spent, deadline) in owed.items():
                if time.monotonic() < deadline:
                    self.ledger.settle(lease, spent)
                elif spent.calls:
                    log.warning("gave up settling a call in %s; its hold stays charged", self.ledger.address.shown)
                with _lock:
                    self.owed.pop(lease, None)


def keep_alive(ledger: Ledger, lease: Lease) -> None:
    with _lock:
        _keeper_of(ledger).open.add(lease)


def let_go(ledger: Ledger, lease: Lease) -> None:
    with _lock:
        if keeper := _keepers.get(ledger):
            keeper.open.discard(lease)


def settle_later(ledger: Ledger, lease: Lease, spent: Tally) -> None:
    with _lock:
        _keeper_of(ledger).owed[lease] = spent, time.monotonic() + _GIVE_UP_SECONDS


def _keeper_of(ledger: Ledger) -> _Keeper:
    if ledger not in _keepers:
        keeper = _Keeper(ledger)
        threading.Thread(target=keeper.run, daemon=True, name="autogen-policies-leases").start()
        _keepers[ledger] = keeper
    return _keepers[ledger]


_lock = threading.Lock()
_keepers: dict[Ledger, _Keeper] = {}


def _forget_the_parent() -> None:
    """A forked child has none of its parent's threads, and must not keep its parent's leases alive."""
    global _lock
    _lock = threading.Lock()
    _keepers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
