"""The ledger in Redis, for many hosts. Leases expire by the server's clock, so the hosts' clocks need not agree."""

from __future__ import annotations

import logging
import os
import re
import socket
import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from ..core.errors import WiringError
from .address import Address
from .entries import Account, Balance, Cap, Denial, Grant, Lease, Tally
from .interface import FORMAT, Ledger, StoreUnavailable
from .redis_clients import client_for
from .redis_script import ON_ACCOUNT, RENEW
from .turnstile import Turnstile

log = logging.getLogger("autogen_policies")

# When no Sentinel answers, redis-py's error lists every setting of each one's client.
_CLIENT_REPR = re.compile(r"<?(redis\.client\.)?Redis[(<].*?> - ")

T = TypeVar("T")


class _Link(NamedTuple):
    """A redis-py client, and the scripts as it runs them."""

    client: Any
    on_account: Any
    renew: Any


class RedisLedger(Ledger):
    """The same keys and scripts serve a single server, a primary behind Sentinels, and a Cluster."""

    connections = 16

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        try:
            import redis
        except ImportError:
            raise WiringError(f"{address.shown} needs the redis package; run: pip install 'redis>=5'") from None
        self._redis: Any = redis
        self._links: dict[int | None, _Link] = {}
        self._has_warned = False
        # In a Cluster a script's keys must share a slot, which the braces see to.
        self._prefix = "{autogen_policies}:" if address.kind == "cluster" else "autogen_policies:"
        self._format_key, self._index_key, self._settled_key, self._paused_key = (
            self._prefix + name for name in ("format", "accounts", "settled", "paused")
        )
        _ledgers.add(self)

    def hold(self, lease: Lease, amount: Tally, *, limit: Cap, room: Cap, seconds: float) -> Grant | Denial:
        caps = ["" if cap is None else cap for cap in (*limit, *room)]
        return self._on_account("hold", lease.account, [lease.id, *amount, *caps, int(seconds * 1000)], _answer)

    def renew(self, leases: Collection[Lease], seconds: float) -> None:
        keys = [self._format_key, *(f"{self._prefix}account:{_name(lease.account)}" for lease in leases)]
        arguments = [int(seconds * 1000), *(lease.id for lease in leases)]
        self._use(lambda link: self._checked(link.renew(keys, arguments)))
        if self.address.kind == "sentinel":
            # A primary that was replaced while healthy takes writes for some 10 s more, and they are all lost.
            # redis-py asks the Sentinels only when it connects, and drops its connections if the answer has changed.
            with suppress(StoreUnavailable):
                self._use(lambda link: link.client.connection_pool.get_master_address())

    def settle(self, lease: Lease, spent: Tally) -> bool:
        return self._on_account("settle", lease.account, [lease.id, *spent], lambda reply: bool(reply[0] == "done"))

    def pause(self, key: str) -> None:
        self._command(lambda client: client.hset(self._paused_key, key, 1))

    def resume(self, key: str) -> None:
        self._command(lambda client: client.hdel(self._paused_key, key))

    def pauses(self) -> set[str]:
        return self._command(lambda client: set(client.hkeys(self._paused_key)))

    def balance(self, account: Account) -> Balance:
        return self._on_account("balance", account, [""], lambda reply: _denial(*reply).balance)

    def accounts(self) -> list[Account]:
        names = self._command(lambda client: set(client.sscan_iter(self._index_key, count=1000)))
        return [Account(key, period) for period, _, key in (name.partition(":") for name in names)]

    def close(self) -> None:
        # redis-py closes a client's connections once no thread is using it any longer.
        self._links = {}

    def _on_account(
        self, operation: str, account: Account, arguments: Sequence[int | str], read: Callable[[list[Any]], T]
    ) -> T:
        name = _name(account)
        keys = [self._format_key, self._index_key, self._settled_key]
        keys += [f"{self._prefix}account:{name}", f"{self._prefix}waiting:{name}"]
        if operation == "hold":
            keys.append(self._paused_key)
        return self._use(lambda link: read(self._checked(link.on_account(keys, [operation, name, *arguments]))))

    def _command(self, send: Callable[[Any], T]) -> T:
        def checked(link: _Link) -> T:
            self._check_format(link.client.get(self._format_key) or FORMAT)
            return send(link.client)

        return self._use(checked)

    def _use(self, work: Callable[[_Link], T]) -> T:
        errors = self._redis.exceptions
        try:
            return self._in_turn(lambda: work(self._links.get(_socket_owner()) or self._connect()))
        except StoreUnavailable:
            raise
        except (errors.AuthenticationError, errors.NoPermissionError) as error:
            raise StoreUnavailable(self.address, error, lasting=True) from None
        except errors.ReadOnlyError as error:
            self.close()  # After a failover, only a new connection finds the new primary.
            raise StoreUnavailable(self.address, error) from None
        except errors.ClusterCrossSlotError:
            cause = "it is a Cluster, so its URL must start with redis+cluster:// or rediss+cluster://"
            raise StoreUnavailable(self.address, cause, lasting=True) from None
        except (errors.RedisError, errors.RedisClusterException, OSError) as error:
            raise StoreUnavailable(self.address, _CLIENT_REPR.sub("", str(error))) from None
        except (TypeError, ValueError) as error:  # An option in the URL that redis-py rejects, or a garbled field.
            raise StoreUnavailable(self.address, error, lasting=True) from None
        except BaseException:
            self.close()  # An interrupted connection may have a reply on its way, which the next command would read.
            raise

    def _connect(self) -> _Link:
        client = client_for(self._redis, self.address)
        self._warn_of_eviction(client)
        link = _Link(client, client.register_script(ON_ACCOUNT), client.register_script(RENEW))
        return self._links.setdefault(_socket_owner(), link)  # Another thread may have got here first.

    def _warn_of_eviction(self, client: Any) -> None:
        where = {"target_nodes": client.get_node_from_key(self._format_key)} if self.address.kind == "cluster" else {}
        # INFO, since managed services disable CONFIG. A login that may not run even that can still keep a ledger.
        with suppress(self._redis.exceptions.ResponseError):
            policy = client.info("memory", **where).get("maxmemory_policy", "")
            if policy.startswith("allkeys") and not self._has_warned:
                self._has_warned = True
                log.warning(
                    "%s has maxmemory-policy %s, so it may evict a shared budget, which then starts again from zero; "
                    "set noeviction or a volatile policy",
                    self.address.shown,
                    policy,
                )

    def _checked(self, reply: list[Any]) -> list[Any]:
        if reply[0] == "format":
            self._check_format(reply[1])
        return reply


def _socket_owner() -> int | None:
    """None if any thread can use a socket. One of gevent's works only on the system thread that opened it."""
    return threading.get_native_id() if socket.socket.__module__.startswith("gevent") else None


def _name(account: Account) -> str:
    return f"{account.period}:{account.key}"


def _answer(reply: list[Any]) -> Grant | Denial:
    return Grant(Tally(*map(int, reply[1].split()))) if reply[0] == "granted" else _denial(*reply)


def _denial(answer: str, now: int, waiting: int, ahead: int, flat: list[str]) -> Denial:
    fields = dict(zip(flat[::2], flat[1::2], strict=True))
    leases = [[*map(int, value.split())] for name, value in fields.items() if name.startswith("lease:")]
    balance = Balance(
        limit=Cap(*(int(limit) if (limit := fields.get(f"limit_{unit}")) else None for unit in Cap._fields)),
        settled=Tally(*(int(fields.get(unit, 0)) for unit in Tally._fields)),
        expired=Tally.sum(Tally(*amount) for expires, *amount in leases if expires <= now),
        held=Tally.sum(Tally(*amount) for expires, *amount in leases if expires > now),
        waiting=waiting,
    )
    return Denial(balance, ahead, is_paused=answer == "paused")


_ledgers: weakref.WeakSet[RedisLedger] = weakref.WeakSet()
_inherited: list[_Link] = []


def _forget_the_parent() -> None:
    """A forked child starts afresh. It keeps its parent's clients unused, since even closing one takes its locks."""
    for ledger in _ledgers:
        _inherited.extend(ledger._links.values())
        ledger._links, ledger._turnstile = {}, Turnstile(ledger.connections)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
