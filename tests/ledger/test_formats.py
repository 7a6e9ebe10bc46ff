"""Ledgers written by earlier releases stay readable. The samples in formats/ are frozen: never regenerate them."""

import shlex
from pathlib import Path

import pytest

from autogen_policies.ledger.entries import Account, Balance, Cap, Grant, Lease, Tally
from tests.ledger.stores import SqliteStore

SAMPLES = Path(__file__).with_name("formats")
SUPPORT = Account("support", "all")
WORST_CASE = Tally(166_340_000, 17_384, 1)
CAP = Cap(500_000_000)


@pytest.fixture
def ledger(store):
    if isinstance(store, SqliteStore):
        store.execute((SAMPLES / "ledger-1.sql").read_text("utf-8"))
    else:
        for line in (SAMPLES / "ledger-1.redis").read_text("utf-8").splitlines():
            store.command(*shlex.split(line))
    return store.ledger


def test_format_1_is_read(ledger):
    assert {account: ledger.balance(account) for account in ledger.accounts()} == {
        SUPPORT: Balance(CAP, settled=Tally(12_345_678, 2000, 1), expired=WORST_CASE, held=WORST_CASE),
        Account("support", "2025-03-14"): Balance(Cap(5 * 10**9, 10**6), settled=Tally(2_500_000, 700, 1)),
        Account("évals: local", "2025-03"): Balance(Cap(tokens=10**5), settled=Tally(0, 1234, 1, 1)),
    }


def test_work_goes_on_in_format_1(ledger):
    ledger.settle(Lease(SUPPORT, "a1" * 16), Tally(12_345_678, 2000, 1))  # A repeat.
    new = Lease(SUPPORT, "new")
    assert ledger.hold(new, WORST_CASE, limit=CAP, room=CAP, seconds=60).ahead == 0
    ledger.settle(Lease(SUPPORT, "b2" * 16), Tally(1, 1, 1))
    assert ledger.hold(new, WORST_CASE, limit=CAP, room=CAP, seconds=60) == Grant(Tally(12_345_679, 2001, 2))
    assert ledger.balance(SUPPORT) == Balance(CAP, Tally(12_345_679, 2001, 2), held=Tally.sum([WORST_CASE] * 2))


def test_format_1_from_before_pauses_is_read_unchanged_and_can_be_paused(store, ledger):
    before = store.dump()
    balances = {account: ledger.balance(account) for account in ledger.accounts()}
    assert (ledger.pauses(), ledger.is_paused("support"), store.dump()) == (set(), False, before)
    ledger.pause("support")
    assert ledger.hold(Lease(SUPPORT, "new"), WORST_CASE, limit=CAP, room=CAP, seconds=60).is_paused
    assert {account: ledger.balance(account) for account in ledger.accounts()} == balances
