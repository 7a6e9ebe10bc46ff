"""What the SQLite ledger asks of the disk, as its connections see it."""

import sqlite3
from contextlib import closing

import pytest

from autogen_policies import SharedBudget
from autogen_policies.ledger import sqlite
from autogen_policies.ledger.entries import Account, Cap, Lease, Tally
from tests.ledger.stores import CALL, limit_of, never_wait

FULL, NORMAL = 2, 1


@pytest.fixture
def connections(monkeypatch):
    """Each connection that is opened from now on."""
    opened, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: opened.append(connect(*a, **k)) or opened[-1])
    return opened


def setting(db, name):
    return db.execute(f"PRAGMA {name}").fetchone()[0]


@pytest.mark.parametrize(("journal", "for_settlements"), [("WAL", NORMAL), ("DELETE", FULL)])
def test_holds_and_pauses_wait_for_the_disk(sqlite_store, connections, journal, for_settlements):
    sqlite_store.execute(f"PRAGMA journal_mode = {journal}; CREATE TABLE mine (x)")
    for _ in range(2):
        hold = limit_of(SharedBudget(sqlite_store.url, usd=1)).hold(CALL, never_wait)
        assert setting(connections[-1], "synchronous") == FULL
        hold.settle(CALL.amount(1))
        assert setting(connections[-1], "synchronous") == for_settlements
    sqlite_store.ledger.pause("default")
    assert setting(connections[-1], "synchronous") == FULL


def test_a_waiting_call_that_asks_again_at_once_writes_nothing(sqlite_store, monkeypatch):
    def ask():
        sqlite_store.ledger.hold(Lease(Account("a", "all"), "id"), Tally(2), limit=Cap(1), room=Cap(1), seconds=60)
        return sqlite_store.path.with_name("spend.db-wal").read_bytes()

    monkeypatch.setattr(sqlite, "_now_ms", lambda: 0)
    assert ask() == ask()


def test_checkpoints_keep_the_log_short_and_never_run_beside_a_writer(sqlite_store, monkeypatch):
    def could_write():
        with closing(connect(sqlite_store.path, timeout=0)) as other:
            try:
                other.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return False
            return True

    def traced(*arguments, **options):
        opened.append(db := connect(*arguments, **options))
        db.set_trace_callback(lambda sql: "wal_checkpoint" in sql and at_checkpoints.append(could_write()))
        return db

    opened, at_checkpoints, connect = [], [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", traced)
    monkeypatch.setattr(sqlite, "WAL_BYTES", 100_000)
    limit = limit_of(SharedBudget(sqlite_store.url, usd=1))
    for _ in range(30):
        limit.hold(CALL, never_wait).settle(CALL.amount(1))
        assert sqlite_store.path.with_name("spend.db-wal").stat().st_size < 150_000
    assert (set(at_checkpoints), setting(opened[0], "wal_autocheckpoint")) == ({False}, 0)
    assert sqlite_store.balance().spent.calls == 30
