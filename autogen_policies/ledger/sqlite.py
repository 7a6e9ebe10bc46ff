"""The ledger in a SQLite file, for the processes of one host.

A hold is on the disk before its call is sent. A settlement does not wait for the disk: if a power cut loses it, the
whole hold stays charged.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from .address import Address
from .entries import Account, Balance, Cap, Denial, Grant, Lease, Settlement, Tally, keys_over
from .interface import FORMAT, MEMORY_SECONDS, PLACE_SECONDS, TIMEOUT_SECONDS, Ledger, StoreUnavailable

WAL_BYTES = 4_000_000
"""The size of write-ahead log that calls for a checkpoint. It is about SQLite's own default."""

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
CREATE TABLE IF NOT EXISTS ledger_paused (key TEXT PRIMARY KEY) WITHOUT ROWID;
"""

_TALLY = "nano_usd, tokens, calls, unpriced_calls"
_ACCOUNT = "key = ? AND period = ?"

T = TypeVar("T")


class SqliteLedger(Ledger):
    """One connection serves all of a process's threads, since SQLite admits one writer at a time anyway."""

    connections = 1

    def __init__(self, address: Address) -> None:
        self._connection: sqlite3.Connection | None = None
        self._file: tuple[int, int] | None = None
        self._can_write = False
        self._wal_path: str | None = None
        self._fork_entry = threading.Lock()
        super().__init__(address)

    def hold(self, lease: Lease, amount: Tally, *, limit: Cap, room: Cap, seconds: float) -> Grant | Denial:
        answer = self._write(lambda db: _hold(db, lease, amount, limit, room, seconds))
        if isinstance(answer, Grant):
            self._sync()
        return answer

    def renew(self, leases: Collection[Lease], seconds: float) -> None:
        def renew(db: sqlite3.Connection) -> None:
            expires = _now_ms() + int(seconds * 1000)
            rows = [(expires, *lease.account, lease.id) for lease in leases]
            db.executemany(f"UPDATE ledger_leases SET expires_ms = ? WHERE {_ACCOUNT} AND id = ?", rows)

        self._write(renew)

    def settle(self, lease: Lease, spent: Tally) -> Settlement:
        return self._write(lambda db: _settle(db, lease, spent))

    def pause(self, key: str) -> None:
        self._write(lambda db: db.execute("INSERT OR IGNORE INTO ledger_paused VALUES (?)", (key,)))
        self._sync()

    def resume(self, key: str) -> None:
        self._write(lambda db: db.execute("DELETE FROM ledger_paused WHERE key = ?", (key,)))

    def pauses(self) -> set[str]:
        return self._read(lambda db: _pauses(db, "")) or set()

    def is_paused(self, key: str) -> bool:
        return bool(self._read(lambda db: _pauses(db, "WHERE key IN (?, ?, ?)", *keys_over(key))))

    def balance(self, account: Account) -> Balance:
        return self._read(lambda db: _balance(db, account, _now_ms())) or Balance()

    def accounts(self) -> list[Account]:
        rows = self._read(lambda db: db.execute("SELECT key, period FROM ledger_accounts").fetchall())
        return [Account(*row) for row in rows or ()]

    def close(self) -> None:
        self._turnstile.run(self._disconnect, patience=None)

    def before_fork(self) -> None:
        """Close the connection, and keep every thread from opening one until `after_fork`.

        SQLite tracks its file locks in memory, and a child inherits that record without the locks. Even a new
        connection there could corrupt the file.
        """
        self._turnstile.enter(self._fork_entry, patience=None)
        self._disconnect()

    def after_fork(self, *, in_child: bool) -> None:
        super().after_fork(in_child=in_child)
        self._turnstile.leave(self._fork_entry)

    def __del__(self) -> None:
        if self._connection:  # Not `_disconnect`: at exit the module's names may be gone.
            self._connection.close()

    def _write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return self._in_turn(lambda: self._transact(work, writes=True))

    def _read(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        with suppress(_NoLedger):
            return self._in_turn(lambda: self._transact(work, writes=False))
        return None

    def _transact(self, work: Callable[[sqlite3.Connection], T], *, writes: bool) -> T:
        try:
            try:
                db = self._connected(writes=writes)
                if writes:
                    self._checkpoint(db)
                db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                result = work(db)
                db.commit()
                return result
            except (sqlite3.Error, OverflowError) as error:
                raise StoreUnavailable(self.address, error, lasting="lock" not in str(error)) from None
        except BaseException:
            self._disconnect()
            raise

    def _connected(self, *, writes: bool) -> sqlite3.Connection:
        path = self.address.location
        # An open connection would go on writing to a deleted file that no other process can see.
        if self._connection and self._file == _identity(path) and (self._can_write or not writes):
            return self._connection
        self._disconnect()
        if not writes and not os.path.exists(path):
            raise _NoLedger
        if not os.path.isdir(folder := os.path.dirname(path)):
            raise StoreUnavailable(self.address, f"the folder {folder} does not exist", lasting=True)
        db = _open(path, "rwc" if writes else "rw")
        self._connection, self._file, self._can_write = db, _identity(path), writes
        self._prepare(db, writes=writes)
        return db

    def _prepare(self, db: sqlite3.Connection, *, writes: bool) -> None:
        tables = _tables(db)
        if "ledger_format" in tables:
            self._check_format(db.execute("SELECT max(version) FROM ledger_format").fetchone()[0])
        elif not writes:
            raise _NoLedger
        if not tables:  # An application's own database keeps its journal mode.
            db.execute("PRAGMA journal_mode = WAL")
        if writes and not tables >= {"ledger_format", "ledger_paused"}:
            db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
        has_wal = db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        self._wal_path = f"{os.path.realpath(self.address.location)}-wal" if has_wal else None
        if has_wal:  # Under any other journal, SQLite syncs every commit.
            db.execute("PRAGMA synchronous = NORMAL")
            db.executescript(f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {WAL_BYTES}")

    def _sync(self) -> None:
        """Wait until every commit so far is on the disk.

        `synchronous = FULL` would do the same inside the write lock, where a slow disk starves the other writers.
        """
        try:
            if wal_path := self._wal_path:
                # SQLite keeps no lock on this file, and removes it only after syncing its contents into the database.
                with suppress(FileNotFoundError), open(wal_path, "r+b", buffering=0) as wal:
                    os.fsync(wal.fileno())
        except OSError as error:
            raise StoreUnavailable(self.address, error) from None

    def _checkpoint(self, db: sqlite3.Connection) -> None:
        """Copy a long write-ahead log into the database, while no process can write.

        Before SQLite 3.51.3, a checkpoint that races with another connection's commit can corrupt the file
        (https://sqlite.org/wal.html#walresetbug). SQLite's automatic checkpoints take no write lock, and its other
        kinds go on without it when it is busy. So one connection holds that lock while a second one checkpoints.
        """
        with suppress(FileNotFoundError):
            if self._wal_path and os.path.getsize(self._wal_path) > WAL_BYTES:
                db.execute("BEGIN IMMEDIATE")
                with closing(_open(self.address.location, "rw")) as second:
                    second.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                db.rollback()

    def _disconnect(self) -> None:
        db, self._connection = self._connection, None
        if db:
            # Closing alone keeps the write lock for as long as a traceback keeps one of the cursors.
            with suppress(sqlite3.Error):
                db.rollback()
            db.close()


class _NoLedger(Exception):
    """Nothing has been written yet, and a reader must not be the one to create the store."""


def _open(path: str, mode: str) -> sqlite3.Connection:
    uri = f"{Path(path).as_uri()}?mode={mode}"
    return sqlite3.connect(uri, timeout=TIMEOUT_SECONDS, uri=True, isolation_level=None, check_same_thread=False)


def _hold(db: sqlite3.Connection, lease: Lease, amount: Tally, limit: Cap, room: Cap, seconds: float) -> Grant | Denial:
    account, now = lease.account, _now_ms()
    is_held, was_settled, is_paused = db.execute(
        f"SELECT EXISTS (SELECT 1 FROM ledger_leases WHERE {_ACCOUNT} AND id = ?), "
        "EXISTS (SELECT 1 FROM ledger_settled WHERE id = ?), "
        "EXISTS (SELECT 1 FROM ledger_paused WHERE key IN (?, ?, ?))",
        (*account, lease.id, lease.id, *keys_over(account.key)),
    ).fetchone()
    if is_held:
        return Grant(_settled(db, account))
    if was_settled:
        return Denial(_balance(db, account, now), 0)
    db.execute(
        "INSERT INTO ledger_accounts (key, period, limit_nano_usd, limit_tokens) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (key, period) DO UPDATE "
        "SET limit_nano_usd = excluded.limit_nano_usd, limit_tokens = excluded.limit_tokens",
        (*account, *limit),
    )
    if is_paused:
        return Denial(_balance(db, account, now), 0, is_paused=True)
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
        return Grant(balance.settled)
    db.execute(
        "INSERT INTO ledger_waiting VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
        "SET expires_ms = excluded.expires_ms, nano_usd = excluded.nano_usd, tokens = excluded.tokens",
        (*account, lease.id, now + int(PLACE_SECONDS * 1000), amount.nano_usd, amount.tokens),
    )
    return Denial(_balance(db, account, now), ahead)


def _settle(db: sqlite3.Connection, lease: Lease, spent: Tally) -> Settlement:
    now = _now_ms()
    if not db.execute("INSERT OR IGNORE INTO ledger_settled VALUES (?, ?)", (lease.id, now)).rowcount:
        return Settlement(_settled(db, lease.account), was_known=True)
    db.execute("DELETE FROM ledger_settled WHERE at_ms < ?", (now - MEMORY_SECONDS * 1000,))
    db.execute("DELETE FROM ledger_waiting WHERE id = ?", (lease.id,))
    db.execute(
        f"INSERT INTO ledger_accounts (key, period, {_TALLY}) VALUES (?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (key, period) DO UPDATE "
        "SET nano_usd = nano_usd + excluded.nano_usd, tokens = tokens + excluded.tokens, "
        "calls = calls + excluded.calls, unpriced_calls = unpriced_calls + excluded.unpriced_calls",
        (*lease.account, *spent),
    )
    closed = db.execute(f"DELETE FROM ledger_leases WHERE {_ACCOUNT} AND id = ?", (*lease.account, lease.id)).rowcount
    return Settlement(_settled(db, lease.account), was_known=closed > 0)


def _settled(db: sqlite3.Connection, account: Account) -> Tally:
    return Tally(*db.execute(f"SELECT {_TALLY} FROM ledger_accounts WHERE {_ACCOUNT}", account).fetchone() or ())


def _pauses(db: sqlite3.Connection, where: str, *keys: str) -> set[str]:
    if "ledger_paused" not in _tables(db):  # A ledger from before there were pauses gains it from its next writer.
        return set()
    return {key for (key,) in db.execute(f"SELECT key FROM ledger_paused {where}", keys)}


def _tables(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master").fetchall()}


def _balance(db: sqlite3.Connection, account: Account, now: int) -> Balance:
    totals = db.execute(
        f"SELECT limit_nano_usd, limit_tokens, {_TALLY} FROM ledger_accounts WHERE {_ACCOUNT}", account
    ).fetchone() or (None, None)
    by_liveness = db.execute(
        "SELECT expires_ms > ?, sum(nano_usd), sum(tokens), sum(calls), sum(unpriced_calls) "
        f"FROM ledger_leases WHERE {_ACCOUNT} GROUP BY 1",
        (now, *account),
    ).fetchall()
    leased = {bool(is_live): Tally(*sums) for is_live, *sums in by_liveness}
    [waiting] = db.execute(
        f"SELECT count(*) FROM ledger_waiting WHERE {_ACCOUNT} AND expires_ms > ?", (*account, now)
    ).fetchone()
    expired, held = leased.get(False, Tally()), leased.get(True, Tally())
    return Balance(Cap(*totals[:2]), Tally(*totals[2:]), expired, held, waiting)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _now_ms() -> int:
    return int(time.time() * 1000)
