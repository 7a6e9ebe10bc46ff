"""What every ledger does, how threads take turns at it, and how it fails.

An account's total is what was settled plus every lease that is still on its books. A lease leaves the books only
by being settled. Expiry changes nothing in the store: a lease past its time is simply read as spent, not as held.
So a dead worker's hold is charged with no process to sweep it, and a worker that was only slow can still renew its
lease or settle it to the real figure.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import ClassVar, TypeVar

from .address import Address
from .entries import Account, Balance, Cap, Denial, Grant, Lease, Settlement, Tally

FORMAT = 1

TIMEOUT_SECONDS = 2.0
"""The longest wait for a connection, a lock or a reply while the store answers nobody."""
RETRY_SECONDS = 3.0
"""No new attempt at an operation begins after this long."""
FAILOVER_SECONDS = 45.0
"""The same, while a replica may be taking over. By default, Sentinels wait 30 seconds before they promote one."""
PLACE_SECONDS = 3.0
"""A waiting call that has not asked again for this long loses its place in the line."""
MEMORY_SECONDS = 20 * 60
"""How long the id of a settled lease is remembered, so that a repeat changes nothing."""

_BACKOFF_SECONDS = (0.01, 0.05, 0.1, 0.2, 0.4, *[0.5] * 90)

T = TypeVar("T")


class StoreUnavailable(OSError):
    """An operation failed, and may or may not have taken effect. `lasting` says that a retry cannot help."""

    def __init__(
        self, address: Address, cause: object, *, lasting: bool = False, awaits_failover: bool = False
    ) -> None:
        super().__init__(f"the store {address.shown} is unavailable: {address.scrubbed(str(cause)).rstrip('.')}")
        self.lasting, self.awaits_failover = lasting, awaits_failover


class _Hung(Exception):
    """The store answered nobody for as long as a thread was willing to wait."""


class Turnstile:
    """Admits threads to a store's few connections in order of arrival, and tells a busy store from a hung one.

    With a plain lock and a timeout, some of a few hundred threads starve, and a healthy store looks unavailable.

    Its whole state is one list, whose first `seats` entries are admitted. Each change to it is a single step, so
    Ctrl-C cannot leave it half changed. An entry is a lock on which its thread sleeps until another releases it.
    """

    def __init__(self, seats: int) -> None:
        self._seats = seats
        self._line: list[threading.Lock] = []
        self._answered_at = 0.0

    def run(self, work: Callable[[], T], patience: float | None) -> T:
        """Do `work` in a seat. Raises `_Hung` once no work has succeeded for `patience` seconds of waiting."""
        entry = threading.Lock()
        try:
            try:
                self.enter(entry, patience)
                result = work()
                self._answered_at = time.monotonic()
                return result
            finally:
                self.leave(entry)
        except BaseException:
            self.leave(entry)  # An interrupt may have cut the first one short.
            raise

    def enter(self, entry: threading.Lock, patience: float | None) -> None:
        self._line.append(entry)
        while entry not in self._line[: self._seats]:
            was_woken = entry.acquire(timeout=-1 if patience is None else patience)
            if not was_woken and patience is not None and time.monotonic() - self._answered_at >= patience:
                raise _Hung

    def leave(self, entry: threading.Lock) -> None:
        """Safe to repeat."""
        if entry in self._line:
            self._line.remove(entry)
        for admitted in self._line[: self._seats]:
            with suppress(RuntimeError):  # Its thread was not asleep.
                admitted.release()


class Ledger(ABC):
    """Each operation is atomic, safe to repeat and safe from any thread. It fails only with `StoreUnavailable`."""

    connections: ClassVar[int]
    """The most that one process opens."""

    def __init__(self, address: Address) -> None:
        """A subclass calls this last, since from then on another thread's fork may reach the ledger."""
        self.address = address
        self._turnstile = Turnstile(self.connections)
        with _registry_lock:
            _ledgers.add(self)

    @abstractmethod
    def hold(self, lease: Lease, amount: Tally, *, limit: Cap, room: Cap, seconds: float) -> Grant | Denial:
        """Lease `amount` for `seconds` if `room` admits it, the account's total and what earlier calls wait for.

        Otherwise give the call a place in the line, which it keeps by asking again. `limit` is only recorded.
        On a paused key the call gets neither. A grant survives a power cut or a failover, where the store allows.
        """

    @abstractmethod
    def renew(self, leases: Collection[Lease], seconds: float) -> None:
        """Make those of `leases` that are unsettled last `seconds` from now, even if they have expired."""

    @abstractmethod
    def settle(self, lease: Lease, spent: Tally) -> Settlement:
        """Replace the lease, or its place in the line, with `spent`, which is charged even if the store lost both."""

    @abstractmethod
    def pause(self, key: str) -> None:
        """Deny every hold on `key` and its tenants, in any period. `key` may be `WHOLE_STORE`."""

    @abstractmethod
    def resume(self, key: str) -> None:
        """Undo `pause(key)`, and no other pause."""

    @abstractmethod
    def pauses(self) -> set[str]:
        """The keys that were given to `pause`. Writes nothing, and creates no store."""

    @abstractmethod
    def is_paused(self, key: str) -> bool:
        """Whether a pause covers `key`. Writes nothing, and creates no store."""

    @abstractmethod
    def balance(self, account: Account) -> Balance:
        """Writes nothing, and creates no store."""

    @abstractmethod
    def accounts(self) -> list[Account]:
        """Writes nothing, and creates no store."""

    @abstractmethod
    def close(self) -> None:
        """Drop the connections. The next operation opens one again."""

    def before_fork(self) -> None:  # noqa: B027
        """For a store whose connections must not be open while the process forks."""

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:  # The threads that were in the line did not come along.
            self._turnstile = Turnstile(self.connections)

    def _in_turn(self, work: Callable[[], T]) -> T:
        """Do `work` with the right to use one connection.

        Not a context manager, since Ctrl-C can land just after `__enter__` or just before `__exit__`.
        """
        try:
            return self._turnstile.run(work, TIMEOUT_SECONDS)
        except _Hung:
            raise StoreUnavailable(self.address, f"it has answered no request for {TIMEOUT_SECONDS:g} s") from None

    def _check_format(self, found: object) -> None:
        if str(found) != str(FORMAT):
            cause = f"its ledger has format {found}, and this release reads format {FORMAT}; upgrade autogen_policies"
            raise StoreUnavailable(self.address, cause, lasting=True)


def with_retries(operation: Callable[[], T], pause: Callable[[float], object] = time.sleep) -> T:
    """Ride out a restart, a failover or a lost reply. Gives up at once when `pause` returns False."""
    began, patience = time.monotonic(), RETRY_SECONDS
    for delay in _BACKOFF_SECONDS:
        try:
            return operation()
        except StoreUnavailable as error:
            if error.awaits_failover:
                patience = FAILOVER_SECONDS
            if error.lasting or time.monotonic() + delay > began + patience or pause(delay) is False:
                raise
    return operation()


_ledgers: weakref.WeakSet[Ledger] = weakref.WeakSet()
_registry_lock = threading.Lock()
_forking: list[Ledger] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    _forking[:] = _ledgers
    for ledger in _forking:
        ledger.before_fork()


def _after_fork(*, in_child: bool) -> None:
    while _forking:
        _forking.pop().after_fork(in_child=in_child)
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
