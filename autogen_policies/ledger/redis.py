"""The ledger in Redis, for many hosts. Leases expire by the server's clock, so the hosts' clocks need not agree."""

from __future__ import annotations

import logging
import re
import socket
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from ..core.errors import WiringError
from .address import Address
from .entries import Account, Balance, Cap, Denial, Grant, Lease, Settlement, Tally, keys_over
from .interface import FORMAT, Ledger, StoreUnavailable
from .redis_script import ON_ACCOUNT, RENEW
from .redis_servers import Link, Servers

_CANNOT_CONFIRM = "does not allow INFO or WAIT, so a failover may lose spending; allow both for this login"

log = logging.getLogger("autogen_policies")

# When no Sentinel answers, redis-py's error lists every setting of each one's client.
_CLIENT_REPR = re.compile(r"<?(redis\.client\.)?Redis[(<].*?> - ")

_inherited: list[object] = []
"""A forked child keeps its parent's clients unused, since even closing one takes its locks."""

T = TypeVar("T")


class RedisLedger(Ledger):
    """The same keys and scripts serve a single server, a primary behind Sentinels, and a Cluster."""

    connections = 16

    def __init__(self, address: Address) -> None:
        try:
            import redis
        except ImportError:
            raise WiringError(f"{address.shown} needs the redis package; run: pip install 'redis>=5'") from None
        self._redis: Any = redis
        self._servers: dict[int | None, Servers] = {}
        self._warnings: set[str] = set()
        self._was_reached = False
        super().__init__(address)

    def hold(self, lease: Lease, amount: Tally, *, limit: Cap, room: Cap, seconds: float) -> Grant | Denial:
        caps = ["" if cap is None else cap for cap in (*limit, *room)]
        arguments = [lease.id, *amount, *caps, int(seconds * 1000), *keys_over(lease.account.key)]
        return self._on_account("hold", lease.account, arguments, _answer)

    def renew(self, leases: Collection[Lease], seconds: float) -> None:
        keys = [f"account:{_name(lease.account)}" for lease in leases]
        self._run(RENEW, keys, [int(seconds * 1000), *(lease.id for lease in leases)], list, confirmed=True)

    def settle(self, lease: Lease, spent: Tally) -> Settlement:
        return self._on_account("settle", lease.account, [lease.id, *spent], _settlement)

    def pause(self, key: str) -> None:
        self._command(lambda link: link.client.hset(f"{link.prefix}paused", key, 1), confirmed=True)

    def resume(self, key: str) -> None:
        self._command(lambda link: link.client.hdel(f"{link.prefix}paused", key), confirmed=True)

    def pauses(self) -> set[str]:
        return self._command(lambda link: set(link.client.hkeys(f"{link.prefix}paused")))

    def is_paused(self, key: str) -> bool:
        # This is asked before every tool, so only holds check the format. A replaced primary would miss a new pause.
        return self._use(lambda link: any(link.client.hmget(f"{link.prefix}paused", keys_over(key))), confirmed=True)

    def balance(self, account: Account) -> Balance:
        return self._on_account("balance", account, [""], lambda reply: _denial(*reply).balance)

    def accounts(self) -> list[Account]:
        names = self._command(lambda link: set(link.client.sscan_iter(f"{link.prefix}accounts", count=1000)))
        return [Account(key, period) for period, _, key in (name.partition(":") for name in names)]

    def close(self) -> None:
        # redis-py closes a client's connection once no thread is using it any longer.
        self._servers = {}

    def after_fork(self, *, in_child: bool) -> None:
        super().after_fork(in_child=in_child)
        if in_child:
            _inherited.append(self._servers)
            self._servers = {}

    def _on_account(
        self, operation: str, account: Account, arguments: Sequence[int | str], read: Callable[[list[Any]], T]
    ) -> T:
        name = _name(account)
        keys = ("accounts", "settled", f"account:{name}", f"waiting:{name}", "paused")
        return self._run(ON_ACCOUNT, keys, [operation, name, *arguments], read, confirmed=operation != "balance")

    def _run(
        self, script: str, keys: Sequence[str], arguments: list[Any], read: Callable[[list[Any]], T], *, confirmed: bool
    ) -> T:
        def run(link: Link) -> T:
            reply = link.client.register_script(script)([link.prefix + key for key in ("format", *keys)], arguments)
            if reply[0] == "format":
                self._check_format(reply[1])
            return read(reply)

        return self._use(run, confirmed=confirmed)

    def _command(self, send: Callable[[Link], T], *, confirmed: bool = False) -> T:
        def checked(link: Link) -> T:
            self._check_format(link.client.get(f"{link.prefix}format") or FORMAT)
            return send(link)

        return self._use(checked, confirmed=confirmed)

    def _use(self, work: Callable[[Link], T], *, confirmed: bool = False) -> T:
        errors = self._redis.exceptions
        try:
            return self._in_turn(lambda: self._on_link(work, confirmed))
        except StoreUnavailable:
            raise
        except (errors.AuthenticationError, errors.NoPermissionError) as error:
            raise StoreUnavailable(self.address, error, lasting=True) from None
        except (errors.RedisError, OSError) as error:
            # Older releases of redis-py have no class for this error outside their Cluster client.
            if self.address.kind == "redis" and (
                isinstance(error, errors.MovedError) or str(error).startswith("MOVED")
            ):
                cause = "it is a Cluster, so its URL must start with redis+cluster:// or rediss+cluster://"
                raise StoreUnavailable(self.address, cause, lasting=True) from None
            # A store that has never answered more likely has a wrong URL than a failover under way.
            may_fail_over = self._was_reached and self.address.kind != "redis"
            cause = _CLIENT_REPR.sub("", str(error))
            raise StoreUnavailable(self.address, cause, awaits_failover=may_fail_over) from None
        except (TypeError, ValueError) as error:  # An option in the URL that redis-py rejects, or a garbled field.
            raise StoreUnavailable(self.address, error, lasting=True) from None

    def _on_link(self, work: Callable[[Link], T], confirmed: bool) -> T:
        owner = _socket_owner()
        servers = self._servers.get(owner) or self._servers.setdefault(owner, Servers(self._redis, self.address))
        try:
            link = servers.idle.pop()
        except IndexError:
            link = self._connect(servers)
        try:
            result = work(link)
            if confirmed and _CANNOT_CONFIRM not in self._warnings and not servers.confirm(link):
                self._warn_once(_CANNOT_CONFIRM)
        except BaseException:
            # This connection may have a reply on its way, and the others may lead to a server that was replaced.
            servers.idle.clear()
            raise
        servers.idle.append(link)
        return result

    def _connect(self, servers: Servers) -> Link:
        link = servers.connect()
        self._was_reached = True
        # INFO, since managed services disable CONFIG. A login that may not run even that can still keep a ledger.
        with suppress(self._redis.ResponseError):
            if (policy := link.client.info("memory").get("maxmemory_policy", "")).startswith("allkeys"):
                self._warn_once(
                    f"has maxmemory-policy {policy}, so it may evict a shared budget, which then starts again from "
                    "zero; set noeviction or a volatile policy"
                )
        return link

    def _warn_once(self, problem: str) -> None:
        if problem not in self._warnings:
            self._warnings.add(problem)
            log.warning("%s %s", self.address.shown, problem)


def _socket_owner() -> int | None:
    """None if any thread can use a socket. One of gevent's works only on the system thread that opened it."""
    return threading.get_native_id() if socket.socket.__module__.startswith("gevent") else None


def _name(account: Account) -> str:
    return f"{account.period}:{account.key}"


def _answer(reply: list[Any]) -> Grant | Denial:
    return Grant(Tally(*map(int, reply[1]))) if reply[0] == "granted" else _denial(*reply)


def _settlement(reply: list[Any]) -> Settlement:
    return Settlement(Tally(*map(int, reply[1])), was_known=reply[0] == "done")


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
