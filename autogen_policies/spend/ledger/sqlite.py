"""The ledger in a SQLite file, for the processes of one host."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .address import Address
from .entries import Account, Balance, Cap, Denial, Lease, Tally
from .interface import FORMAT, MEMORY_SECONDS, PLACE_SECONDS, TIMEOUT_SECONDS, Ledger, StoreUnavailable
from .turnstile import Turnstile

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS ledger_format (version INTEGER NOT NULL);
INSERT INTO ledger_format SELECT {FORMAT} WHERE NOT EXISTS (SELECT * FROM ledger_format);
CREATE TABLE IF NOT EXISTS ledger_accounts (
    key TEXT NOT NULL, period TEXT NOT NULL, limit_nano_usd INTEGER, limit_tokens INTEGER,
    nano_usd INTEGER NOT NULL DEFAULT 0, tokens INTEGER NOT NULL DEFAULT 0,
    calls INTEGER NOT NULL DEFAULT 0, unpriced_calls INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (key, period)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS ledger_leases (
    key TEXT NOT NULL, period TEXT NOT NULL, id TEXT NOT NULL, expires_ms INTEGER NOT NULL,
    nano_usd INTEGER NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL, unpriced_calls INTEGER NOT NULL,
    PRIMARY KEY (key, period, id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS ledger_waiting (
    place INTEGER PRIMARY KEY, key TEXT NOT NULL, period TEXT NOT NULL, id TEXT NOT NULL UNIQUE,
    expires_ms INTEGER NOT NULL, nano_usd INTEGER NOT NULL, tokens INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS ledger_settled (id TEXT PRIMARY KEY, at_ms INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS ledger_settled_by_time ON ledger_settled (at_ms);
"""

_TALLY = "nano_usd, tokens, calls, unpriced_calls"
_ACCOUNT = "key = ? AND period = ?"


class SqliteLedger(Ledger):
    """One connection serves all of a process's threads, since SQLite admits one writer at a time anyway."""

    connections = 1

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._connection: sqlite3.Connection | None = None
        self._file: tuple[int, int] | None = None
        with _registry_lock:
            _ledgers.add(self)

    def hold(self, lease: Lease, amount: Tally, *, limit: Cap, room: Cap, seconds: float) -> Denial | None:
        account = lease.account
        with self._transaction(writes=True) as db:
            now = _now_ms()
            if db.execute(f"SELECT 1 FROM ledger_leases WHERE {_ACCOUNT} AND id = ?", (*account, lease.id)).fetchone():
                return None
            if db.execute("SELECT 1 FROM ledger_settled WHERE id = ?", (lease.id,)).fetchone():
                return Denial(_balance(db, account, now), 0)
            db.execute(
                "INSERT INTO ledger_accounts (key, period, limit_nano_usd, limit_tokens) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (key, period) DO UPDATE "
                "SET limit_nano_usd = excluded.limit_nano_usd, limit_tokens = excluded.limit_tokens",
                (*account, *limit),
            )
            db.execute("DELETE FROM ledger_waiting WHERE expires_ms <= ?", (now,))
            ahead, *wanted = db.execute(
                "SELECT count(*), coalesce(sum(nano_usd), 0), coalesce(sum(tokens), 0) FROM ledger_waiting "
                f"WHERE {_ACCOUNT} AND place < coalesce((SELECT place FROM ledger_waiting WHERE id = ?), place + 1)",
                (*account, lease.id),
            ).fetchone()
            balance = _balance(db, account, now)
            if room.admits(Tally.sum((balance.spent, balance.held, amount, Tally(*wanted)))):
                row = (*account, lease.id, now + int(seconds * 1000), *amount)
                db.execute("INSERT INTO ledger_leases VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
                db.execute("DELETE FROM ledger_waiting WHERE id = ?", (lease.id,))
                return None
            db.execute(
                "INSERT INTO ledger_waiting VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
                "SET expires_ms = excluded.expires_ms, nano_usd = excluded.nano_usd, tokens = excluded.tokens",
                (*account, lease.id, now + int(PLACE_SECONDS * 1000), amount.nano_usd, amount.tokens),
            )
            return Denial(_balance(db, account, now), ahead)

    def renew(self, leases: Collection[Lease], seconds: float) -> None:
        with self._transaction(writes=True) as db:
            expires = _now_ms() + int(seconds * 1000)
            rows = [(expires, *lease.account, lease.id) for lease in leases]
            db.executemany(f"UPDATE ledger_leases SET expires_ms = ? WHERE {_ACCOUNT} AND id = ?", rows)

    def settle(self, lease: Lease, spent: Tally) -> None:
        with self._transaction(writes=True) as db:
            now = _now_ms()
            if not db.execute("INSERT OR IGNORE INTO ledger_settled VALUES (?, ?)", (lease.id, now)).rowcount:
                return
            db.execute("DELETE FROM ledger_settled WHERE at_ms < ?", (now - MEMORY_SECONDS * 1000,))
            db.execute("DELETE FROM ledger_waiting WHERE id = ?", (lease.id,))
            db.execute(f"DELETE FROM ledger_leases WHERE {_ACCOUNT} AND id = ?", (*lease.account, lease.id))
            db.execute(
                f"INSERT INTO ledger_accounts (key, period, {_TALLY}) VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (key, period) DO UPDATE "
                "SET nano_usd = nano_usd + excluded.nano_usd, tokens = tokens + excluded.tokens, "
                "calls = calls + excluded.calls, unpriced_calls = unpriced_calls + excluded.unpriced_calls",
                (*lease.account, *spent),
            )

    def balance(self, account: Account) -> Balance:
        with suppress(_NoLedger), self._transaction(writes=False) as db:
            return _balance(db, account, _now_ms())
        return Balance()

    def accounts(self) -> list[Account]:
        with suppress(_NoLedger), self._transaction(writes=False) as db:
            return [Account(*row) for row in db.execute("SELECT key, period FROM ledger_accounts")]
        return []

    def close(self) -> None:
        self._turnstile.enter(patience=None)
        try:
            self._disconnect()
        finally:
            self._turnstile.leave()

    def __del__(self) -> None:
        self._disconnect()

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        with self._turn():
            try:
                db = self._connected(create=writes)
                with db:
                    db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    yield db
            except (sqlite3.Error, OverflowError) as error:
                self._disconnect()
                raise StoreUnavailable(self.address, error, lasting="lock" not in str(error)) from None

    def _connected(self, *, create: bool) -> sqlite3.Connection:
        path = self.address.location
        # An open connection would go on writing to a deleted file that no other process can see.
        if self._connection and self._file == _identity(path):
            return self._connection
        self._disconnect()
        if not create and not os.path.exists(path):
            raise _NoLedger
        if not os.path.isdir(folder := os.path.dirname(path)):
            raise StoreUnavailable(self.address, f"the folder {folder} does not exist", lasting=True)
        uri = f"{Path(path).as_uri()}?mode={'rwc' if create else 'rw'}"
        db = sqlite3.connect(uri, timeout=TIMEOUT_SECONDS, uri=True, isolation_level=None, check_same_thread=False)
        try:
            self._prepare(db, create=create)
        except BaseException:
            db.close()
            raise
        self._connection, self._file = db, _identity(path)
        return db

    def _prepare(self, db: sqlite3.Connection, *, create: bool) -> None:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        if "ledger_format" not in tables:
            if not create:
                raise _NoLedger
            if not tables:  # An application's own database keeps its journal mode.
                db.execute("PRAGMA journal_mode = WAL")
            db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
        self._check_format(db.execute("SELECT max(version) FROM ledger_format").fetchone()[0])
        if db.execute("PRAGMA journal_mode").fetchone() == ("wal",):
            # Safe against any crash of a process. Waiting for the disk would be paid while every other writer queues.
            db.execute("PRAGMA synchronous = NORMAL")

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


class _NoLedger(Exception):
    """Nothing has been written yet, and a reader must not be the one to create the store."""


def _balance(db: sqlite3.Connection, account: Account, now: int) -> Balance:
    row = db.execute(f"SELECT limit_nano_usd, limit_tokens, {_TALLY} FROM ledger_accounts WHERE {_ACCOUNT}", account)
    totals = row.fetchone() or (None, None)
    by_liveness = db.execute(
        "SELECT expires_ms > ?, sum(nano_usd), sum(tokens), sum(calls), sum(unpriced_calls) "
        f"FROM ledger_leases WHERE {_ACCOUNT} GROUP BY 1",
        (now, *account),
    )
    leased = {bool(is_live): Tally(*sums) for is_live, *sums in by_liveness}
    line = db.execute(f"SELECT count(*) FROM ledger_waiting WHERE {_ACCOUNT} AND expires_ms > ?", (*account, now))
    expired, held = leased.get(False, Tally()), leased.get(True, Tally())
    return Balance(Cap(*totals[:2]), Tally(*totals[2:]), expired, held, line.fetchone()[0])


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _now_ms() -> int:
    return int(time.time() * 1000)


# SQLite tracks its file locks in memory, and a forked child inherits that record without the locks. Even a new
# connection there could corrupt the file, so no connection is left open while the process forks.
_ledgers: weakref.WeakSet[SqliteLedger] = weakref.WeakSet()
_registry_lock = threading.Lock()
_paused: list[SqliteLedger] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for ledger in list(_ledgers):
        ledger._turnstile.enter(patience=None)
        _paused.append(ledger)
        ledger._disconnect()


def _after_fork_in_parent() -> None:
    while _paused:
        _paused.pop()._turnstile.leave()
    _registry_lock.release()


def _after_fork_in_child() -> None:
    while _paused:
        _paused.pop()._turnstile = Turnstile(SqliteLedger.connections)
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
