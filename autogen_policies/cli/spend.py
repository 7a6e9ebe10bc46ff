"""`autogen-policies spend`: what each key of a shared budget has spent and holds."""

from __future__ import annotations

import os
from decimal import Decimal
from typing import Any

import click

from ..core.text import counted
from ..spend.allowance import in_units
from ..spend.ledger import ledger_at
from ..spend.ledger.address import parse_address
from ..spend.ledger.entries import Account, Balance, Tally
from ..spend.ledger.interface import Ledger
from .terminal import json_option, print_json, print_table, progress, say

_HEADINGS = ("key", "period (UTC)", "limit", "spent", "held", "left", "calls", "holds", "waiting")


@click.command()
@click.argument("url")
@click.option("--key", help="Show this key only.")
@click.option("--all", "every_period", is_flag=True, help="Show past periods too.")
@json_option
def spend(url: str, key: str | None, every_period: bool, as_json: bool) -> None:
    """Show each shared budget's limit, spend and holds.

    URL is the store that was given to SharedBudget. Nothing is written to it.

    \b
    Example:
      autogen-policies spend sqlite:///spend.db
      autogen-policies spend redis://localhost:6379/0 --key support --all --json
    """
    address = parse_address(url)
    if address.kind == "sqlite" and not os.path.exists(address.location):
        raise ValueError(f"{address.location} does not exist; a SharedBudget creates it at its first model call")
    ledger = ledger_at(address)
    try:
        balances = _read(ledger, key, every_period)
    finally:
        ledger.close()
    if as_json:
        print_json({"store": address.shown, "budgets": [_as_data(*entry) for entry in balances]})
    elif balances:
        print_table(_HEADINGS, [row for entry in balances for row in _rows(*entry)], left=(0, 1))
        for entry in balances:
            _explain(*entry)
    else:
        say(f"{address.shown} has no spending" + ("." if key is None else f' on key "{key}".'))


def _read(ledger: Ledger, key: str | None, every_period: bool) -> list[tuple[Account, Balance]]:
    recorded = sorted(account for account in ledger.accounts() if key in (None, account.key))
    latest = {Account.current(account.key, account.per): account for account in recorded}
    known = set(recorded)
    shown = sorted({*latest, *(recorded if every_period else ())})
    balances = []
    with progress("Reading the ledger", len(shown)) as advance:
        for account in shown:
            if account in known:
                balances.append((account, ledger.balance(account)))
            else:  # No call yet in this period.
                balances.append((account, Balance(limit=ledger.balance(latest[account]).limit)))
            advance(1)
    return balances


def _left(balance: Balance, unit: str) -> int | Decimal | None:
    limit = getattr(balance.limit, unit)
    return None if limit is None else max(0, limit - getattr(balance.spent, unit) - getattr(balance.held, unit))


def _rows(account: Account, balance: Balance) -> list[list[object]]:
    """A row for each unit that has a limit."""
    rows: list[list[object]] = []
    for unit in [unit for unit in ("usd", "tokens") if getattr(balance.limit, unit) is not None] or ["usd"]:
        figures = [
            *(getattr(part, unit) for part in (balance.limit, balance.spent, balance.held)),
            _left(balance, unit),
        ]
        amounts = ["-" if figure is None else in_units(unit, figure) for figure in figures]
        counts = [f"{count:,}" for count in (balance.spent.calls, balance.held.calls, balance.waiting)]
        rows.append([account.key, account.period, *amounts, *counts])
    return rows


def _explain(account: Account, balance: Balance) -> None:
    where, expired, unpriced = f"{account.key}, {account.period}", balance.expired, balance.spent.unpriced_calls
    if expired.calls:
        size = f"{in_units('usd', expired.usd)} and " * bool(expired.usd) + in_units("tokens", expired.tokens)
        say(f"{where}: spent includes {size} from {counted(expired.calls, 'hold')} that expired unsettled.")
    if unpriced and balance.limit.usd is not None:
        say(f"{where}: spent lacks the cost of {counted(unpriced, 'call')} with no price.")


def _as_data(account: Account, balance: Balance) -> dict[str, Any]:
    return {
        "key": account.key,
        "per": account.per,
        "period": account.period,
        "limit": _pair(balance.limit.usd, balance.limit.tokens),
        "spent": _tally(balance.spent),
        "held": _tally(balance.held),
        "expired": _tally(balance.expired),
        "left": _pair(_left(balance, "usd"), _left(balance, "tokens")),
        "waiting": balance.waiting,
    }


def _pair(usd: int | Decimal | None, tokens: int | Decimal | None) -> dict[str, Any]:
    return {"usd": None if usd is None else float(usd), "tokens": tokens}


def _tally(tally: Tally) -> dict[str, Any]:
    return {**_pair(tally.usd, tally.tokens), "calls": tally.calls, "unpriced_calls": tally.unpriced_calls}
