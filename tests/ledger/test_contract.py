"""What every ledger must do. Each test runs on SQLite, and on real Redis: alone, behind a Sentinel and in a Cluster."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from autogen_policies.ledger.entries import LARGEST, WHOLE_STORE, Account, Balance, Cap, Grant, Lease, Settlement, Tally
from autogen_policies.ledger.interface import StoreUnavailable
from tests.ledger.servers import eventually

TEAM = Account("team", "2031-05-17")
CAP = Cap(nano_usd=100)


@pytest.fixture
def store(any_store):
    return any_store


@pytest.fixture
def ledger(store):
    return store.ledger


def new_lease(account=TEAM):
    return Lease(account, uuid.uuid4().hex)


def call(nano_usd, tokens=1):
    return Tally(nano_usd, tokens, 1)


def ask(ledger, lease, amount, cap=CAP, seconds=60):
    """The denial, or None for a grant."""
    answer = ledger.hold(lease, amount, limit=cap, room=cap, seconds=seconds)
    return None if isinstance(answer, Grant) else answer


def held(ledger, amount, account=TEAM, **options):
    lease = new_lease(account)
    assert ask(ledger, lease, amount, **options) is None
    return lease


def test_a_hold_is_replaced_by_what_was_spent(ledger):
    lease = held(ledger, call(60, 500))
    assert ledger.balance(TEAM) == Balance(CAP, held=call(60, 500))
    ledger.settle(lease, call(7, 40))
    assert ledger.balance(TEAM) == Balance(CAP, settled=call(7, 40))


def test_a_released_hold_costs_nothing_and_frees_its_room(ledger):
    ledger.settle(held(ledger, call(100)), Tally())
    assert ledger.balance(TEAM) == Balance(CAP)
    held(ledger, call(100))


@pytest.mark.parametrize("unit", Cap._fields)
@pytest.mark.parametrize("limit", [100, 10**9, 2**53 + 1, LARGEST])
def test_the_limit_can_be_reached_but_not_passed_by_one(ledger, unit, limit):
    cap = Cap(**{unit: limit})
    ledger.settle(new_lease(), Tally(**{unit: limit - 3}))
    held(ledger, Tally(**{unit: 1}), cap=cap)
    lease = new_lease()
    assert getattr(ask(ledger, lease, Tally(**{unit: 3}), cap).balance.spent, unit) == limit - 3
    assert ask(ledger, lease, Tally(**{unit: 2}), cap) is None


def test_both_units_must_fit(ledger):
    cap = Cap(100, 100)
    lease = new_lease()
    assert ask(ledger, lease, call(101, 1), cap)
    assert ask(ledger, lease, call(1, 101), cap)
    assert ask(ledger, lease, call(100, 100), cap) is None


def test_room_decides_and_the_limit_is_only_recorded(ledger):
    assert ledger.hold(new_lease(), call(60), limit=CAP, room=Cap(50), seconds=60).balance.limit == CAP


def test_of_a_hundred_racing_calls_exactly_as_many_win_as_fit(ledger):
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda _: ask(ledger, new_lease(), call(20)), range(100)))
    assert answers.count(None) == 5
    assert ledger.balance(TEAM).held == Tally(100, 5, 5)


def test_repeating_an_operation_changes_nothing(ledger):
    lease = held(ledger, call(60))
    assert ask(ledger, lease, call(60)) is None
    assert ledger.balance(TEAM).held == call(60)
    assert [ledger.settle(lease, call(7)) for _ in range(2)] == [Settlement(call(7), was_known=True)] * 2
    assert ledger.balance(TEAM) == Balance(CAP, settled=call(7))


def test_a_hold_or_renewal_that_arrives_after_its_release_holds_nothing(ledger):
    lease = new_lease()
    ledger.settle(lease, Tally())
    assert ask(ledger, lease, call(60))
    ledger.renew([lease], 60)
    assert ledger.balance(TEAM) == Balance()


def test_an_expired_hold_is_charged_in_full(ledger):
    held(ledger, call(60), seconds=0)
    assert ask(ledger, new_lease(), call(41)).balance == Balance(CAP, expired=call(60), waiting=1)
    assert ledger.balance(TEAM).spent == call(60)


def test_a_late_settlement_corrects_an_expired_hold(ledger):
    ledger.settle(held(ledger, call(60), seconds=0), call(7))
    assert ledger.balance(TEAM) == Balance(CAP, settled=call(7))


def test_a_late_renewal_revives_only_its_own_holds(ledger):
    other = Account("other", "all")
    leases = [held(ledger, call(10), seconds=0), held(ledger, call(20), other, seconds=0)]
    held(ledger, call(30), seconds=0)
    ledger.renew(leases, 60)
    assert ledger.balance(TEAM) == Balance(CAP, expired=call(30), held=call(10))
    assert ledger.balance(other) == Balance(CAP, held=call(20))


def test_a_call_is_charged_even_if_the_store_lost_its_hold(store, ledger):
    lease = held(ledger, call(60))
    store.lose_everything()
    assert ledger.settle(lease, call(7)) == Settlement(call(7), was_known=False)
    ledger.close()
    assert ledger.balance(TEAM) == Balance(settled=call(7))


def test_waiting_calls_are_served_in_order_of_arrival(ledger):
    running = held(ledger, call(100))
    first, second, third = new_lease(), new_lease(), new_lease()
    assert [ask(ledger, lease, call(60)).ahead for lease in (first, second, third, first)] == [0, 1, 2, 0]
    ledger.settle(running, Tally())
    assert ask(ledger, second, call(60)).ahead == 1
    assert ask(ledger, first, call(60)) is None
    ledger.settle(second, Tally())
    assert ask(ledger, third, call(60)).ahead == 0
    assert ledger.balance(TEAM).waiting == 1


def test_a_call_may_pass_the_line_only_if_it_delays_nobody(ledger):
    running = held(ledger, call(100))
    assert ask(ledger, new_lease(), call(60))
    ledger.settle(running, Tally())
    held(ledger, call(40))
    assert ask(ledger, new_lease(), call(1))


def test_a_waiting_call_that_dies_loses_its_place_and_costs_nothing(ledger):
    running = held(ledger, call(100))
    assert ask(ledger, new_lease(), call(100))
    ledger.settle(running, Tally())
    survivor = new_lease()
    eventually(lambda: ask(ledger, survivor, call(100)) is None)
    assert ledger.balance(TEAM) == Balance(CAP, held=call(100))


def test_keys_and_periods_are_separate_accounts_whatever_a_key_holds(ledger):
    keys = ["a", "A", "a:all", "x'; DROP TABLE ledger_accounts; --", "*", "{a} \r\n\x1b[31m\0", "予算"]
    accounts = [Account(key, period) for key in keys for period in ("all", "2031-05-17T08")]
    for number, account in enumerate(accounts):
        ledger.settle(held(ledger, call(100), account), call(number))
    assert sorted(ledger.accounts()) == sorted(accounts)
    assert [ledger.balance(account).spent.nano_usd for account in accounts] == list(range(len(accounts)))


def test_a_grant_says_exactly_what_was_settled_before_it(ledger):
    before, lease = Tally(2**53 + 1, 2, 3, 1), new_lease()
    ledger.settle(new_lease(), before)
    for _ in range(2):
        assert ledger.hold(lease, call(1), limit=Cap(), room=Cap(), seconds=60) == Grant(before)


@pytest.mark.parametrize("key", ["team", "a:b", "{a} \r\n\0", "予算"])
def test_a_pause_denies_holds_on_its_key_in_every_period_until_it_is_lifted(ledger, key):
    ledger.pause(key)
    ledger.pause(key)
    assert ledger.pauses() == {key}
    for period in ("all", "2031-05-17T08"):
        assert ask(ledger, new_lease(Account(key, period)), call(1)) == (Balance(CAP), 0, True)
    held(ledger, call(1), Account(key + "2", "all"))
    ledger.resume(key)
    held(ledger, call(1), Account(key, "all"))


@pytest.mark.parametrize(
    ("paused", "covered"), [("a", ["a", "a:b", "a:b:c"]), ("a:b", ["a:b"]), ("b", ["b:a"]), ("%", []), ("*", [])]
)
def test_a_pause_covers_the_tenants_of_its_key_and_no_others(ledger, paused, covered):
    keys = ["a", "a:b", "a:b:c", "ab", "ab:c", "A:b", "b:a"]
    ledger.pause(paused)
    assert [key for key in keys if ask(ledger, new_lease(Account(key, "all")), call(1))] == covered
    assert [key for key in keys if ledger.is_paused(key)] == covered


def test_a_pause_of_the_whole_store_is_apart_from_each_keys(ledger):
    ledger.pause(WHOLE_STORE)
    assert ask(ledger, new_lease(), call(1)).is_paused
    assert ledger.is_paused("team:a")
    ledger.pause("other")
    ledger.resume(WHOLE_STORE)
    held(ledger, call(1))
    assert ledger.pauses() == {"other"}


def test_a_call_in_flight_is_renewed_and_settled_during_a_pause(ledger):
    lease = held(ledger, call(60), seconds=0)
    ledger.pause("team")
    ledger.renew([lease], 60)
    assert ledger.balance(TEAM).held == call(60)
    ledger.settle(lease, call(7))
    assert ledger.balance(TEAM) == Balance(CAP, settled=call(7))


def test_reading_changes_nothing(store, ledger):
    held(ledger, call(60), seconds=0)
    before = store.dump()
    assert (ledger.accounts(), ledger.pauses(), ledger.is_paused("team")) == ([TEAM], set(), False)
    assert ledger.balance(Account("unknown", "all")) == Balance()
    assert ledger.balance(TEAM).expired == call(60)
    assert store.dump() == before


def test_a_newer_format_is_refused_and_left_alone(store, ledger):
    lease = held(ledger, call(1))
    store.set_format(2)
    before = store.dump()
    operations = [
        lambda: ask(ledger, new_lease(), call(1)),
        lambda: ledger.renew([lease], 600),
        lambda: ledger.settle(lease, call(1)),
        lambda: ledger.balance(TEAM),
        ledger.accounts,
        lambda: ledger.pause("team"),
        lambda: ledger.resume("team"),
        ledger.pauses,
    ]
    for operation in operations:
        with pytest.raises(StoreUnavailable, match="has format 2, and this release reads format 1; upgrade"):
            operation()
    assert store.dump() == before
