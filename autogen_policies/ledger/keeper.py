"""Looks after this process's leases: renews the open ones, and sees each settlement through to the store.

There is no lock here. Ctrl-C could leave one taken, and one made before gevent patches the process blocks every
greenlet. Instead, a lease's state is a single dictionary entry, and every step is safe to repeat.
"""

from __future__ import annotations

import atexit
import logging
import os
import threading
import time
import weakref
from contextlib import suppress
from typing import NamedTuple

from .entries import Lease, Settlement, Tally
from .interface import MEMORY_SECONDS, Ledger, StoreUnavailable

LEASE_SECONDS = 10.0
"""How long a dead worker's hold can keep other calls waiting."""

_RENEWALS_PER_LEASE = 5
# A repeat is safe only while the store would remember that an earlier attempt got through.
_GIVE_UP_SECONDS = MEMORY_SECONDS * 0.75

log = logging.getLogger("autogen_policies")


class _Open(NamedTuple):
    """A lease whose call is under way."""

    ledger: Ledger
    amount: Tally
    holder: weakref.ref[object]


class _Owed(NamedTuple):
    """A lease whose settlement the store has not confirmed."""

    ledger: Ledger
    spent: Tally
    give_up_at: float


_leases: dict[Lease, _Open | _Owed] = {}
_threads: dict[Ledger, threading.Thread] = {}
"""One for each store, so that a store that hangs cannot let another's leases expire. It ends when idle."""


def keep_alive(ledger: Ledger, lease: Lease, amount: Tally, holder: object) -> None:
    """Renew `lease` until it is owed. If `holder` is dropped first, nobody can settle it, so it is charged in full."""
    _leases[lease] = _Open(ledger, amount, weakref.ref(holder))
    _start_thread(ledger)


def is_open(lease: Lease) -> bool:
    return isinstance(_leases.get(lease), _Open)


def owe(ledger: Ledger, lease: Lease, spent: Tally) -> None:
    """Stop renewing `lease`, and have it settled to `spent` in the background unless `pay` gets there first."""
    _leases[lease] = _Owed(ledger, spent, time.monotonic() + _GIVE_UP_SECONDS)
    _start_thread(ledger)


def pay(lease: Lease) -> Settlement | None:
    """Send the settlement that `lease` is owed, if any."""
    owed = _leases.get(lease)
    settlement = owed.ledger.settle(lease, owed.spent) if isinstance(owed, _Owed) else None
    _leases.pop(lease, None)
    return settlement


def _leases_in(ledger: Ledger) -> dict[Lease, _Open | _Owed]:
    return {lease: state for lease, state in _leases.copy().items() if state.ledger is ledger}


def _start_thread(ledger: Ledger) -> None:
    if ledger in _threads:
        return
    thread = threading.Thread(target=lambda: _keep(ledger, thread), daemon=True, name="autogen-policies-leases")
    thread.start()


def _keep(ledger: Ledger, thread: threading.Thread) -> None:
    # Of several threads that were started at once, only one stays.
    while _threads.setdefault(ledger, thread) is thread:
        # Not time.sleep, which users' tests often replace.
        threading.Event().wait(LEASE_SECONDS / _RENEWALS_PER_LEASE)
        if not _leases_in(ledger):
            del _threads[ledger]
            if not _leases_in(ledger):  # One that came just now counted on this thread.
                return
        try:
            _serve(ledger)
        except Exception as error:  # If this thread died, no lease on the store would be renewed again.
            log.debug("%s; trying again shortly", error)


def _serve(ledger: Ledger) -> None:
    for lease, state in _leases_in(ledger).items():
        if isinstance(state, _Owed) and time.monotonic() >= state.give_up_at:
            _leases.pop(lease, None)
            if state.spent.calls:
                log.warning("gave up settling a call in %s; its hold stays charged", ledger.address.shown)
        # Looked up again, since the holder may have settled it just before it went.
        elif isinstance(state, _Open) and state.holder() is None and is_open(lease):
            owe(ledger, lease, state.amount)
    try:
        if still_open := [lease for lease in _leases_in(ledger) if is_open(lease)]:
            ledger.renew(still_open, LEASE_SECONDS)
    finally:
        _pay_all(ledger)


def _pay_all(ledger: Ledger) -> None:
    for lease, state in _leases_in(ledger).items():
        if isinstance(state, _Owed):
            pay(lease)


@atexit.register
def _pay_before_exit() -> None:
    for ledger in {state.ledger for state in _leases.copy().values()}:
        with suppress(StoreUnavailable):
            _pay_all(ledger)


def _forget_the_parent() -> None:
    """A forked child has none of its parent's threads, and must neither renew nor settle its parent's leases."""
    _leases.clear()
    _threads.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
