"""Stores that are down, hung or misconfigured; passwords; forks and connections."""

import os
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from urllib.parse import quote

import pytest

from autogen_policies import SharedBudget
from autogen_policies.core.judge import Judge
from autogen_policies.core.usage import Amount, LiveMeter
from autogen_policies.ledger.address import without_passwords
from autogen_policies.ledger.entries import Balance, Cap, Tally
from autogen_policies.ledger.interface import Turnstile
from autogen_policies.wording.progress import Progress
from tests.ledger.servers import eventually
from tests.ledger.stores import CALL, RedisStore, limit_of, never_wait, nothing_is_kept, wait

CENT = Amount(10, 0, 1, Decimal("0.01"))
ONE_CALL = Balance(Cap(10**9), settled=Tally.of(CENT))


def ask(url, pause=wait):
    return limit_of(SharedBudget(url, usd=1)).hold(CALL, pause)


def test_a_store_that_is_down_fails_closed(redis_store, few_retries):
    redis_store.kill()
    stop = ask(redis_store.url)
    assert (stop.code, stop.details) == ("store_unavailable", {"store": redis_store.url})
    assert "Connection refused" in stop.sentence


def test_a_store_that_hangs_fails_closed_and_keeps_no_hold_once_it_wakes(store, few_retries, short_leases):
    ask(store.url).settle(CENT)
    with store.frozen():
        assert ask(store.url).code == "store_unavailable"
    eventually(lambda: nothing_is_kept(store))
    assert store.balance() == ONE_CALL


def test_a_settlement_that_times_out_is_counted_once_when_the_store_wakes(store, few_retries, short_leases):
    hold = ask(store.url)
    with store.frozen():
        assert hold.settle(CENT).code == "store_unavailable"
    eventually(lambda: nothing_is_kept(store))
    assert store.balance() == ONE_CALL


def test_every_thread_that_queues_for_a_hung_store_fails_closed(store, few_retries):
    ask(store.url).settle(CENT)
    with store.frozen(), ThreadPoolExecutor(40) as pool:
        assert {stop.code for stop in pool.map(ask, [store.url] * 40, timeout=20)} == {"store_unavailable"}


def test_a_long_queue_for_a_store_that_answers_is_no_outage():
    turnstile = Turnstile(seats=1)

    def use_the_store(number):
        return turnstile.run(lambda: time.sleep(0.02) or number, patience=0.5)

    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(use_the_store, range(50))) == list(range(50))


def test_a_quick_restart_goes_unnoticed(redis_store):
    hold = ask(redis_store.url)
    redis_store.kill()
    restart = threading.Timer(0.1, redis_store.start)
    restart.start()
    assert hold.settle(CENT) is None
    restart.join()
    assert redis_store.balance() == ONE_CALL


def test_a_call_that_ends_during_an_outage_is_settled_after_it(redis_store, few_retries, short_leases):
    hold = ask(redis_store.url)
    redis_store.kill()
    assert hold.settle(CENT).code == "store_unavailable"
    redis_store.start()
    eventually(lambda: redis_store.balance() == ONE_CALL)


def test_a_watched_store_that_is_down_is_reported_and_stops_nothing(redis_store):
    redis_store.kill()
    run = Judge(SharedBudget(redis_store.url, usd=1).watch(), progress=Progress(), meter=LiveMeter(), live=True)
    [read] = run.requirements.refreshes
    read()
    run.observe({"content": "go"})
    assert run.verdict is None
    run.halt("ended", ask(redis_store.url, lambda seconds: False))
    assert [reason.code for reason in run.finish().watched] == ["store_unavailable"]


def test_a_missing_folder_is_named_at_once(tmp_path):
    stop = ask(f"sqlite:///{tmp_path}/missing/spend.db", never_wait)
    assert stop.sentence.endswith("missing does not exist")


def test_a_file_that_is_no_database_is_named_and_left_alone(sqlite_store):
    sqlite_store.path.write_text("my notes\n" * 100)
    assert ask(sqlite_store.url, never_wait).sentence.endswith("file is not a database")
    assert sqlite_store.path.read_text() == "my notes\n" * 100


def test_the_ledger_can_live_in_an_applications_own_database(sqlite_store):
    sqlite_store.execute("CREATE TABLE accounts (name); INSERT INTO accounts VALUES ('kept')")
    ask(sqlite_store.url).settle(CENT)
    assert sqlite_store.balance() == ONE_CALL
    assert """INSERT INTO "accounts" VALUES('kept');""" in sqlite_store.dump()
    assert not sqlite_store.path.with_name("spend.db-wal").exists()


def test_an_unknown_option_in_a_redis_url_is_named(redis_store):
    assert "colour" in ask(redis_store.url + "?colour=red", never_wait).sentence


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2@127.0.0.1:1/0",
        "rediss://app:hunter2@127.0.0.1:1",
        "redis://hunter2@127.0.0.1:1",
        "redis://:a@hunter2'\"@127.0.0.1:1",
        "redis://127.0.0.1:1?db=1&password=hunter2",
        "rediss://127.0.0.1:1?ssl_password=hunter2",
        "redis+sentinel://:hunter2@127.0.0.1:1,[::1]:2/budgets/3?sentinel_password=hunter2",
        "rediss+sentinel://app:hunter2@127.0.0.1:1/budgets",
        "redis+cluster://hunter2@127.0.0.1:1",
        "rediss+cluster://:a,hunter2@127.0.0.1:1,127.0.0.1:2",
    ],
)
def test_repr_hides_the_password(url):
    policy = SharedBudget(url, usd=1)
    assert policy.url == url
    assert "hunter2" not in repr(policy.watch())
    assert "127.0.0.1:1" in repr(policy)
    assert "hunter2" not in without_passwords(f"could not use {url} today")


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2",
        "redis://app:12/hunter2@127.0.0.1",
        "redis://app:12?hunter2=@127.0.0.1",
        "redis://app:12#hunter2@127.0.0.1",
        "redis://:[hunter2]@127.0.0.1:x",
        "redis+sentinel://:hunter2@127.0.0.1",
        "redis+sentinel://app:12/hunter2@127.0.0.1",
        "redis+sentinel://app:12/hunter2@127.0.0.1/budgets",
        "redis+cluster://app:hunter2,127.0.0.1",
        "redis+ring://:hunter2@127.0.0.1",
        "redis:/:hunter2@127.0.0.1",
        "postgres://app:hunter2@127.0.0.1/db",
        b"redis://:hunter2@127.0.0.1",
    ],
)
def test_the_error_for_a_broken_url_hides_the_password(url):
    with pytest.raises(ValueError, match="url") as caught:
        SharedBudget(url, usd=1)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_the_right_password_works_and_a_wrong_one_is_refused_unquoted(tmp_path, caplog):
    caplog.set_level("DEBUG")
    store = RedisStore(tmp_path, password="hunter2/@#")
    try:
        right = store.url.replace("//", f"//:{quote('hunter2/@#', safe='')}@")
        assert ask(right, never_wait).settle(CENT) is None
        stop = ask(store.url.replace("//", "//:hunter2@"), never_wait)
    finally:
        store.kill()
    assert stop.code == "store_unavailable"
    assert "redis://:***@127.0.0.1" in stop.sentence
    assert "hunter2" not in repr(stop) + caplog.text


def test_a_policy_for_each_request_opens_no_connection_of_its_own(redis_store):
    def connections():
        return redis_store.command("INFO", "stats")["total_connections_received"]

    ask(redis_store.url).settle(CENT)
    start = connections()
    for_asking = connections() - start
    for tenant in range(50):
        limit_of(SharedBudget(redis_store.url, key=f"tenant-{tenant}", usd=1)).hold(CALL, wait).settle(CENT)
    # The thread that renews leases may need one more.
    assert connections() - start - 2 * for_asking <= 1


FORKING_SERVER = """
import os, sys, threading, time
from decimal import Decimal
from autogen_policies import SharedBudget
from autogen_policies.core.usage import Amount
from autogen_policies.ledger import keeper
from tests.ledger.servers import eventually
from tests.ledger.stores import CALL, Store, limit_of, wait

keeper.LEASE_SECONDS = 0.3
store = Store()
store.url = sys.argv[1]

def work(calls):
    for _ in range(calls):
        limit_of(SharedBudget(store.url, usd=100)).hold(CALL, wait).settle(Amount(10, 0, 1, Decimal("0.01")))

def child(key):
    work(50)
    in_flight = limit_of(SharedBudget(store.url, key=key, usd=100)).hold(CALL, wait)
    parents.settle(Amount())
    time.sleep(0.4)
    eventually(lambda: store.balance(key).held.calls, seconds=5)

parents = limit_of(SharedBudget(store.url, usd=100)).hold(CALL, wait)
busy = threading.Thread(target=work, args=(99,))
busy.start()
children = []
for number in range(4):
    if not (pid := os.fork()):
        child(f"child-{number}")
        os._exit(0)
    children.append(pid)
busy.join()
failed = any([os.waitpid(pid, 0)[1] for pid in children])
parents.settle(Amount(10, 0, 1, Decimal("0.01")))
sys.exit(failed)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_workers_forked_from_a_busy_parent_lose_no_call_and_keep_only_their_own_leases(any_store, pytestconfig):
    store = any_store
    subprocess.run([sys.executable, "-c", FORKING_SERVER, store.url], cwd=pytestconfig.rootpath, check=True, timeout=60)
    assert store.balance().spent == Tally(3 * 10**9, 3000, 300)
