"""`pause` and `resume`, as an operator uses them on real chats."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from autogen_policies import Guard, MaxTurns, SharedBudget
from autogen_policies.cli import main
from autogen_policies.core.usage import Amount
from autogen_policies.ledger import redis_servers
from tests.ledger.servers import eventually
from tests.ledger.stores import CALL, limit_of, never_wait, wait
from tests.ledger.teams import endless_group, talk


def command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def use(store, *keys):
    for key in keys:
        limit_of(SharedBudget(store.url, key=key, usd=1)).hold(CALL, never_wait).settle(CALL.amount(1))


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize(
    "which", [("--key", "support:acme"), ("--key", "support"), ("--all",)], ids=["tenant", "key", "all"]
)
def test_a_pause_ends_a_run_before_its_next_call_and_new_runs_make_none(store, model, which, is_async):
    def pause_at_the_second(request):
        if len(model.requests) == 2:
            command("pause", store.url, *which)
        return "More."

    def run(tenant, per="day"):
        policy = SharedBudget(store.url, key="support", key_tag="tenant", usd=1, per=per) | MaxTurns(3)
        guard = Guard(policy, tags={"tenant": tenant})
        talk(*endless_group(llm_config, guard), is_async)
        return guard.outcome.status, guard.outcome.reason.code, guard.outcome.usage.calls

    llm_config, whole = model.llm_config("writer", pause_at_the_second), ("fuse", "max_turns", 3)
    assert run("acme") == ("stopped", "paused", 2)
    assert run("acme", per=None) == ("stopped", "paused", 0)
    assert run("globex") == (whole if "support:acme" in which else ("stopped", "paused", 0))
    command("resume", store.url, *which)
    assert run("acme") == whole
    assert store.balance("support:acme").spent.calls == 5


def test_a_pause_ends_the_wait_for_room(store):
    policy = SharedBudget(store.url, usd=0.20)
    in_flight = limit_of(policy).hold(CALL, never_wait)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(limit_of(policy).hold, CALL, wait)
        eventually(lambda: store.balance().waiting)
        command("pause", store.url, "--key", "default")
    assert (waiting.result().code, waiting.result().details) == ("paused", {"key": "default"})
    assert (store.balance().waiting, in_flight.settle(Amount())) == (0, None)


def test_a_call_is_two_commands_to_a_redis_without_replicas_and_a_tool_is_one(redis_store, monkeypatch):
    monkeypatch.setattr(redis_servers, "RECOUNT_SECONDS", 3600)
    use(redis_store, "a")
    redis_store.command("CONFIG", "SET", "slowlog-log-slower-than", 0)
    use(redis_store, "a")
    assert limit_of(SharedBudget(redis_store.url, usd=1)).paused() is None
    sent = [
        entry["command"].split()[0]
        for entry in redis_store.command("SLOWLOG GET", 128)
        if b"127.0.0.1" in entry["client_address"]
    ]
    assert [word for word in sent if word not in (b"CLIENT", b"CONFIG")] == [b"HMGET", b"EVALSHA", b"EVALSHA"]


def test_spend_shows_each_pause(store):
    use(store, "a", "b")
    assert command("pause", store.url, "--key", "a").output == 'Paused key "a".\n'
    assert command("spend", store.url).output.endswith('\nPaused: key "a".\n')
    assert "Paused" not in command("spend", store.url, "--key", "b").output
    data = json.loads(command("spend", store.url, "--json").output)
    assert ([each["paused"] for each in data["budgets"]], data["paused"]) == (
        [True, False],
        {"all": False, "keys": ["a"]},
    )
    assert command("pause", store.url, "--all").output == "Paused the whole store.\n"
    assert command("spend", store.url, "--key", "b").output.endswith("\nPaused: the whole store.\n")
    assert [each["paused"] for each in json.loads(command("spend", store.url, "--json").output)["budgets"]] == [
        True
    ] * 2


def test_the_commands_tell_the_truth_about_the_tenants_of_a_paused_key(store):
    def paused_in_spend(*options):
        budgets = json.loads(command("spend", store.url, "--json", *options).output)["budgets"]
        return {each["key"]: each["paused"] for each in budgets}

    use(store, "support:acme", "support:globex", "supporters")
    assert command("pause", store.url, "--key", "support").output == 'Paused key "support" and its tenants.\n'
    assert paused_in_spend() == {"support:acme": True, "support:globex": True, "supporters": False}
    assert paused_in_spend("--key", "support") == {"support:acme": True, "support:globex": True}
    assert command("spend", store.url, "--key", "support:acme").output.endswith('key "support" and its tenants.\n')
    command("pause", store.url, "--key", "support:acme")
    refused = command("resume", store.url, "--key", "support:acme")
    assert (refused.exit_code, store.ledger.pauses()) == (1, {"support", "support:acme"})
    assert 'key "support" is paused, so key "support:acme" cannot resume alone' in refused.output
    assert command("resume", store.url, "--key", "support").output == (
        'Resumed key "support".\nStill paused: key "support:acme", which has a pause of its own.\n'
    )
    assert paused_in_spend("--key", "support") == {"support:acme": True, "support:globex": False}


def test_no_tool_may_start_while_the_store_cannot_say_whether_it_is_paused(redis_store, few_retries):
    redis_store.kill()
    assert limit_of(SharedBudget(redis_store.url, usd=1)).paused().code == "store_unavailable"


def test_resume_says_what_it_lifted_and_what_it_cannot(store):
    use(store, "a")
    assert command("resume", store.url, "--key", "a").output == 'Key "a" is not paused.\n'
    command("pause", store.url, "--key", "a")
    command("pause", store.url, "--all")
    refused = command("resume", store.url, "--key", "a")
    assert (refused.exit_code, store.ledger.pauses()) == (1, {"", "a"})
    assert "the whole store is paused" in refused.output
    assert command("resume", store.url, "--all").output == 'Resumed the whole store.\nResumed key "a".\n'
    assert command("resume", store.url, "--all").output == "Nothing is paused.\n"


def test_pause_and_resume_give_what_is_now_paused_as_json(store):
    def paused_after(name, *which):
        return json.loads(command(name, store.url, *which, "--json").output)["paused"]

    use(store, "a", "b")
    assert paused_after("pause", "--key", "a") == {"all": False, "keys": ["a"]}
    assert paused_after("resume", "--key", "b") == {"all": False, "keys": ["a"]}
    assert paused_after("pause", "--all") == {"all": True, "keys": ["a"]}
    assert paused_after("resume", "--all") == {"all": False, "keys": []}


def test_a_key_that_nobody_has_used_is_paused_with_a_warning_and_stays_text(store):
    use(store, "support:acme")
    result = command("pause", store.url, "--key", "[red]support\x1b[2J")
    assert 'no run has used key "[red]support\\x1b[2J" yet' in result.output
    assert (result.exit_code, store.ledger.pauses()) == (0, {"[red]support\x1b[2J"})


@pytest.mark.parametrize("name", ["pause", "resume"])
@pytest.mark.parametrize("options", [(), ("--key", "a", "--all"), ("--key", "")], ids=["neither", "both", "empty"])
def test_it_must_be_told_what_to_act_on(sqlite_store, name, options):
    use(sqlite_store, "a")
    before = sqlite_store.dump()
    result = command(name, sqlite_store.url, *options)
    assert result.exit_code != 0
    assert "--key" in result.output.splitlines()[-1]
    assert sqlite_store.dump() == before


def test_a_mistyped_path_is_an_error_and_not_a_pause(sqlite_store):
    result = command("pause", sqlite_store.url, "--all")
    assert (result.exit_code, sqlite_store.path.exists()) == (1, False)
    assert "does not exist" in result.output
