"""Raise KeyboardInterrupt at the Nth line of a hold or a settlement, for every N, until one runs through."""

import itertools
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

from autogen_policies import SharedBudget, ledger
from autogen_policies.core.usage import Amount
from autogen_policies.ledger.entries import Tally
from tests.ledger.servers import eventually
from tests.ledger.stores import CALL, limit_of, never_wait, nothing_is_kept

CENT = Amount(10, 0, 1, Decimal("0.01"))
OURS = str(Path(ledger.__file__).parent)


@contextmanager
def interrupt_at(nth):
    """Yields a list that gets the interrupt. Keeping it keeps every frame alive, as a notebook's traceback does."""
    lines, caught = itertools.count(1), []

    def on_line(frame, event, argument):
        if event == "line" and next(lines) == nth:
            raise KeyboardInterrupt
        return on_line

    def on_call(frame, event, argument):
        code = frame.f_code
        # Python discards what is raised in a finalizer. redis-py's line is the one between a request and its reply.
        is_ours = code.co_filename.startswith(OURS) and code.co_name not in ("__del__", "<genexpr>")
        return on_line if is_ours or code.co_name == "parse_response" else None

    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield caught
    except KeyboardInterrupt as interrupt:
        caught.append(interrupt)
    finally:
        sys.settrace(earlier)


def assert_only(store, spent):
    balance = store.balance()
    assert (balance.settled, balance.held, balance.expired, balance.waiting) == (spent, Tally(), Tally(), 0)
    assert nothing_is_kept(store)


def test_an_interrupted_hold_leaves_nothing(store):
    limit = limit_of(SharedBudget(store.url, usd=1))
    for nth in itertools.count(1):
        store.ledger.close()  # So that connecting is interrupted too.
        with interrupt_at(nth) as caught:
            hold = limit.hold(CALL, never_wait)
        if not caught:
            break
        assert_only(store, Tally())
    assert hold.settle(CENT) is None
    assert nth > 100


def test_an_interrupted_wait_leaves_the_line(store):
    limit = limit_of(SharedBudget(store.url, usd=0.20))
    in_flight = limit.hold(CALL, never_wait)
    for nth in itertools.count(1):
        with interrupt_at(nth) as caught:
            limit.hold(CALL, lambda seconds: False)
        assert (store.balance().held.calls, store.balance().waiting) == (1, 0)
        if not caught:
            break
    in_flight.settle(CENT)
    assert_only(store, Tally.of(CENT))
    assert nth > 100


def test_an_interrupted_settlement_is_charged_once_however_often_it_is_repeated(store):
    limit = limit_of(SharedBudget(store.url, usd=100))
    unfinished = []
    for nth in itertools.count(1):
        hold = limit.hold(CALL, never_wait)
        with interrupt_at(nth) as caught:
            hold.settle(CENT)
        if store.balance().held.calls:
            unfinished.append(nth)
        assert hold.settle(CENT) is None
        assert hold.settle(Amount()) is None
        assert_only(store, Tally.sum([Tally.of(CENT)] * nth))
        if not caught:
            break
    assert unfinished == [1, 2], "only an interrupt on the way in needs the repeat"
    assert nth > 40


def test_a_hold_that_is_dropped_unsettled_is_charged_in_full_and_not_renewed(store, short_leases):
    limit_of(SharedBudget(store.url, usd=1)).hold(CALL, never_wait)
    eventually(lambda: nothing_is_kept(store))
    assert_only(store, Tally.of(CALL.amount(CALL.most_output)))


SETTLES_AT_EXIT = """
import sys
from autogen_policies import SharedBudget
from autogen_policies.ledger import interface, keeper
from tests.ledger.stores import CALL, SqliteStore, limit_of, wait
from pathlib import Path

interface.RETRY_SECONDS, keeper.LEASE_SECONDS = 0, 600
store = SqliteStore(Path(sys.argv[1]))
hold = limit_of(SharedBudget(store.url, usd=1)).hold(CALL, wait)
with store.frozen():
    assert hold.settle(CALL.amount(1)).code == "store_unavailable"
"""


def test_a_settlement_that_is_still_owed_is_sent_as_the_process_exits(sqlite_store, tmp_path, pytestconfig):
    subprocess.run([sys.executable, "-c", SETTLES_AT_EXIT, tmp_path], cwd=pytestconfig.rootpath, check=True, timeout=60)
    assert_only(sqlite_store, Tally.of(CALL.amount(1)))
