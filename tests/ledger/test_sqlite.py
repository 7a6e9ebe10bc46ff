"""What the SQLite ledger asks of the disk."""

import os
import sqlite3
from contextlib import closing

from autogen_policies import SharedBudget
from autogen_policies.ledger import sqlite
from tests.ledger.stores import CALL, limit_of, never_wait, wait

connect = sqlite3.connect


def could_write(store):
    with closing(connect(store.path, timeout=0)) as other:
        try:
            other.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return False
        return True


def test_only_holds_and_pauses_wait_for_the_disk_and_others_may_write_meanwhile(sqlite_store, monkeypatch):
    def fsync(descriptor):
        assert os.path.samestat(os.fstat(descriptor), os.stat(f"{sqlite_store.path}-wal"))
        assert could_write(sqlite_store)
        synced.append((sqlite_store.balance().held.calls, sqlite_store.ledger.pauses()))

    synced, limit = [], limit_of(SharedBudget(sqlite_store.url, usd=0.20))
    monkeypatch.setattr(os, "fsync", fsync)
    hold = limit.hold(CALL, never_wait)
    limit.hold(CALL, lambda seconds: False)
    hold.settle(CALL.amount(1))
    sqlite_store.ledger.pause("default")
    assert synced == [(1, set()), (0, {"default"})]


def test_no_call_is_made_on_a_hold_that_the_disk_will_not_take(sqlite_store, monkeypatch, few_retries):
    def fsync(descriptor):
        raise OSError("Input/output error")

    monkeypatch.setattr(os, "fsync", fsync)
    assert limit_of(SharedBudget(sqlite_store.url, usd=1)).hold(CALL, wait).code == "store_unavailable"


def test_checkpoints_keep_the_log_short_and_never_run_beside_a_writer(sqlite_store, monkeypatch):
    def traced(*arguments, **options):
        opened.append(db := connect(*arguments, **options))
        db.set_trace_callback(lambda sql: "wal_checkpoint" in sql and at_checkpoints.append(could_write(sqlite_store)))
        return db

    opened, at_checkpoints = [], []
    monkeypatch.setattr(sqlite3, "connect", traced)
    monkeypatch.setattr(sqlite, "WAL_BYTES", 100_000)
    limit = limit_of(SharedBudget(sqlite_store.url, usd=1))
    for _ in range(30):
        limit.hold(CALL, never_wait).settle(CALL.amount(1))
        assert sqlite_store.path.with_name("spend.db-wal").stat().st_size < 150_000
    assert (set(at_checkpoints), opened[0].execute("PRAGMA wal_autocheckpoint").fetchone()) == ({False}, (0,))
    assert sqlite_store.balance().spent.calls == 30
