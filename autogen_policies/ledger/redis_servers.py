"""Finds the Redis server that keeps the ledger, and makes sure that a write to it will outlive a failover.

Redis replicates in the background, and a primary that Sentinels have replaced takes writes for some 10 seconds more,
all of which are lost. So a write counts only once `WAIT` says that the replicas have it. Fewer replicas may answer
because one has died, which must not stop the work, or because one was promoted, which must. A promoted replica still
names its old primary's replication id, and that tells the two apart.

`WAIT` covers only the connection that it is sent on. So Sentinels and Cluster nodes are only asked where the primary
is, and the ledger then talks to that server directly.
"""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .address import Address
from .interface import TIMEOUT_SECONDS, StoreUnavailable

Node = tuple[str, int]

RECOUNT_SECONDS = 2.0
"""How long a count of the replicas is trusted, as long as that many confirm each write."""

_PREFIX = "autogen_policies:"
_HASH_TAG = "{autogen_policies}"
"""Keys that contain this share a slot, as a script's keys must on a sharded server."""
_WAIT_MILLISECONDS = 500
_SETTINGS = {
    "socket_timeout": TIMEOUT_SECONDS,
    "socket_connect_timeout": TIMEOUT_SECONDS,
    "decode_responses": True,
    "protocol": 2,
}


@dataclass
class Link:
    """One connection to the primary, which one thread uses at a time."""

    client: Any
    prefix: str
    replicas: int = 0
    recount_at: float = 0.0

    def wait_for(self, replicas: int) -> int:
        return replicas and int(self.client.wait(replicas, _WAIT_MILLISECONDS))


class Servers:
    """The servers behind one URL. No client retries, since the ledger's callers do, within their own deadline."""

    def __init__(self, redis: Any, address: Address) -> None:
        self._redis, self._address = redis, address
        self.idle: list[Link] = []
        self._options = _SETTINGS | redis.connection.parse_url(address.location)
        self._cluster_nodes = list(address.nodes)
        self._sentinels = self._sentinel_client() if address.kind == "sentinel" else None

    def connect(self) -> Link:
        """A new connection to the server that takes the ledger's writes now."""
        if self._address.kind == "cluster":
            return Link(self._client(self._slot_owner()), f"{_HASH_TAG}:")
        node = self._sentinels.discover_master(self._address.service) if self._sentinels else self._address.nodes[0]
        client = self._client(node)
        return Link(client, self._prefix_for(client))

    def confirm(self, link: Link) -> bool:
        """Raises `StoreUnavailable` if the link's last write must be repeated. False if the server will not say."""
        try:
            if time.monotonic() < link.recount_at and link.wait_for(link.replicas) >= link.replicas:
                return True
            state = link.client.info("replication")
            online = sum(isinstance(each, dict) and each.get("state") == "online" for each in state.values())
            confirmed = link.wait_for(online)
        except self._redis.ResponseError as error:
            if isinstance(error, self._redis.exceptions.NoPermissionError) or "unknown command" in str(error):
                return False
            raise
        if state.get("role") == "slave" or self._has_successor(str(state.get("master_replid")), confirmed):
            raise StoreUnavailable(self._address, "its primary has been replaced", awaits_failover=True)
        if online and not confirmed:
            raise StoreUnavailable(self._address, "none of its replicas confirms a write", awaits_failover=True)
        link.replicas, link.recount_at = confirmed, time.monotonic() + RECOUNT_SECONDS
        return True

    def _prefix_for(self, client: Any) -> str:
        """Keys need a hash tag on any sharded server, and some, such as Azure Managed Redis, pass for a single one."""
        try:
            client.register_script("return 0")([f"{_PREFIX}format", f"{_PREFIX}accounts"])
            return _PREFIX
        except self._redis.ResponseError as error:
            if "same slot" not in str(error):
                raise
        if client.exists(f"{_PREFIX}format"):  # Starting a second ledger would forget this one's spending.
            cause = f"it was sharded after its ledger was written; move each key {_PREFIX}* to {_HASH_TAG}:*"
            raise StoreUnavailable(self._address, cause, lasting=True)
        return f"{_HASH_TAG}:"

    def _has_successor(self, replication_id: str, confirmed: int) -> bool:
        """Whether Sentinels have promoted a replica of that primary, whose last write `confirmed` replicas have."""
        if not self._sentinels:
            return False
        nodes = self._sentinels.discover_slaves(self._address.service)
        if len(nodes) <= confirmed:
            return False
        # Sentinels learn of a promotion up to a few seconds late, so each server is asked itself.
        with suppress(self._redis.RedisError):
            nodes.append(self._sentinels.discover_master(self._address.service))
        for node in nodes:
            with suppress(self._redis.RedisError):
                if str(self._ask(node, "INFO", "replication").get("master_replid2")) == replication_id:
                    return True
        return False

    def _slot_owner(self) -> Node:
        slot = self._redis.crc.key_slot(_HASH_TAG.encode())
        failure: Exception = ConnectionError("no node of the Cluster serves the ledger's slot")
        for asked in self._cluster_nodes:
            try:
                ranges = self._ask(asked, "CLUSTER", "SLOTS")
            except self._redis.RedisError as error:
                failure = error
                continue
            # A node that knows no address for itself gives an empty host.
            shards = [(low, high, [(n[0] or asked[0], n[1]) for n in nodes]) for low, high, *nodes in ranges]
            # Every node is remembered, since those in the URL may be the next to fail.
            known = [node for _, _, nodes in shards for node in nodes]
            self._cluster_nodes = list(dict.fromkeys([asked, *self._address.nodes, *known]))
            for low, high, nodes in shards:
                if low <= slot <= high:
                    return nodes[0]
        raise failure

    def _ask(self, node: Node, *command: str) -> Any:
        client = self._client(node)
        try:
            return client.execute_command(*command)
        finally:
            client.connection_pool.disconnect()

    def _client(self, node: Node) -> Any:
        options = self._options | {"host": node[0], "port": node[1]}
        return self._redis.Redis(connection_pool=self._redis.ConnectionPool(**options))

    def _sentinel_client(self) -> Any:
        """Sentinels are reached as the primary is, but have a login of their own."""
        redis, options = self._redis, self._options
        settings = {name: value for name, value in options.items() if name.startswith(("socket_", "ssl", "protocol"))}
        settings |= {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        settings |= {"ssl": "connection_class" in options, "retry": redis.retry.Retry(redis.backoff.NoBackoff(), 0)}
        return redis.Sentinel(self._address.nodes, sentinel_kwargs=settings)
