"""`key_tag` and `remaining`."""

import uuid
from decimal import Decimal

import pytest

from autogen_policies import Guard, MaxTurns, SharedBudget, WiringError, load_policy, replay, save_policy
from autogen_policies.core.usage import Amount
from autogen_policies.testing import Reply
from tests.ledger.stores import CALL, limit_of, never_wait
from tests.ledger.teams import GPT_4O, endless_group, talk

CENT = Amount(10, 0, 1, Decimal("0.01"))


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_one_policy_file_gives_each_tenant_a_budget_of_its_own(store, model, tmp_path, is_async):
    save_policy(SharedBudget(store.url, key="support", key_tag="tenant", usd=0.03), tmp_path / "policy.toml")
    policy, llm_config = (
        load_policy(tmp_path / "policy.toml"),
        model.llm_config("writer", Reply("More.", completion_tokens=1000), price=GPT_4O),
    )
    outcomes = []
    for tenant in ("acme", "acme", "globex"):
        talk(*endless_group(llm_config, Guard(policy, tags={"tenant": tenant}, on_stop=outcomes.append)), is_async)
    assert [(each.reason.details["key"], each.usage.calls) for each in outcomes] == [
        ("support:acme", 3),
        ("support:acme", 0),
        ("support:globex", 3),
    ]


def test_a_tags_value_stays_as_it_is(sqlite_store):
    policy = SharedBudget(sqlite_store.url, key="k", key_tag="tenant", usd=1)
    values = ["a", "A", "a ", "a:b", "a%3Ab", "é", "e\u0301", "*", "07", 7, uuid.UUID(int=7)]
    for value in values:
        limit_of(policy, tenant=value).hold(CALL, never_wait).settle(CENT)
    assert sorted(account.key for account in sqlite_store.ledger.accounts()) == sorted(f"k:{each}" for each in values)


@pytest.mark.parametrize("watched", [False, True])
def test_a_run_without_the_tag_raises_before_any_call(sqlite_store, model, watched):
    budget = SharedBudget(sqlite_store.url, key_tag="tenant", usd=1)
    guard = Guard(MaxTurns(2) | (budget.watch() if watched else budget), tags={"team": "a"})
    with pytest.raises(WiringError, match="needs the tag 'tenant'"):
        talk(*endless_group(model.llm_config("writer", "More."), guard), is_async=False)
    assert not model.requests


@pytest.mark.parametrize(
    "value", [None, "", " ", True, 1.0, ["a"], object(), "\ud800"], ids=lambda value: type(value).__name__
)
def test_a_value_that_two_tenants_might_share_is_refused(sqlite_store, value):
    with pytest.raises(WiringError, match="the tag 'tenant' is"):
        limit_of(SharedBudget(sqlite_store.url, key_tag="tenant", usd=1), tenant=value)


def test_a_replay_needs_no_tag(sqlite_store):
    reply = {"name": "a", "content": "more", "usage": {"prompt_tokens": 90, "completion_tokens": 10}}
    outcome = replay([{"content": "go"}, reply], SharedBudget(sqlite_store.url, key_tag="tenant", tokens=50))
    assert outcome.reason.code == "shared_budget"


def test_remaining_is_what_is_neither_spent_nor_held(any_store):
    policy = SharedBudget(any_store.url, key_tag="tenant", usd=1, tokens=20_000)
    limit = limit_of(policy, tenant="acme")
    limit.hold(CALL, never_wait).settle(CENT)
    in_flight = limit.hold(CALL, never_wait)
    left = policy.remaining({"tenant": "acme"})
    assert (left.usd, left.tokens) == (0.82366, 2606)
    assert policy.remaining(tags={"tenant": "globex"}) == (1, 20_000)
    in_flight.settle(CENT)
    assert SharedBudget(any_store.url, key="default:acme", usd=0.01).remaining() == (0, None)
    with pytest.raises(WiringError, match="needs the tag 'tenant'"):
        policy.remaining()


def test_remaining_creates_no_database(sqlite_store):
    assert SharedBudget(sqlite_store.url, tokens=5).remaining() == (None, 5)
    assert not sqlite_store.path.exists()


def test_remaining_raises_when_the_store_is_down(redis_store, few_retries):
    redis_store.kill()
    with pytest.raises(OSError, match="is unavailable"):
        SharedBudget(redis_store.url, usd=1).remaining()
