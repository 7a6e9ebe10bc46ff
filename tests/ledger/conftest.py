import time

import pytest

from autogen_policies.ledger import interface, keeper
from tests.ledger.stores import ClusterStore, RedisStore, SentinelStore, SqliteStore


@pytest.fixture(autouse=True)
def _clear_of_midnight():
    """Most tests use the default period, a UTC day, and would see it roll over."""
    if (left := -time.time() % 86_400) < 60:
        time.sleep(left + 0.1)


@pytest.fixture
def sqlite_store(tmp_path):
    store = SqliteStore(tmp_path)
    yield store
    store.ledger.close()


@pytest.fixture
def redis_store(tmp_path):
    store = RedisStore(tmp_path)
    yield store
    store.close()


@pytest.fixture(scope="session")
def _lasting_stores(tmp_path_factory):
    """These take seconds to start, so tests share them."""
    stores = {}

    def emptied(kind):
        if kind not in stores:
            stores[kind] = kind(tmp_path_factory.mktemp("redis"))
        stores[kind].lose_everything()
        return stores[kind]

    yield emptied
    for store in stores.values():
        store.close()


@pytest.fixture
def sentinel_store(_lasting_stores):
    return _lasting_stores(SentinelStore)


@pytest.fixture
def cluster_store(_lasting_stores):
    return _lasting_stores(ClusterStore)


@pytest.fixture(params=["sqlite", "redis", "sentinel", "cluster"])
def any_store(request):
    return request.getfixturevalue(f"{request.param}_store")


@pytest.fixture(params=["sqlite_store", "redis_store"], ids=["sqlite", "redis"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(keeper, "LEASE_SECONDS", 0.5)


@pytest.fixture
def few_retries(monkeypatch):
    monkeypatch.setattr(interface, "RETRY_SECONDS", 0.1)
    monkeypatch.setattr(interface, "FAILOVER_SECONDS", 0.1)


@pytest.fixture(autouse=True)
def _no_leases_outlive_a_test():
    yield
    keeper._leases.clear()
