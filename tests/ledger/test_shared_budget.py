"""The policy's settings, and how it sizes, queues and settles calls."""

import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest
from freezegun import freeze_time

from autogen_policies import Budget, Guard, MaxTurns, SharedBudget, Spoke, WiringError, replay
from autogen_policies.core.judge import Judge
from autogen_policies.core.limits import Quote
from autogen_policies.core.stop import Stop
from autogen_policies.core.usage import Amount, Charge, LiveMeter
from autogen_policies.ledger import shared_allowance
from autogen_policies.ledger.entries import Account, Cap, Lease, Tally
from autogen_policies.wording.progress import Progress
from tests.ledger.servers import eventually
from tests.ledger.stores import CALL, limit_of, never_wait, wait
from tests.ledger.teams import agent, talk

URL = "sqlite:///spend.db"


def cost(usd, tokens=10):
    return Amount(tokens, 0, 1, Decimal(usd))


IN_FLIGHT = []


def keep(hold):
    """A hold that nobody refers to would be settled in full."""
    IN_FLIGHT.append(hold)
    return hold


def spend(store, usd, **settings):
    limit_of(SharedBudget(store.url, usd=1000, **settings)).hold(CALL, never_wait).settle(cost(usd))


@pytest.mark.parametrize(
    ("url", "settings", "complaint"),
    [
        (URL, {"usd": None}, "no limit"),
        (URL, {"usd": 0}, "usd is 0"),
        (URL, {"usd": 1e12}, "at most 9,000,000,000"),
        (URL, {"tokens": True}, "tokens is True"),
        (URL, {"max_output": 0}, "max_output is 0"),
        (URL, {"per": "week"}, "per is 'week'"),
        (URL, {"per": ["day"]}, "per is"),
        (URL, {"key": " "}, "key is ' '"),
        (URL, {"key": 7}, "key is 7"),
        (URL, {"key": "\ud800"}, "key is"),
        ("spend.db", {}, "'spend.db', which names no SQLite or Redis store; pass 'sqlite:///spend.db'"),
        ("sqlite://spend.db", {}, "names no SQLite or Redis store"),
        ("sqlite:///:memory:", {}, "no file that processes could share"),
        ("sqlite:///spend.db?timeout=3", {}, "takes none"),
        ("redis://", {}, "url is not redis://"),
        ("redis://127.0.0.1/budgets", {}, "url is not redis://"),
        ("redis://127.0.0.1:1,127.0.0.1:2", {}, "url is not redis://"),
        ("redis+sentinel://127.0.0.1:1", {}, r"url is not redis\+sentinel://.*/SERVICE"),
        ("redis+sentinel://127.0.0.1:1,/budgets", {}, r"url is not redis\+sentinel://"),
        ("redis+cluster://127.0.0.1:1/2", {}, r"url is not redis\+cluster://"),
        (URL, {"key_tag": ""}, "key_tag is ''"),
        (URL, {"key": "a:b", "key_tag": "tenant"}, "a key that has no colon"),
        (None, {}, "url is a NoneType"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cure(url, settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        SharedBudget(url, **{"usd": 1, **settings})


def test_it_is_a_value_with_a_readable_repr():
    policy = SharedBudget(URL, key="team", usd=0.5, per=None)
    assert repr(policy) == "SharedBudget('sqlite:///spend.db', key='team', usd=0.5, per=None)"
    assert pickle.loads(pickle.dumps(policy)) == policy
    assert len({policy, replace(policy)}) == 1


def test_it_cannot_be_wired_where_it_would_not_hold():
    with pytest.raises(WiringError, match="under &"):
        SharedBudget(URL, usd=1) & MaxTurns(3)
    with pytest.raises(WiringError, match="afresh"):
        SharedBudget(URL, usd=1).nudge()


def test_without_the_redis_package_a_run_raises_at_its_start(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(WiringError, match="pip install 'redis"):
        limit_of(SharedBudget("redis://127.0.0.1:1/15", usd=1))


def test_building_the_policy_imports_no_driver():
    program = "import sys, autogen_policies as p; p.SharedBudget('redis://127.0.0.1:1', usd=1); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "redis" not in loaded


def test_a_relative_path_stays_where_it_was_when_the_policy_was_built(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path)
    policy = SharedBudget("sqlite:///50% #1.db", usd=1)
    monkeypatch.chdir("work")
    limit_of(policy).hold(CALL, never_wait).settle(Amount())
    assert (tmp_path / "50% #1.db").exists()
    assert not list((tmp_path / "work").iterdir())


def test_a_call_gets_what_is_left_and_then_calls_are_refused(store):
    spend(store, "0.45", key="team")
    limit = limit_of(SharedBudget(store.url, key="team", usd=0.50))
    hold = limit.hold(CALL, never_wait)
    assert hold.output_tokens == 4750
    assert hold.settle(CALL.amount(4750)) is None
    assert limit.exhausted().details["spent"] == 0.5
    assert limit.exhausted().sentence.startswith("a reply was cut short")
    stop = limit.hold(CALL, never_wait)
    assert stop.code == "shared_budget"
    assert stop.sentence == 'the next model call could cross the limit of $0.50 per day on key "team"'
    period = Account.current("team", "day").period
    assert stop.details == {
        "unit": "usd", "limit": 0.5, "spent": 0.5, "held": 0, "event": "refused", "key": "team",
        "per": "day", "period": period,
    }  # fmt: skip
    assert store.balance("team").waiting == 0


def test_a_call_larger_than_the_whole_budget_is_refused(store):
    spend(store, "0.0001")
    stop = limit_of(SharedBudget(store.url, usd=0.001)).hold(CALL, never_wait)
    assert (stop.code, stop.details["spent"]) == ("shared_budget", 0.0001)


def test_a_thousand_small_charges_add_up_exactly(store):
    limit = limit_of(SharedBudget(store.url, usd=1))
    for _ in range(1000):
        limit.hold(CALL, never_wait).settle(cost("0.0000003"))
    assert store.balance().spent == Tally(300_000, 10_000, 1000)


def test_a_token_limit_needs_no_price(store):
    limit = limit_of(SharedBudget(store.url, tokens=1500))
    hold = limit.hold(Quote(1000, 4096, 16), never_wait)
    assert (limit.needs_price, hold.output_tokens) == (False, 500)
    hold.settle(Amount(900, 100, 1, None))
    assert store.balance().spent == Tally(0, 1000, 1, unpriced_calls=1)


def test_a_priced_call_whose_cost_turns_out_unknown_is_charged_its_hold(store):
    limit_of(SharedBudget(store.url, usd=1)).hold(CALL, never_wait).settle(Amount(900, 100, 1, None))
    assert store.balance().spent.usd == Decimal("0.16634")


def test_the_wrap_ups_reserve_is_kept_free_but_not_held(store):
    spend(store, "0.30")
    hold = limit_of(SharedBudget(store.url, usd=0.50)).hold(CALL._replace(reserve=cost("0.10")), never_wait)
    assert hold.output_tokens == 9750
    assert store.balance().held.usd == Decimal("0.10")


def test_twenty_calls_wait_for_each_other_and_none_is_refused_or_cut(store):
    def chat(_):
        hold = limit_of(SharedBudget(store.url, usd=0.50)).hold(CALL, wait)
        balance = store.balance()
        time.sleep(0.01)
        hold.settle(cost("0.01"))
        return hold.output_tokens, balance.spent.usd + balance.held.usd <= Decimal("0.50")

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(chat, range(20))) == [(16_384, True)] * 20
    assert store.balance().spent.usd == Decimal("0.20")


def test_a_run_that_just_settled_does_not_jump_the_line(store):
    policy = SharedBudget(store.url, usd=0.20)
    busy, served = limit_of(policy), []

    def take_a_turn(name, limit):
        hold = limit.hold(CALL, wait)
        served.append(name)
        hold.settle(cost("0.001"))

    first = busy.hold(CALL, never_wait)
    with ThreadPoolExecutor() as pool:
        pool.submit(take_a_turn, "patient", limit_of(policy))
        eventually(lambda: store.balance().waiting)
        first.settle(cost("0.001"))
        take_a_turn("busy", busy)
    assert served == ["patient", "busy"]


def test_a_stopped_run_leaves_the_line(store):
    policy = SharedBudget(store.url, usd=0.20)
    keep(limit_of(policy).hold(CALL, never_wait))
    stop = limit_of(policy).hold(CALL, lambda seconds: False)
    assert stop.sentence.endswith("of which other calls still hold $0.166")
    assert (stop.details["spent"], stop.details["held"]) == (0, 0.16634)
    assert store.balance().waiting == 0


def test_a_call_waits_behind_a_live_hold_for_as_long_as_it_takes(store, monkeypatch):
    def an_hour_passes(seconds):
        hours.append(seconds)
        if len(hours) == 5:
            slow.settle(cost("0.01"))
        return True

    hours, policy = [], SharedBudget(store.url, usd=0.15)
    monkeypatch.setattr(shared_allowance, "time", SimpleNamespace(monotonic=lambda: 3600 * len(hours)))
    slow = limit_of(policy).hold(CALL, never_wait)
    assert (limit_of(policy).hold(CALL, an_hour_passes).output_tokens, len(hours)) == (13_750, 5)


def test_a_dead_workers_hold_blocks_others_only_until_it_expires(store):
    dead = Lease(Account.current("default", "day"), "dead")
    store.ledger.hold(dead, Tally.of(CALL.amount(16_384)), limit=Cap(), room=Cap(), seconds=0.2)
    assert limit_of(SharedBudget(store.url, usd=0.20)).hold(CALL, wait).output_tokens == 3116
    assert store.balance().expired.calls == 1


def test_a_slow_call_outlives_its_first_lease(store, short_leases):
    hold = limit_of(SharedBudget(store.url, usd=1)).hold(CALL, never_wait)
    time.sleep(0.7)
    eventually(lambda: store.balance().held.calls == 1)
    hold.settle(cost("0.01"))
    assert store.balance().spent == Tally(10**7, 10, 1)


@pytest.mark.parametrize(
    ("per", "before", "after"),
    [("hour", "2031-12-31T23", "2032-01-01T00"), ("day", "2031-12-31", "2032-01-01"), ("month", "2031-12", "2032-01")],
)
def test_a_new_period_starts_empty_and_an_open_hold_is_charged_to_the_old_one(store, per, before, after):
    limit = limit_of(SharedBudget(store.url, usd=0.20, per=per))
    with freeze_time("2031-12-31 23:59:59") as clock:
        old = limit.hold(CALL, never_wait)
        new = limit.hold(CALL, lambda seconds: bool(clock.tick(1)))
        old.settle(cost("0.03"))
        new.settle(cost("0.04"))
        balances = [store.ledger.balance(Account("default", period)) for period in (before, after)]
    assert new.output_tokens == 16_384
    assert [(balance.spent.usd, balance.waiting) for balance in balances] == [
        (Decimal("0.03"), 0),
        (Decimal("0.04"), 0),
    ]


def test_a_budget_with_no_period_never_renews(store):
    with freeze_time("2020-01-01"):
        spend(store, "1", per=None)
    assert limit_of(SharedBudget(store.url, usd=1, per=None)).hold(CALL, never_wait).code == "shared_budget"


def test_each_run_holds_the_shared_total_to_its_own_limit(store):
    spend(store, "1")
    assert limit_of(SharedBudget(store.url, usd=1)).hold(CALL, never_wait).code == "shared_budget"
    assert limit_of(SharedBudget(store.url, usd=2)).hold(CALL, never_wait).output_tokens == 16_384
    assert store.balance().limit.usd == 2


def test_one_account_named_twice_is_charged_once_under_the_tighter_limits(store):
    limit = limit_of(SharedBudget(store.url, usd=0.05) | SharedBudget(store.url, usd=9, tokens=10**6, max_output=9000))
    hold = limit.hold(CALL, never_wait)
    assert (hold.output_tokens, limit.max_output) == (4750, 9000)
    assert store.balance().limit == Cap(5 * 10**7, 10**6)


def test_a_replay_is_a_soft_budget_on_that_chat_and_touches_no_store(tmp_path):
    reply = {"name": "a", "content": "more", "usage": {"prompt_tokens": 90, "completion_tokens": 10}}
    messages = [{"name": "user", "content": "go"}, *[reply] * 5]
    outcome = replay(messages, SharedBudget(f"sqlite:///{tmp_path}/spend.db", tokens=250))
    assert (outcome.status, outcome.reason.code, outcome.reason.index) == ("fuse", "shared_budget", 3)
    assert not list(tmp_path.iterdir())


class WatchedRun:
    def __init__(self, policy):
        self.run = Judge(policy, progress=Progress(), meter=LiveMeter(), live=True)
        self.show("go")

    def show(self, text):
        for read in self.run.requirements.refreshes:
            read()
        self.run.observe({"name": "a", "content": text})

    def reply(self, usd):
        for limit in self.run.requirements.spend_limits:
            limit.hold(CALL, never_wait).settle(cost(usd))
        self.run.meter.add(Charge(0, "a", "gpt-4o", cost(usd)))
        self.show("more")

    def watched(self):
        assert self.run.verdict is None
        self.run.halt("ended", Stop("end", "end"))
        return [(reason.code, reason.index, reason.details["spent"]) for reason in self.run.finish().watched]


def test_watching_adds_this_run_to_the_key_and_writes_nothing(store):
    spend(store, "0.75")
    before = store.dump()
    chat = WatchedRun(SharedBudget(store.url, usd=1).watch())
    for _ in range(4):
        chat.reply("0.10")
    assert chat.watched() == [("shared_budget", 3, 1.05)]
    assert store.dump() == before


def test_watching_sees_what_others_spend_meanwhile(store):
    chat = WatchedRun(SharedBudget(store.url, usd=1).watch())
    spend(store, "2")
    chat.reply("0.10")
    assert chat.watched() == [("shared_budget", 1, 2)]


def test_watching_a_lower_limit_on_an_enforced_key_counts_each_call_once(store):
    chat = WatchedRun(SharedBudget(store.url, usd=9) | SharedBudget(store.url, usd=0.4).watch())
    for _ in range(5):
        chat.reply("0.10")
    assert chat.watched() == [("shared_budget", 4, 0.4)]


def test_watching_creates_no_database(sqlite_store):
    chat = WatchedRun(SharedBudget(sqlite_store.url, usd=0.1).watch())
    chat.reply("0.10")
    assert chat.watched() == [("shared_budget", 1, 0.1)]
    assert not sqlite_store.path.exists()


def test_starting_a_run_and_checking_its_messages_never_wait_for_the_store(redis_store):
    def connections():
        return redis_store.command("INFO", "stats")["total_connections_received"]

    start = connections()
    for_asking = connections() - start
    policy = SharedBudget(redis_store.url, usd=9) | SharedBudget(redis_store.url, usd=1).watch()
    run = Judge(policy, progress=Progress(), meter=LiveMeter(), live=True)
    run.meter.add(Charge(0, "a", "gpt-4o", cost("0.10")))
    run.observe({"name": "a", "content": "more"})
    assert connections() - start == 2 * for_asking


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_small_budget_admits_a_first_call_that_fits_by_its_tokens_though_not_by_its_bytes(
    sqlite_store, model, encodings, is_async
):
    for budget in (Budget(usd=0.005), SharedBudget(sqlite_store.url, usd=0.005)):
        report = "Summarise the quarterly report for the board. " * 60
        user, writer = agent("user"), agent("writer", model.llm_config("writer", "Done."), system_message=report)
        guard = Guard(budget | Spoke("writer"))
        guard.attach(user, writer)
        talk(user, writer, is_async)
        assert (guard.outcome.reason.code, guard.outcome.usage.calls) == ("spoke", 1)
