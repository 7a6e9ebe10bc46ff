"""The ledger in Redis, for many hosts. Leases expire by the server's clock, so the hosts' clocks need not agree."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from ...core.errors import WiringError
from .address import Address
from .entries import Account, Balance, Cap, Denial, Lease, Tally
from .interface import FORMAT, TIMEOUT_SECONDS, Ledger, StoreUnavailable
from .redis_script import SCRIPT
from .turnstile import Turnstile

_PREFIX = "autogen_policies:"
_FORMAT_KEY, _INDEX_KEY, _SETTLED_KEY = (_PREFIX + name for name in ("format", "accounts", "settled"))


class RedisLedger(Ledger):
    connections = 16

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        try:
            import redis
        except ImportError:
            raise WiringError(f"{address.shown} needs the redis package; run: pip install 'redis>=5'") from None
        self._redis: Any = redis
        self._process: int | None = None

    def hold(self, lease: Lease, amount: Tally, *, limit: Cap, room: Cap, seconds: float) -> Denial | None:
        caps = ["" if cap is None else cap for cap in (*limit, *room)]
        with self._client() as client:
            reply = self._checked(self._run(client, "hold", *lease, *amount, *caps, int(seconds * 1000)))
            return None if reply[0] == "done" else _denial(*reply[1:])

    def renew(self, leases: Collection[Lease], seconds: float) -> None:
        with self._client() as client, client.pipeline(transaction=False) as pipeline:
            for lease in leases:
                self._run(pipeline, "renew", *lease, int(seconds * 1000))
            for reply in pipeline.execute():
                self._checked(reply)

    def settle(self, lease: Lease, spent: Tally) -> None:
        with self._client() as client:
            self._checked(self._run(client, "settle", *lease, *spent))

    def balance(self, account: Account) -> Balance:
        with self._client() as client:
            reply = self._checked(self._run(client, "balance", account, ""))
            return _denial(*reply[1:]).balance

    def accounts(self) -> list[Account]:
        with self._client() as client:
            self._check_format(client.get(_FORMAT_KEY) or FORMAT)
            names = set(client.sscan_iter(_INDEX_KEY, count=1000))
        return [Account(key, period) for period, _, key in (name.partition(":") for name in names)]

    def close(self) -> None:
        if self._process == os.getpid():
            self._script.registered_client.connection_pool.disconnect(inuse_connections=False)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        errors = self._redis.exceptions
        try:
            if self._process != os.getpid():  # A forked child may have inherited locks that are taken.
                self._connect()
            with self._turn():
                yield self._script.registered_client
        except StoreUnavailable:
            raise
        except (errors.AuthenticationError, errors.NoPermissionError) as error:
            raise StoreUnavailable(self.address, error, lasting=True) from None
        except errors.ReadOnlyError as error:
            self.close()  # After a failover, only a new connection finds the new primary.
            raise StoreUnavailable(self.address, error) from None
        except (errors.RedisError, OSError) as error:
            raise StoreUnavailable(self.address, error) from None
        except (TypeError, ValueError) as error:  # An option in the URL that redis-py rejects, or a garbled field.
            raise StoreUnavailable(self.address, error, lasting=True) from None

    def _connect(self) -> None:
        pool = self._redis.ConnectionPool.from_url(
            self.address.location,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            decode_responses=True,
            protocol=2,
        )
        script = self._redis.Redis(connection_pool=pool).register_script(SCRIPT)
        if self._process != os.getpid():  # Unless another thread got here first.
            self._script: Any = script
            self._turnstile, self._process = Turnstile(self.connections), os.getpid()

    def _run(self, client: Any, operation: str, account: Account, *arguments: int | str) -> Any:
        name = f"{account.period}:{account.key}"
        keys = [_FORMAT_KEY, _INDEX_KEY, _SETTLED_KEY, f"{_PREFIX}account:{name}", f"{_PREFIX}waiting:{name}"]
        return self._script(keys, [operation, name, *arguments], client)

    def _checked(self, reply: list[Any]) -> list[Any]:
        if reply[0] == "format":
            self._check_format(reply[1])
        return reply


def _denial(now: int, waiting: int, ahead: int, flat: list[str]) -> Denial:
    fields = dict(zip(flat[::2], flat[1::2], strict=True))
    leases = [[*map(int, value.split())] for name, value in fields.items() if name.startswith("lease:")]
    balance = Balance(
        limit=Cap(*(int(limit) if (limit := fields.get(f"limit_{unit}")) else None for unit in Cap._fields)),
        settled=Tally(*(int(fields.get(unit, 0)) for unit in Tally._fields)),
        expired=Tally.sum(Tally(*amount) for expires, *amount in leases if expires <= now),
        held=Tally.sum(Tally(*amount) for expires, *amount in leases if expires > now),
        waiting=waiting,
    )
    return Denial(balance, ahead)
