"""A store that loses spending in mid-run: deleted, restarted empty, or short of memory."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from freezegun import freeze_time

from autogen_policies import Guard, MaxTurns, SharedBudget
from autogen_policies.core.usage import Amount
from autogen_policies.testing import Reply
from tests.ledger.servers import eventually
from tests.ledger.stores import CALL, limit_of, never_wait, wait
from tests.ledger.teams import GPT_4O, endless_group, talk

CENT = Amount(10, 0, 1, Decimal("0.01"))
A_CENTS_WORTH = Reply("More.", completion_tokens=1000)


def losing_at(nth, model, lose):
    def reply(request):
        replies.append(request)
        if len(replies) == nth:
            lose()
        return A_CENTS_WORTH

    replies = []
    return model.llm_config("writer", reply, price=GPT_4O)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("nth", [1, 3])
def test_a_run_makes_no_call_after_the_one_during_which_its_store_was_lost(store, model, nth, is_async, caplog):
    guard = Guard(SharedBudget(store.url, usd=0.05))
    talk(*endless_group(losing_at(nth, model, store.lose_everything), guard), is_async)
    assert (guard.outcome.status, guard.outcome.reason.code, model.bill.calls) == ("fuse", "store_unavailable", nth)
    assert caplog.text.count('it has forgotten spending on key "default"') == 1


def test_a_watched_budget_reports_the_loss_and_stops_nothing(store, model):
    limit_of(SharedBudget(store.url, usd=1)).hold(CALL, never_wait).settle(CENT)
    guard = Guard(SharedBudget(store.url, usd=1).watch() | MaxTurns(4))
    talk(*endless_group(losing_at(2, model, store.lose_everything), guard), is_async=False)
    assert [reason.code for reason in (guard.outcome.reason, *guard.outcome.watched)] == [
        "max_turns",
        "store_unavailable",
    ]


def test_a_loss_between_calls_refuses_that_run_for_good_and_no_other(any_store):
    policy = SharedBudget(any_store.url, usd=1)
    limit = limit_of(policy)
    limit.hold(CALL, never_wait).settle(CENT)
    any_store.lose_everything()
    assert limit.hold(CALL, never_wait).code == "store_unavailable"
    assert any_store.balance().held.calls == 0
    for _ in range(2):
        assert limit_of(policy).hold(CALL, never_wait).settle(CENT) is None
    assert limit.hold(CALL, never_wait).code == "store_unavailable"


def test_one_policy_spends_its_cap_once_though_its_store_is_lost_after_every_run(store, model, caplog):
    budget, reasons = SharedBudget(store.url, usd=0.05), []
    for _ in range(5):
        guard = Guard(budget | MaxTurns(2))
        talk(*endless_group(model.llm_config("writer", A_CENTS_WORTH), guard), is_async=False)
        reasons.append(guard.outcome.reason.code)
        store.lose_everything()
    assert reasons == ["max_turns"] * 2 + ["shared_budget"] * 3
    assert 0.049 <= model.bill.usd() <= 0.05
    assert guard.outcome.reason.details["spent"] == pytest.approx(model.bill.usd())
    assert budget.remaining().usd == pytest.approx(0.05 - model.bill.usd())
    assert "which this policy still counts" in caplog.text
    assert SharedBudget(store.url, usd=0.05).remaining().usd == 0.05


def test_a_policy_remembers_the_calls_of_others_and_its_own_that_overlapped_or_met_the_loss(store):
    policy = SharedBudget(store.url, usd=1)
    *overlapping, last = [limit_of(policy).hold(CALL, never_wait) for _ in range(4)]
    limit_of(SharedBudget(store.url, usd=1)).hold(CALL, never_wait).settle(CENT)
    assert [hold.settle(CENT) for hold in overlapping] == [None] * 3
    store.lose_everything()
    assert last.settle(CENT).code == "store_unavailable"
    assert policy.remaining().usd == 0.95
    limit_of(SharedBudget(store.url, usd=1)).hold(CALL, never_wait).settle(CENT)
    assert policy.remaining().usd == 0.94


def test_runs_that_find_a_loss_at_once_count_it_once(store):
    policy = SharedBudget(store.url, usd=100)
    limit_of(policy).hold(CALL, never_wait).settle(Amount(10, 0, 1, Decimal(50)))
    store.lose_everything()
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda _: limit_of(policy).hold(CALL, wait).settle(Amount()), range(20)))
    assert policy.remaining().usd == 50


def test_what_was_forgotten_counts_only_for_its_tenant_and_period(sqlite_store):
    policy = SharedBudget(sqlite_store.url, key_tag="tenant", usd=0.01)
    with freeze_time("2031-05-17"):
        limit_of(policy, tenant="acme").hold(CALL, never_wait).settle(CENT)
        sqlite_store.lose_everything()
        assert limit_of(policy, tenant="acme").hold(CALL, never_wait).code == "shared_budget"
        assert limit_of(policy, tenant="globex").hold(CALL, never_wait).settle(CENT) is None
    with freeze_time("2031-05-18"):
        assert limit_of(policy, tenant="acme").hold(CALL, never_wait).settle(CENT) is None


def test_deleting_only_the_database_and_not_its_journal_is_seen(sqlite_store):
    limit = limit_of(SharedBudget(sqlite_store.url, usd=1))
    limit.hold(CALL, never_wait).settle(CENT)
    sqlite_store.path.unlink()
    assert limit.hold(CALL, never_wait).code == "store_unavailable"


def test_a_redis_that_restarts_empty_is_seen(redis_store):
    redis_store.command("CONFIG", "SET", "appendonly", "no")
    limit = limit_of(SharedBudget(redis_store.url, usd=1))
    limit.hold(CALL, never_wait).settle(CENT)
    redis_store.kill()
    redis_store.start()
    assert "forgotten spending" in limit.hold(CALL, wait).sentence


def test_a_redis_that_may_evict_is_warned_of_once_and_an_eviction_is_seen(redis_store, caplog):
    redis_store.command("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    limit = limit_of(SharedBudget(redis_store.url, usd=1))
    limit.hold(CALL, never_wait).settle(CENT)
    redis_store.command("CONFIG", "SET", "maxmemory", 1)
    eventually(lambda: redis_store.command("DBSIZE") == 0)
    redis_store.command("CONFIG", "SET", "maxmemory", 0)
    redis_store.ledger.close()
    assert "forgotten spending" in limit.hold(CALL, never_wait).sentence
    assert caplog.text.count("has maxmemory-policy allkeys-lru") == 1


@pytest.mark.parametrize("kind", ["sentinel_store", "cluster_store"])
def test_the_eviction_policy_is_read_from_the_server_that_keeps_the_ledger(request, kind, caplog):
    store = request.getfixturevalue(kind)
    store.command("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    try:
        SharedBudget(f"{store.url}?client_name=eviction", usd=1).remaining()
    finally:
        store.command("CONFIG", "SET", "maxmemory-policy", "noeviction")
    assert "has maxmemory-policy allkeys-lfu" in caplog.text


def test_a_redis_that_keeps_its_keys_works_without_a_warning(redis_store, caplog):
    redis_store.command("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    assert limit_of(SharedBudget(redis_store.url, usd=1)).hold(CALL, never_wait).settle(CENT) is None
    assert not caplog.text


def test_a_login_that_may_not_ask_about_the_server_works_and_is_warned_once(redis_store, caplog):
    redis_store.command("ACL", "SETUSER", "default", "-info")
    assert limit_of(SharedBudget(redis_store.url, usd=1)).hold(CALL, never_wait).settle(CENT) is None
    assert ["does not allow INFO or WAIT" in message for message in caplog.messages] == [True]


def test_one_runs_parallel_calls_are_no_loss_in_whatever_order_they_are_answered(store):
    limit = limit_of(SharedBudget(store.url, usd=100))
    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(lambda _: limit.hold(CALL, wait).settle(CENT), range(300))) == {None}


def test_a_loss_between_the_chats_of_a_job_is_seen(store, model):
    guard = Guard(SharedBudget(store.url, usd=0.05) | MaxTurns(2))
    with guard.job() as job:
        for _ in range(3):
            talk(*endless_group(model.llm_config("writer", A_CENTS_WORTH), guard), is_async=False)
            store.lose_everything()
    assert [outcome.reason.code for outcome in job.outcomes] == ["max_turns", "store_unavailable", "store_unavailable"]
    assert model.bill.calls == job.outcomes[0].usage.calls
