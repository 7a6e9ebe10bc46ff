"""Spending that outlives a run: one ledger interface, kept in SQLite or in Redis."""

from __future__ import annotations

from functools import lru_cache

from .address import Address
from .interface import Ledger


@lru_cache(maxsize=64)
def ledger_at(address: Address) -> Ledger:
    """This process's ledger for a store. Services build a policy for each request, and all share its connections."""
    if address.kind == "sqlite":
        from .sqlite import SqliteLedger

        return SqliteLedger(address)
    from .redis import RedisLedger

    return RedisLedger(address)
