"""Sentinel and Cluster: logins, TLS, outages and failovers. The contract suite covers their everyday work."""

import shutil
import subprocess
from contextlib import closing, suppress
from decimal import Decimal
from urllib.parse import quote

import pytest

from autogen_policies import Guard, SharedBudget
from autogen_policies.core.usage import Amount
from tests.ledger.servers import SLOTS, ClusterNode, eventually, replica_of
from tests.ledger.stores import CALL, ClusterStore, SentinelStore, limit_of, never_wait, wait
from tests.ledger.teams import endless_group, talk

CENT = Amount(10, 0, 1, Decimal("0.01"))
PASSWORD = "hunter2/@,#"


@pytest.fixture
def certificate(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    path = tmp_path / "loopback.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names, "-keyout", path, "-out", path], check=True, capture_output=True)
    return str(path)


def ask(url):
    return limit_of(SharedBudget(url, usd=1)).hold(CALL, wait)


@pytest.mark.parametrize("kind", [SentinelStore, ClusterStore])
def test_tls_and_passwords_work_and_no_password_is_shown(kind, tmp_path, certificate, model, caplog, few_retries):
    caplog.set_level("DEBUG")
    own = {"sentinel_password": "hunter3"} if kind is SentinelStore else {}
    with closing(kind(tmp_path, password=PASSWORD, certificate=certificate, **own)) as store:
        url = store.url.replace("redis", "rediss").replace("//", f"//default:{quote(PASSWORD, safe='')}@")
        url += f"?ssl_ca_certs={certificate}" + "&sentinel_password=hunter3" * bool(own)
        assert ask(url).settle(CENT) is None
        assert SharedBudget(url, usd=1).remaining().usd == 0.99
        assert "certificate verify failed" in ask(url.replace("ssl_ca_certs", "client_name")).sentence
        guard = Guard(SharedBudget(url.replace("hunter", "hunter9"), usd=1), log=tmp_path / "runs.jsonl")
        talk(*endless_group(model.llm_config("writer", "More."), guard), is_async=False)
    assert guard.outcome.reason.code == "store_unavailable"
    assert "invalid username-password pair" in str(guard.outcome.reason)
    assert "hunter" not in (tmp_path / "runs.jsonl").read_text() + caplog.text + repr(guard) + repr(guard.outcome)


def test_a_sentinel_url_names_a_database_and_keeps_the_keys_of_a_plain_redis(sentinel_store):
    ask(f"{sentinel_store.url}/3").settle(CENT)
    plain = f"redis://127.0.0.1:{sentinel_store.server.port}"
    assert [SharedBudget(f"{plain}/{number}", usd=1).remaining().usd for number in (0, 3)] == [1, 0.99]


@pytest.mark.parametrize("kind", ["sentinel_store", "cluster_store"])
def test_a_listed_server_that_is_down_is_passed_over(request, kind, redis_store):
    redis_store.kill()
    url = request.getfixturevalue(kind).url.replace("//", f"//127.0.0.1:{redis_store.server.port},")
    assert limit_of(SharedBudget(url, usd=1)).hold(CALL, never_wait).settle(CENT) is None


@pytest.mark.parametrize("form", ["redis+sentinel://{}/budgets", "redis+cluster://{}"])
def test_when_every_listed_server_is_down_no_call_is_made(form, redis_store, few_retries):
    redis_store.kill()
    stop = ask(form.format(f"127.0.0.1:{redis_store.server.port}"))
    assert stop.code == "store_unavailable"
    assert "Connection refused" in stop.sentence
    assert "<redis" not in stop.sentence


def test_a_url_of_the_wrong_kind_or_service_names_the_cause(sentinel_store, cluster_store, redis_store, few_retries):
    causes = {
        sentinel_store.url.replace("budgets", "other"): "No master found for 'other'",
        sentinel_store.url + "?colour=red": "colour",
        cluster_store.url.replace("+cluster", ""): "it is a Cluster, so its URL must start with redis+cluster://",
        redis_store.url.replace("redis", "redis+cluster"): "cluster support disabled",
        redis_store.url.replace("redis", "redis+sentinel"): "unknown command 'SENTINEL'",
    }
    for url, cause in causes.items():
        assert cause in ask(url).sentence


@pytest.mark.parametrize("kind", ["sentinel_store", "cluster_store"])
def test_a_primary_that_hangs_fails_closed_and_is_used_again_once_it_wakes(request, kind, few_retries):
    store = request.getfixturevalue(kind)
    hold = ask(store.url)
    with store.frozen():
        assert hold.settle(CENT).code == "store_unavailable"
    eventually(lambda: hold.settle(CENT) is None)
    assert store.balance().spent.calls == 1


@pytest.mark.parametrize("replicas", [1, 2])
def test_nothing_counts_on_a_primary_that_was_replaced_and_still_takes_writes(tmp_path, replicas):
    with closing(SentinelStore(tmp_path, replicas=replicas)) as store:
        promoted, limit = store.replicas[0], limit_of(SharedBudget(store.url, usd=1))
        store.command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")  # So that it is never demoted.
        in_flight = limit.hold(CALL, wait)
        # The Sentinel that workers ask first is not the one that knows first.
        eventually(lambda: starts_a_failover(store.sentinels[-1]))
        eventually(promoted.is_primary)
        begun_since = limit.hold(CALL, wait)
        on_promoted = SharedBudget(f"redis://127.0.0.1:{promoted.port}", usd=1)
        assert on_promoted.remaining().usd == 0.66732
        assert [in_flight.settle(CENT), begun_since.settle(CENT)] == [None, None]
        assert on_promoted.remaining().usd == 0.98


def test_a_pause_is_seen_by_a_worker_that_is_still_connected_to_the_old_primary(tmp_path):
    with closing(SentinelStore(tmp_path, replicas=1)) as store:
        limit = limit_of(SharedBudget(store.url, usd=1))
        assert limit.paused() is None
        eventually(lambda: starts_a_failover(store.sentinels[0]))
        eventually(store.replicas[0].is_primary)
        store.replicas[0].command("HSET", "autogen_policies:paused", "default", 1)
        assert limit.paused().code == "paused"


def starts_a_failover(sentinel):
    """It refuses until it has heard from a replica."""
    with suppress(pytest.importorskip("redis").ResponseError):
        return sentinel.command("SENTINEL", "FAILOVER", "budgets")


def test_no_call_is_made_while_the_replica_lacks_its_hold_and_a_dead_replica_stops_nothing(
    redis_store, tmp_path, few_retries, monkeypatch
):
    redis_store.servers.append(replica := replica_of(redis_store.server, tmp_path))
    with replica.frozen():
        assert ask(redis_store.url).sentence.endswith("none of its replicas confirms a write")
    monkeypatch.undo()
    hold = ask(redis_store.url)
    assert replica.command(
        "HEXISTS", f"autogen_policies:account:{hold.lease.account.period}:default", f"lease:{hold.lease.id}"
    )
    replica.kill()
    assert hold.settle(CENT) is None


def test_a_sharded_server_that_passes_for_a_single_one_gets_keys_with_a_hash_tag(tmp_path):
    """A Cluster of one node stands in for Azure Managed Redis. Both refuse scripts across slots, and never redirect."""
    server = ClusterNode(tmp_path, epoch=1)
    try:
        server.command("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        eventually(lambda: b"cluster_state:ok" in server.command("CLUSTER", "INFO"))
        url = f"redis://127.0.0.1:{server.port}"
        server.command("SET", "autogen_policies:format", 1)
        assert "it was sharded after its ledger was written; move" in ask(url).sentence
        server.command("DEL", "autogen_policies:format")
        assert ask(url).settle(CENT) is None
        assert SharedBudget(url.replace("redis", "redis+cluster"), usd=1).remaining().usd == 0.99
    finally:
        server.kill()


def test_a_call_is_settled_on_the_replica_that_a_cluster_promotes(tmp_path):
    with closing(ClusterStore(tmp_path)) as store:
        store.servers.append(replica := ClusterNode(tmp_path, epoch=3))
        replica.join(*store.servers[:2])
        replica.command("CLUSTER", "REPLICATE", store.server.id)
        eventually(lambda: replica.command("INFO")["master_link_status"] == "up")
        limit = limit_of(SharedBudget(store.url, usd=1))
        hold = limit.hold(CALL, wait)
        eventually(lambda: replica.command("DBSIZE") == store.command("DBSIZE"))
        store.server.kill()
        replica.command("CLUSTER", "FAILOVER", "TAKEOVER")
        eventually(lambda: hold.settle(CENT) is None)
        assert limit.hold(CALL, wait).settle(CENT) is None
        assert store.balance().spent.calls == 2


def test_a_shard_that_is_down_does_not_stop_a_ledger_on_another(tmp_path):
    with closing(ClusterStore(tmp_path)) as store:
        hold = ask(store.url)
        store.servers[1].kill()  # The only node that the URL names.
        store.command("SCRIPT", "FLUSH")
        store.command("CLIENT", "KILL", "TYPE", "normal")
        assert hold.settle(CENT) is None
