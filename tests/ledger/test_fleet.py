"""Four processes with five chats each share one $0.50 key. The provider's own bill is the judge."""

import threading
from contextlib import closing

import pytest

from autogen_policies import SharedBudget
from autogen_policies.testing import Reply, ScriptedModel
from tests.ledger.fleet import Fleet
from tests.ledger.servers import eventually
from tests.ledger.stores import SentinelStore

REPLY = Reply("Here is another draft.", completion_tokens=500, delay_seconds=0.01)
STUCK_AT_ITS_WORST = Reply("Here is a very long draft.", completion_tokens=10**6, delay_seconds=600)


@pytest.fixture
def fleet(tmp_path):
    with ScriptedModel() as model, closing(Fleet(model, tmp_path)) as fleet:
        yield fleet


def test_twenty_chats_use_the_budget_up_and_never_cross_it(fleet, store):
    def reply(request):
        if request.output_limit < REPLY.completion_tokens:
            billed_when_cut.append(fleet.model.bill.usd())
        return REPLY

    billed_when_cut = []
    fleet.start(store, [reply] * 4)
    assert fleet.finish() == ["shared_budget"] * 20
    bill, balance = fleet.model.bill, store.balance()
    assert 0.49 <= bill.usd() <= 0.50
    assert (float(balance.spent.usd), balance.spent.tokens, balance.spent.calls) == (
        bill.usd(),
        bill.tokens,
        bill.calls,
    )
    assert (balance.held.calls, balance.expired.calls, balance.waiting) == (0, 0, 0)
    # No reply was cut for the sake of another's hold, only by the end of the money.
    assert min(billed_when_cut, default=0.50) >= 0.49


def test_the_cap_holds_when_workers_are_killed_mid_call(fleet, store):
    doomed = threading.Semaphore(0)

    def hang(request):
        doomed.release()
        return STUCK_AT_ITS_WORST

    def reply_once_they_hang(request):
        everyone_hangs.wait(60)
        return REPLY

    everyone_hangs = threading.Event()
    fleet.start(store, [hang, hang, reply_once_they_hang, reply_once_they_hang], max_output=2000)
    assert all(doomed.acquire(timeout=120) for _ in range(10))
    for worker in fleet.workers[:2]:
        worker.kill()
    everyone_hangs.set()
    assert sorted(fleet.finish()) == ["killed"] * 10 + ["shared_budget"] * 10
    eventually(lambda: store.balance().expired.calls == 10)
    assert 0.40 <= fleet.model.bill.usd() <= store.balance().spent.usd <= 0.50


def test_the_cap_holds_when_redis_is_killed_and_restarted(fleet, redis_store):
    fleet.start(redis_store, [REPLY] * 4, max_output=2000)
    eventually(lambda: fleet.model.bill.calls >= 30, seconds=120)
    redis_store.kill()
    billed_before = fleet.model.bill.usd()
    redis_store.start()
    assert fleet.finish() == ["shared_budget"] * 20
    assert billed_before < 0.49 <= fleet.model.bill.usd() <= 0.50
    balance = redis_store.balance()
    assert (float(balance.spent.usd), balance.held.calls, balance.expired.calls) == (fleet.model.bill.usd(), 0, 0)


def test_the_cap_holds_and_every_run_goes_on_through_a_sentinel_failover(fleet, tmp_path):
    with closing(SentinelStore(tmp_path, replicas=1)) as store:
        fleet.start(store, [REPLY] * 4, max_output=1000)
        eventually(lambda: fleet.model.bill.calls >= 30, seconds=120)
        store.server.kill()
        assert fleet.finish() == ["shared_budget"] * 20
        assert 0.49 <= fleet.model.bill.usd() <= 0.50
        eventually(store.replicas[0].is_primary)
        promoted = SharedBudget(f"redis://127.0.0.1:{store.replicas[0].port}", usd=0.50)
        assert promoted.remaining().usd == pytest.approx(0.50 - fleet.model.bill.usd())
