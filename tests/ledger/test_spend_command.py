import json
from decimal import Decimal
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from freezegun import freeze_time

from autogen_policies import SharedBudget
from autogen_policies.cli import main
from autogen_policies.core.limits import Quote
from autogen_policies.core.usage import Amount
from autogen_policies.ledger.entries import Account, Cap, Lease, Tally
from tests.ledger.stores import CALL, limit_of, never_wait


def spend(*arguments):
    return CliRunner().invoke(main, ["spend", *arguments], catch_exceptions=False)


def charge(store, spent="0.01", **settings):
    hold = limit_of(SharedBudget(store.url, **settings)).hold(CALL if spent else Quote(1000, 4096, 16), never_wait)
    hold.settle(Amount(900, 100, 1, spent and Decimal(spent)))


@pytest.fixture
def busy_store(store):
    cap, account = Cap(5 * 10**8), Account("support", "all")
    charge(store, key="support", usd=0.5, per=None)
    charge(store, None, key="support", tokens=10**6, per=None)
    store.ledger.hold(Lease(account, "live"), Tally(10**8, 5000, 1), limit=cap, room=cap, seconds=600)
    store.ledger.hold(Lease(account, "dead"), Tally(2 * 10**8, 7000, 1), limit=cap, room=cap, seconds=0)
    charge(store, key="evals", usd=20, tokens=10**6, per=None)
    return store


def test_it_shows_each_keys_limit_spend_and_holds_and_writes_nothing(busy_store):
    before = busy_store.dump()
    assert spend(busy_store.url).output == (
        "key      period (UTC)             limit         spent      held            left  calls  holds  waiting\n"
        "evals    all                     $20.00         $0.01     $0.00          $19.99      1      0        0\n"
        "evals    all           1,000,000 tokens  1,000 tokens  0 tokens  999,000 tokens      1      0        0\n"
        "support  all                      $0.50         $0.21     $0.10           $0.19      3      1        0\n"
        "support, all: spent includes $0.20 and 7,000 tokens from 1 hold that expired unsettled.\n"
        "support, all: spent lacks the cost of 1 call with no price.\n"
    )
    assert busy_store.dump() == before


def test_json_has_the_same_figures(busy_store):
    assert json.loads(spend(busy_store.url, "--key", "support", "--json").output) == {
        "store": busy_store.url,
        "budgets": [
            {
                "key": "support",
                "per": None,
                "period": "all",
                "limit": {"usd": 0.5, "tokens": None},
                "spent": {"usd": 0.21, "tokens": 9000, "calls": 3, "unpriced_calls": 1},
                "held": {"usd": 0.1, "tokens": 5000, "calls": 1, "unpriced_calls": 0},
                "expired": {"usd": 0.2, "tokens": 7000, "calls": 1, "unpriced_calls": 0},
                "left": {"usd": 0.19, "tokens": None},
                "waiting": 0,
                "paused": False,
            }
        ],
        "paused": {"all": False, "keys": []},
    }


def test_an_idle_key_shows_an_empty_period_and_all_shows_its_past(store):
    def shown(*options):
        budgets = json.loads(spend(store.url, "--json", *options).output)["budgets"]
        return [(each["per"], each["period"], each["limit"]["usd"], each["spent"]["usd"]) for each in budgets]

    for day, usd in (("2031-05-15", 1), ("2031-05-16", 2)):
        with freeze_time(day):
            charge(store, usd=usd)
    with freeze_time("2031-05-17"):
        assert shown() == [("day", "2031-05-17", 2, 0)]
        assert shown("--all") == [("day", "2031-05-15", 1, 0.01), ("day", "2031-05-16", 2, 0.01), *shown()]


def test_a_key_stays_text(store):
    charge(store, key="[red]a\x1b[2J\nb", usd=1)
    assert "[red]a\\x1b[2J\\nb" in spend(store.url).output


def test_an_empty_store_says_so_and_stays_empty(store):
    before = store.dump()  # For SQLite, this makes an empty database.
    assert spend(store.url).output == f"{store.url} has no spending.\n"
    assert json.loads(spend(store.url, "--json").output)["budgets"] == []
    assert store.dump() == before


def test_a_missing_database_is_an_error_and_is_not_created(sqlite_store):
    result = spend(sqlite_store.url)
    assert result.exit_code == 1
    assert f"{sqlite_store.path} does not exist" in result.output
    assert not list(sqlite_store.path.parent.iterdir())


def test_a_store_that_is_down_is_one_line_without_the_password(redis_store):
    redis_store.kill()
    result = spend(redis_store.url.replace("//", "//:hunter2@"))
    [line] = result.output.splitlines()
    assert result.exit_code == 1
    assert line.startswith("Error: the store redis://:***@127.0.0.1")
    assert "hunter2" not in line


def test_a_bare_path_gets_the_cure():
    assert "pass 'sqlite:///spend.db'" in spend("spend.db").output


def test_follow_shows_each_change_outlasts_an_outage_and_ends_at_ctrl_c(redis_store, monkeypatch):
    def ctrl_c():
        raise KeyboardInterrupt

    def spend_a_cent():
        charge(redis_store, usd=1, per=None)

    spend_a_cent()
    between_looks = iter([lambda: None, spend_a_cent, redis_store.kill, redis_store.start, ctrl_c])
    monkeypatch.setattr(
        "autogen_policies.cli.budgets.time", SimpleNamespace(sleep=lambda seconds: next(between_looks)())
    )
    result = spend(redis_store.url, "--follow")
    lines = [line.split() for line in result.output.splitlines() if not line.startswith("key")]
    assert [words[3] if words[0] == "default" else words[0] for words in lines] == [
        "$0.01",
        "$0.02",
        "Warning:",
        "$0.02",
    ]
    assert result.exit_code == 0
