"""redis-py's client for each kind of Redis: one server, a primary found through Sentinels, or a Cluster."""

from __future__ import annotations

from typing import Any

from .address import Address
from .interface import TIMEOUT_SECONDS

_SETTINGS = {
    "socket_timeout": TIMEOUT_SECONDS,
    "socket_connect_timeout": TIMEOUT_SECONDS,
    "decode_responses": True,
    "protocol": 2,
}


def client_for(redis: Any, address: Address) -> Any:
    """`redis` is the package. No client retries, since the ledger's callers do, within their own deadline."""
    no_retries = redis.retry.Retry(redis.backoff.NoBackoff(), 0)
    if address.kind == "cluster":
        others = [redis.cluster.ClusterNode(*node) for node in address.nodes[1:]]
        return redis.RedisCluster(
            url=address.location, startup_nodes=others, require_full_coverage=False, retry=no_retries, **_SETTINGS
        )
    if address.kind == "sentinel":
        return _primary(redis, address, no_retries)
    return redis.Redis(connection_pool=redis.ConnectionPool.from_url(address.location, **_SETTINGS))


def _primary(redis: Any, address: Address, no_retries: Any) -> Any:
    options = _SETTINGS | redis.connection.parse_url(address.location)
    for name in ("host", "port"):
        options.pop(name, None)
    if options.pop("connection_class", None):
        options["ssl"] = True
    # Sentinels are reached as the primary is, but have a login of their own.
    to_sentinels = {name: value for name, value in options.items() if name.startswith(("socket_", "ssl", "protocol"))}
    to_sentinels |= {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    sentinels = redis.Sentinel(address.nodes, sentinel_kwargs=to_sentinels | {"retry": no_retries}, **options)
    return sentinels.master_for(address.service)
